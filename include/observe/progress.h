/* Finds a failure in the lines of progress with which Ollama answers a pull, a push or a create.
 * The status is 200 by then. No I/O. */
#pragma once

#include "base/text.h"

/* A zeroed one reads nothing. */
struct progress {
    bool is_watched;
    bool has_failed;
    bool skips_line;
    uint8_t matched; /* bytes of an error's start, on this line */
};

struct progress progress_for_path(struct text path);
void progress_read(struct progress *progress, struct text bytes);

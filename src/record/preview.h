/* Short excerpts of a request's input and output. Some backends list traces by the root span's
 * attributes alone, and these give them something to show. */
#pragma once

#include "base/text.h"

enum {
    PREVIEW_BYTES = 1024
};

/* Both take a `struct content`'s messages, write to `room`, and are absent with nothing to show. */

/* The user's last text, or else the last that there is. */
struct text preview_input(char room[PREVIEW_BYTES], const char *messages);
/* The first choice's text, or else its last tool call, or else its reasoning. */
struct text preview_output(char room[PREVIEW_BYTES], const char *messages);

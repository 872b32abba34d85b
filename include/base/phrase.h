/* Figures and ids as they read in a sentence. */
#pragma once

#include "base/buf.h"

enum {
    SHORT_ID_BYTES = 8
};

/* Returned by value, so that it can be an argument of printf. */
struct phrase {
    char text[64];
};

struct phrase phrase_duration(double seconds);
struct phrase phrase_count(int64_t count);
/* "1 token", "4,096 tokens". */
struct phrase phrase_counted(int64_t count, const char *noun);
struct phrase phrase_percent(double ratio);
/* Shortens an id that tracecar generated. A client's own id is left whole, because two of those
 * may differ only at the end. */
struct text phrase_short_id(struct text id);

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
/* A generated id is cut short. A client's own may differ from the next only at its end. */
struct text phrase_short_id(struct text id);

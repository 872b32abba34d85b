/* Figures and ids as they read in a sentence. */
#pragma once

#include "base/buf.h"

enum {
    SHORT_ID_BYTES = 8
};

/* Returned by value, so that it can be an argument of printf. */
struct words {
    char text[64];
};

struct words words_duration(double seconds);
struct words words_count(int64_t count);
/* "1 token", "4,096 tokens". */
struct words words_counted(int64_t count, const char *noun);
struct words words_percent(double ratio);
/* A generated id is cut short. A client's own may differ from the next only at its end. */
struct text short_request_id(struct text id);

/* Why the engine's prefix cache did not serve a prompt. */
#pragma once

#include "record/span.h"

enum miss_reason {
    MISS_UNKNOWN,
    MISS_NONE,
    MISS_MODEL_CHANGED, /* the first that is a miss */
    MISS_TOOLS_CHANGED,
    MISS_TOOLS_REORDERED,
    MISS_SYSTEM_CHANGED,
    MISS_MESSAGE_CHANGED,
    MISS_HISTORY_TRIMMED,
    MISS_NOT_REUSED,
    MISS_REASON_COUNT,
};

enum {
    MAX_MISS_PATH_BYTES = 32
};

struct cache_miss {
    enum miss_reason reason;
    struct text previous_request_id;
    struct span_link previous; /* zero unless it was sampled */
    struct text at;            /* these three are known only where the prompt changed */
    int64_t offset;
    int64_t bytes;
    int64_t missed_tokens;
};

#define UNKNOWN_CACHE_MISS \
    ((struct cache_miss){.offset = UNKNOWN, .bytes = UNKNOWN, .missed_tokens = UNKNOWN})

extern const char *const miss_reason_names[MISS_REASON_COUNT]; /* NULL for MISS_UNKNOWN */

static inline bool miss_reason_is_miss(enum miss_reason reason)
{
    return reason > MISS_NONE;
}

/* Says why an engine did not reuse a prompt that was unchanged, from what is known of the engine
 * and of the requests that used its cache in between. No I/O. */
#pragma once

#include "cache/cache_uses.h"

/* What is known of the engine, besides what the record has. */
struct cache_engine {
    const struct engine *engine;
    const char *version;  /* as it last gave it, or empty */
    bool is_private;      /* tracecar started it, so it sees all its requests and its end */
    bool shows_restarts;  /* it states when it started */
    struct text settings; /* as in struct engine_run */
};

/* Completes the record's `cache_miss`, and adds the request to `uses`. Records must come in the
 * order of their ends, and have their conditions. */
void miss_detail_settle(struct cache_uses *uses, struct cache_engine engine, struct record *record);

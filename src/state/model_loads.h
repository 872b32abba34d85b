/* Whether a request had to wait for its model, on an engine that loads them on demand. No I/O.
 *
 * Most of Ollama's routes say nothing of a load, and the others include the wait for the requests
 * that held the memory. The requests that ended before this one tell these apart. */
#pragma once

#include "record/record.h"

enum {
    REMEMBERED_USES = 64
};

/* A zeroed one knows none. */
struct model_uses {
    struct model_use {
        uint64_t model;
        int64_t asked_context_tokens;
        int64_t context_tokens;
        int64_t head_ns;
        int64_t end_ns;
        int64_t keep_alive_ns; /* or UNKNOWN */
        bool sets_keep_alive;
        bool was_served;      /* so its model was in memory from its head to its end */
        bool may_unload;      /* it asked for that, or the model's process may have died */
    } items[REMEMBERED_USES]; /* a ring, in the order of their ends */
    size_t added;
};

/* Returns whether its model was in memory when it reached the engine, sets the record's
 * `load_wait_ns` and `load_is_unreported`, and remembers it. `models` is NULL unless the engine has
 * listed them since it answered this request. */
enum tristate model_loads_judge(struct model_uses *uses, struct record *record,
                                const struct loaded_models *models);
/* For a request in flight: an instant since which the requests that have ended show its model to
 * have been in memory, or 0. */
int64_t model_loads_loaded_since_ns(const struct model_uses *uses, const struct record *record);

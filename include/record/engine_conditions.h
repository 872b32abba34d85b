/* How the engine was while it had one request. It is part of the record, so that a request log
 * alone can explain the request. */
#pragma once

#include "record/engine_state.h"

struct engine_conditions {
    const char *version;
    struct engine_limits limits;    /* the record itself has the context size that applied */
    double gpu_share;               /* of the model's bytes */
    enum tristate model_was_loaded; /* already, when the request reached the engine */

    /* The largest of the samples that were taken meanwhile. */
    int64_t running;
    int64_t waiting;
    double kv_usage;
    int64_t preemptions;    /* the increase, of any request's */
    double queued_kv_usage; /* the least, of the samples in which some ran and some waited */

    /* Of the engine's processes, over the `watched_ns` between their first and last reading. */
    int64_t watched_ns;
    int64_t cpu_ns;
    int64_t cpu_wait_ns;
    double throttled_share; /* of the quota's periods */
    int64_t exits;
    int64_t oom_kills;

    /* Its part of a time without output in which the engine was found to be silent, or hung. */
    int64_t silent_ns;
    int64_t hung_ns;
};

struct record;

struct engine_conditions engine_conditions_unknown(void);
/* These two are the `write` and the `read` of the record's member. */
void engine_conditions_write(struct buf *out, const char *key, const struct record *record);
enum error engine_conditions_read(struct record *record, struct text value);

/* Where a request's time went. Derived once, it feeds the spans, the log and the metrics. */
#pragma once

#include "base/units.h"

enum stage_kind {
    STAGE_LOAD,
    STAGE_QUEUE,
    STAGE_PREFILL,
    STAGE_TIME_TO_FIRST_TOKEN, /* queue and prefill, where they cannot be told apart */
    STAGE_COMPUTE,             /* prefill and decode, likewise */
    STAGE_DECODE,
    STAGE_COUNT,
};

enum timing_source {
    TIMING_ABSENT,
    TIMING_ENGINE,
    TIMING_WIRE,
    TIMING_DERIVED,
    TIMING_UNSTATED, /* read from a line that does not say */
    TIMING_COUNT,
};

struct stage {
    enum timing_source source;
    int64_t start_ns;
    int64_t end_ns;
    int64_t reported_ns; /* for TIMING_ENGINE; longer than the stage if it had to be cut */
};

struct timeline {
    int64_t start_ns; /* of the engine request span, inside which every stage lies */
    struct stage stages[STAGE_COUNT];
    int64_t tpot_ns;
};

extern const char *const stage_names[STAGE_COUNT];
extern const char *const timing_source_names[TIMING_COUNT]; /* NULL if absent or unstated */

static inline bool stage_was_cut(const struct stage *stage)
{
    return stage->source == TIMING_ENGINE && stage->reported_ns > stage->end_ns - stage->start_ns;
}

/* UNKNOWN if the stage is absent. */
static inline int64_t timeline_duration_ns(const struct timeline *timeline, enum stage_kind kind)
{
    const struct stage *stage = &timeline->stages[kind];
    return stage->source == TIMING_ABSENT ? UNKNOWN : stage->end_ns - stage->start_ns;
}

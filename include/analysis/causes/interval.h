/* Times as seconds from a request's arrival. */
#pragma once

#include <math.h>

#include "record/record.h"

/* A wait or a delay that is shorter than this usually gets no finding. */
static const double notable_s = 0.05;

/* Seconds from the explained request's arrival. */
struct interval {
    double start_s, end_s;
};

static inline double interval_length(struct interval interval)
{
    return interval.end_s - interval.start_s;
}

/* Its length is negative if the two do not meet. */
static inline struct interval interval_intersection(struct interval a, struct interval b)
{
    return (struct interval){fmax(a.start_s, b.start_s), fmin(a.end_s, b.end_s)};
}

static inline double interval_overlap(struct interval a, struct interval b)
{
    return fmax(interval_length(interval_intersection(a, b)), 0);
}

static inline double seconds_since_arrival(const struct record *record, int64_t instant_ns)
{
    return seconds_of(instant_ns - record->arrival_ns);
}

static inline bool stage_is_known(const struct record *record, enum stage_kind kind)
{
    return record->timeline.stages[kind].source != TIMING_ABSENT;
}

static inline struct interval stage_interval(const struct record *record, enum stage_kind kind)
{
    const struct stage *stage = &record->timeline.stages[kind];
    return (struct interval){seconds_since_arrival(record, stage->start_ns),
                             seconds_since_arrival(record, stage->end_ns)};
}

/* When its upload, and any load and queue that it is known to have had, were over. */
static inline double known_wait_end_s(const struct record *record)
{
    double end_s = seconds_since_arrival(record, record->timeline.start_ns);
    for (enum stage_kind kind = STAGE_LOAD; kind <= STAGE_QUEUE; kind++) {
        if (stage_is_known(record, kind))
            end_s = fmax(end_s, stage_interval(record, kind).end_s);
    }
    return fmax(end_s, 0);
}

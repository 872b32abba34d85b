/* What the other requests to the same engine were doing while one was under way. */
#pragma once

#include "analysis/causes/explain.h"

/* How a request may have kept the engine from decoding, the surest first. */
enum work {
    WORK_PREFILL,
    WORK_LOAD,
    WORK_ONE_PASS, /* an embedding or the like, which is all prompt */
    WORK_ABANDONED,
    WORK_WHOLE_REPLY,
    WORK_UNSPLIT, /* queue and prefill together */
    WORK_COUNT,
};

struct neighbour {
    const struct record *record;
    struct interval life;
    struct interval running; /* all but its known wait */
    struct interval prompt;  /* holds whatever time the engine gave to its prompt */
    enum work work;
    double first_output_s; /* INFINITY if none was seen */
    bool is_chosen;
};

/* In order of arrival. */
struct neighbours {
    struct neighbour *all;
    size_t count;
    double end_s; /* of the explained request */
};

#define EACH_NEIGHBOUR(other, neighbours)                \
    for (struct neighbour * (other) = (neighbours)->all; \
         (other) < (neighbours)->all + (neighbours)->count; (other)++)

/* The caller frees `all`. */
MUST_CHECK bool neighbours_gather(struct neighbours *neighbours, const struct record *subject,
                                  const struct surroundings *around);

/* These add to the chosen ones. The first is exact, and the rest go by overlap. */
void choose_slot_holders(struct neighbours *neighbours, const struct record *subject);
/* Those that arrived earlier and ran during `wait`, if for more than that share of it. */
bool choose_ahead(struct neighbours *neighbours, struct interval wait, double cover);
/* Those known to be computing a prompt in `during`, if they cover `min_s` of it outside `except`.
 * Returns what they cover, or 0. */
double choose_prefills(struct neighbours *neighbours, struct interval during, double min_s,
                       const struct interval *except, size_t except_count);
/* Those that account for the stall; false if none do. */
bool choose_stallers(struct neighbours *neighbours, struct interval stall);
/* For a stall whose place is not known: those with a prompt about as long, during the decode. */
bool choose_likely_stallers(struct neighbours *neighbours, struct interval decode, double stall_s);

/* Whether one that arrived later got its first output during `wait`. */
bool was_overtaken(const struct neighbours *neighbours, struct interval wait);

static inline double length_of(struct interval interval)
{
    return interval.end_s - interval.start_s;
}

/* `instant_ns` of the record, in seconds from its arrival. */
static inline double since_arrival(const struct record *record, int64_t instant_ns)
{
    return seconds_of(instant_ns - record->arrival_ns);
}

static inline struct interval interval_of(const struct record *record, enum stage_kind kind)
{
    const struct stage *stage = &record->timeline.stages[kind];
    return (struct interval){since_arrival(record, stage->start_ns),
                             since_arrival(record, stage->end_ns)};
}

static inline bool has_stage(const struct record *record, enum stage_kind kind)
{
    return record->timeline.stages[kind].source != TIMING_ABSENT;
}

/* Of its upload, load and queue. */
double end_of_wait_s(const struct record *record);

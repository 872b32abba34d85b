/* Why one request took as long as it did, from its record and those of the requests around it. */
#pragma once

#include "base/queue.h"
#include "record/attempt_view.h"

enum {
    MAX_CULPRITS = 32,
    MAX_FINDINGS = STAGE_COUNT + 6, /* a miss, stalls, a client each way, the ending, the rest */
};

enum finding_kind {
    FINDING_LOAD,
    FINDING_QUEUE,
    FINDING_CACHE_MISS,
    FINDING_PREFILL,
    FINDING_STALL,
    FINDING_DECODE,
    FINDING_CLIENT,
    FINDING_TIME_TO_FIRST_TOKEN,
    FINDING_COMPUTE,
    FINDING_ENDING,
    FINDING_UNKNOWN,
    FINDING_KIND_COUNT,
};

struct culprit {
    struct text request_id;
    struct span_link span; /* zero if not known */
};

/* Seconds from the explained request's arrival. */
struct interval {
    double start_s, end_s;
};

/* No time is in two findings. */
struct finding {
    enum finding_kind kind;
    double seconds; /* NAN for a cache miss of unknown cost */
    enum timing_source source;
    bool is_inferred; /* from overlap in time, which proves no cause */
    struct buf gist;  /* follows "80% of it" */
    struct buf text;
    const char *advice;
    struct culprit culprits[MAX_CULPRITS];
    size_t culprit_count;
    struct interval intervals[MAX_STALLS];
    size_t interval_count;
};

/* What is known of other requests. It may hold any, the explained one too. */
struct surroundings {
    const struct queue *records;
    bool is_partial; /* some were left out at a limit */
    const struct attempt_view *in_flight;
    size_t in_flight_count;
};

struct explanation {
    const struct record *record;
    struct buf headline;
    struct finding findings[MAX_FINDINGS]; /* the largest first */
    size_t count;
};

extern const char *const finding_names[FINDING_KIND_COUNT];

/* A line of a log need not say when its request arrived. */
static inline bool record_has_clock_time(const struct record *record)
{
    return record->arrival_ns + record->unix_offset_ns > 0;
}

/* It borrows from all the records. NULL if memory ran out. */
struct explanation *explanation_new(const struct record *record, const struct surroundings *around);
void explanation_free(struct explanation *explanation);
void explanation_write(struct buf *out, const struct explanation *explanation);

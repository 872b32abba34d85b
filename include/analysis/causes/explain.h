/* Why one request took as long as it did, from its record and those of the requests around it. */
#pragma once

#include "analysis/causes/finding.h"
#include "base/buf.h"
#include "base/queue.h"
#include "record/attempt_view.h"

enum {
    /* One for each stage, and for a cache miss, the stalls, a slow upload, a slow reader, the
     * ending and the remaining time; and one for each trouble. */
    MAX_FINDINGS = STAGE_COUNT + 6 + MAX_TROUBLES,
};

/* What is known of other requests. It may include unrelated ones, and the explained one. */
struct surroundings {
    const struct queue *records;
    bool is_partial; /* some were left out at a limit */
    const struct attempt_view *in_flight;
    size_t in_flight_count;
    const struct survey *survey; /* or NULL */
};

/* No time is counted in two findings. */
struct explanation {
    const struct record *record;
    struct summary_row row;
    double latency_s;
    struct finding findings[MAX_FINDINGS]; /* the largest first */
    size_t count;
};

/* A line of a log need not say when its request arrived. */
static inline bool record_has_clock_time(const struct record *record)
{
    return record->arrival_ns + record->unix_offset_ns > 0;
}

/* It borrows from all the records, and from the survey's runs. NULL if memory ran out. */
struct explanation *explanation_new(const struct record *record, const struct surroundings *around);
void explanation_free(struct explanation *explanation);
/* Writes the JSON of the command and the admin API. */
void explanation_write(struct buf *out, const struct explanation *explanation);

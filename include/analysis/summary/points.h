/* The few figures of each band, period or group that trends are looked for in: of all its requests,
 * and of each kind of request. After a false, spill_problem says why. */
#pragma once

#include "analysis/summary/breakdown.h"

enum {
    MIN_JUDGED_REQUESTS = 20, /* with fewer, one miss cannot be told from 5% */
};

/* A median, and the bounds that struct stats has for it. */
struct median {
    float p50, floor, ceiling;
};

struct point {
    struct median times[SLO_FIGURE_COUNT];
    float max_concurrency;
    float input_tokens, output_tokens; /* geometric means; NAN if unknown, or not of one kind */
    uint32_t index;                    /* of its band, period or group */
    uint32_t requests, errors, met, missed;
};

/* Finish it whatever has failed. */
struct points {
    const struct breakdown *breakdown;
    struct point *all; /* of all the requests of each */
    size_t count;
    struct kind_points *of_kinds;
};

double point_met_ratio(const struct point *point);
/* A single miss among a few requests says nothing, and does not count. */
bool point_missed_slo(const struct point *point);

/* With room for `max_count`. The breakdown has numbered the kinds of its rows. */
MUST_CHECK bool points_init(struct points *points, const struct breakdown *breakdown,
                            size_t max_count);
void points_fini(struct points *points);
/* Adds the next, from its rows, which may be NULL, and their summary. */
MUST_CHECK bool points_add(struct points *points, struct rows *rows, const struct summary *summary);
/* Fills `found`, which has room for as many as there are points, with those in which the kind has
 * any request. */
MUST_CHECK bool points_read_kind(struct points *points, size_t kind, struct point *found,
                                 size_t *count);

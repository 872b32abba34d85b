/* Where things get worse: as the load rises, or as time passes. */
#pragma once

#include "analysis/summary/breakdown.h"

enum {
    MIN_JUDGED_REQUESTS = 20, /* with fewer, one miss cannot be told from 5% */
    MAX_BANDS = 64,
};

/* A median, and the bounds that struct stats has for it. */
struct median {
    float p50, floor, ceiling;
};

/* What the findings need of one band's or one period's summary. */
struct point {
    struct median times[SLO_FIGURE_COUNT];
    float max_concurrency;
    uint32_t requests, errors, met, missed;
};

/* A run of points in which one figure's median is clearly up: by half, and by a quarter even at
 * the low end of what chance allows. */
struct rise {
    bool found;
    enum slo_figure figure;
    size_t first, worst, last;
    double usual_s;
    bool is_most; /* most points are up, so `usual_s` is the median of the fastest */
    size_t base;  /* among bands, the one that `usual_s` is of: the lowest with enough requests */
};

/* Zeroed, it has no bands. They are the first groups, from the lowest load, and the rows of unknown
 * load are in none. */
struct capacity {
    char names[MAX_BANDS][BAND_NAME_BYTES];
    struct summary summaries[MAX_BANDS];
    struct point points[MAX_BANDS];
    size_t count;
    struct rise rise; /* the earliest that lasts to the highest band with enough requests */
    size_t highest_met, first_missed; /* `count` if there is none */
};

struct point point_of_summary(const struct summary *summary);
/* After a false, spill_problem says why. */
MUST_CHECK bool point_of_rows(struct point *point, struct rows *rows, const struct slo *slo);
double point_met_ratio(const struct point *point);
/* A single miss among a few requests says nothing, and does not count. */
bool point_missed_slo(const struct point *point);
/* The last of them that has enough requests for a rise to show, or `count`. */
size_t points_last_with_enough(const struct point *points, size_t count);
/* Whether two of them have enough requests for a rise to show. */
bool points_can_differ(const struct point *points, size_t count);

/* Of a breakdown whose groups are sorted; empty unless it is by concurrency. False as above; finish
 * it either way. */
MUST_CHECK bool capacity_init(struct capacity *capacity, struct breakdown *breakdown);
void capacity_fini(struct capacity *capacity);
/* Whether any load above the highest that met the SLO missed it. If not, that load is no limit. */
bool capacity_reached_limit(const struct capacity *capacity);
bool capacity_turns_up_at(const struct capacity *capacity, const struct group *group);
bool capacity_is_highest_met(const struct capacity *capacity, const struct group *group);
/* Its summary and a band's findings, into an open JSON object. False as above. */
MUST_CHECK bool group_write_members(struct buf *out, const struct breakdown *breakdown,
                                    struct group *group, const struct capacity *capacity);

/* The steepest rise of any figure over its usual level, which is the lower quartile of the periods'
 * medians. Failing that, the steepest over a period that is clearly faster than the usual. False if
 * memory ran out. */
MUST_CHECK bool rise_find(struct rise *best, const struct point *points, size_t count);

/* Where requests get slower: as the load rises, as time passes, or in one of several instances.
 * Each kind of request is compared only with itself, since a change in the mix of a fast kind and a
 * slow one moves the median of all although nothing got slower. */
#pragma once

#include "analysis/summary/points.h"

enum trend_search {
    /* The earliest rise over the first point with enough requests that lasts to the last such. */
    TREND_KNEE,
    /* The steepest rise over the usual level, which is the lower quartile of the points' medians.
     * Failing that, the steepest over a point that is clearly faster than the usual. */
    TREND_PEAK,
};

/* A run of points in which one figure's median is clearly up: by half, and by a quarter even at the
 * low end of what chance allows, and beyond what longer prompts or outputs could explain. */
struct rise {
    bool found;
    enum slo_figure figure;
    size_t first, last; /* the indexes of its points */
    struct point shown; /* a knee's first, or a peak's highest */
    struct point usual; /* what that is compared with */
    bool is_most;       /* most points are up, so `usual` is the fastest */
};

struct trend {
    struct rise rise;
    size_t kind;         /* whose rise that is */
    size_t judged_kinds; /* those with enough requests in two points */
    size_t rising_kinds; /* those with any rise */
    size_t last_judged;  /* the index of the last point in which one of them has enough */
    struct rise of_all;  /* among all the requests together, whatever their kinds and lengths */
};

/* After a false, spill_problem says why. */
MUST_CHECK bool trend_find(struct trend *trend, struct points *points, enum trend_search search);

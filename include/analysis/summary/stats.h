/* The mean and the percentiles of a sample. */
#pragma once

#include "analysis/summary/rows.h"

enum statistic {
    STAT_MEAN,
    STAT_P50,
    STAT_P90,
    STAT_P99,
    STAT_COUNT,
};

extern const char *const statistic_names[STAT_COUNT];
extern const double statistic_fractions[STAT_COUNT];

/* Of an empty sample, all are NAN. */
struct stats {
    size_t count;
    double of[STAT_COUNT];
};

/* Whatever the distribution, the true median lies past either bound about once in 700 samples. The
 * bounds are NAN if the sample is too small to say. */
struct median {
    float p50, floor, ceiling;
};

/* Reorders the sample. */
struct median sample_median(struct sample *sample);

/* Reorders the sample. Percentiles interpolate linearly, as numpy.percentile does. */
struct stats sample_stats(struct sample *sample);
/* The value that sorting would put at `rank`. Reorders the sample. */
double sample_rank(struct sample *sample, size_t rank);
/* A percentile needs a sample to lie beyond it: 2 for p50, 10 for p90 and 100 for p99. */
bool stats_has_enough(const struct stats *stats, enum statistic statistic);

/* The mean and the percentiles of a sample. */
#pragma once

#include "analysis/summary/selection.h"

enum statistic {
    STAT_MEAN,
    STAT_P50,
    STAT_P90,
    STAT_P99,
    STAT_COUNT,
};

extern const char *const statistic_names[STAT_COUNT];
extern const double statistic_fractions[STAT_COUNT];

/* Of an empty sample, all are NAN. Percentiles interpolate linearly, as numpy.percentile does. */
struct stats {
    size_t count;
    double of[STAT_COUNT];
    double least, most;
    /* Whatever the distribution, the true median lies past either bound about once in 700 samples.
     * They are NAN if the sample is too small to say. */
    double median_floor, median_ceiling;
};

/* Is given a sample, in as many passes as selection.h asks for. */
struct stats_builder {
    struct selection selection;
    long double sum; /* this and the next two are of the first pass */
    double least, most;
    bool is_first_pass;
};

/* For at most that many values. False if memory ran out; finish it either way. */
MUST_CHECK bool stats_builder_init(struct stats_builder *builder, size_t max_count);
void stats_builder_fini(struct stats_builder *builder);
/* None of them is NAN. */
void stats_builder_add(struct stats_builder *builder, const double *values, size_t count);
/* Fills in `stats` when it is done. */
MUST_CHECK enum selection_state stats_builder_end_pass(struct stats_builder *builder,
                                                       struct stats *stats);

/* A percentile needs a sample to lie beyond it: 2 for p50, 10 for p90 and 100 for p99. */
bool stats_has_enough(const struct stats *stats, enum statistic statistic);

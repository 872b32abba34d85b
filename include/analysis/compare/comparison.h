/* Two runs side by side: each figure, and whether its change is more than noise. */
#pragma once

#include "analysis/compare/run_changes.h"
#include "analysis/compare/trouble_changes.h"
#include "analysis/summary/summary_builder.h"

/* tests/unit/test_comparison.c measures the rates that this states. */
#define COMPARISON_METHOD                                                                          \
    "Medians: Mann-Whitney. Means: z-test. Tails and shares: Fisher's exact test. Times, rates "   \
    "and the workload must also differ over 20 slices of time, since requests in a queue are "     \
    "slow "                                                                                        \
    "together. On simulated runs that differ only by chance, some figure raised a false alarm in " \
    "up to 5% of comparisons, and in up to 15% where the engine was busy 90% of the time or more."

#define MIX_WARNING "the mix of models or routes differs"

/* The figures that are not the mean or a percentile of a time. */
enum aggregate {
    AGGREGATE_REQUEST_RATE,
    AGGREGATE_TOKEN_RATE,
    AGGREGATE_GOODPUT,
    AGGREGATE_MET,
    AGGREGATE_ERRORS,
    AGGREGATE_MISSES,
    AGGREGATE_INPUT, /* this and the rest describe the workload */
    AGGREGATE_OUTPUT,
    AGGREGATE_CONCURRENCY,
    AGGREGATE_HIT_RATIO,
    AGGREGATE_COUNT,
};

enum {
    BEFORE,
    AFTER,
    MAX_CHANGES = AGGREGATE_COUNT + SUMMARISED_COUNT * STAT_COUNT,
};

enum figure_unit {
    UNIT_SECONDS,
    UNIT_PER_SECOND,
    UNIT_SHARE,
    UNIT_NUMBER,
};

enum change_verdict {
    CHANGE_UNTESTED, /* a run has too few samples of it, or none */
    CHANGE_NOISE,
    CHANGE_BETTER,
    CHANGE_WORSE,
    CHANGE_DIFFERS, /* of the workload, which is neither good nor bad */
};

struct compared_figure {
    const char *key; /* in the summary's JSON */
    const char *title;
    enum figure_unit unit;
    enum change_verdict if_up; /* the verdict on a significant rise */
    bool is_headline;          /* it gets a larger share of the chance of a false alarm */
};

struct figure_change {
    struct compared_figure figure;
    enum aggregate aggregate; /* AGGREGATE_COUNT if it is a statistic of a time */
    const char *statistic;    /* NULL, or a key under the figure's */
    double values[2];
    double p_value; /* NAN if untested */
    enum change_verdict verdict;
    const char *warning;  /* NULL, or the way in which this makes the workloads differ */
    bool may_be_a_result; /* a faster or slower engine could also cause the warning */
};

struct comparison {
    struct summary runs[2];
    struct figure_change changes[MAX_CHANGES]; /* of the figures that either run has */
    size_t count;
    bool mix_differs; /* the shares of the kinds of request, which the rows have by kinds.h */
};

/* False if memory ran out or the rows could not be read; finish it either way. */
MUST_CHECK bool comparison_init(struct comparison *comparison, struct rows rows[2],
                                const struct slo *slo);
void comparison_fini(struct comparison *comparison);

static inline bool figure_change_is_significant(const struct figure_change *change)
{
    return change->verdict > CHANGE_NOISE;
}

/* Writes a JSON object. */
void comparison_write(struct buf *out, const struct comparison *comparison,
                      const struct run_changes *engine, const struct trouble_changes *troubles);

/* Summaries for a person at a terminal, each with its finding first. They take a sorted breakdown
 * that is not empty, and after a false spill_problem says why. */
#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/summary/trend.h"

/* Counts, a table of percentiles, and histograms of TTFT and latency. */
MUST_CHECK bool report_print(struct breakdown *breakdown);
/* A line for each group. */
MUST_CHECK bool report_print_groups(struct breakdown *breakdown);
/* A line and a bar for each period. */
MUST_CHECK bool report_print_periods(struct breakdown *breakdown);

void report_print_comparison(const struct comparison *comparison);

static inline const char *report_baseline_words(const struct rise *rise)
{
    return rise->is_most ? "a best of" : "a usual";
}

static inline struct text report_group_name(const struct group *group)
{
    return group->name.len ? group->name : TEXT(NO_GROUP_NAME);
}

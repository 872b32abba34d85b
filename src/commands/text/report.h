/* Summaries for a person at a terminal, each with its finding first. They take a sorted breakdown
 * that is not empty, and after a false spill_problem says why. */
#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/summary/capacity.h"

/* Counts, a table of percentiles, and histograms of TTFT and latency. */
MUST_CHECK bool report_print(struct breakdown *breakdown);
/* A line for each group. */
MUST_CHECK bool report_print_groups(struct breakdown *breakdown);
/* A line and a bar for each period. */
MUST_CHECK bool report_print_periods(struct breakdown *breakdown);

void report_print_comparison(const struct comparison *comparison, const struct run_changes *engine);

/* These print parts of the findings. The first is "instance a, model b", by the labels in which the
 * kinds differ. */
void report_print_kind(const struct kinds *kinds, size_t kind);
/* "900.0 ms, against a usual 100.0 ms" */
void report_print_peak(const struct rise *rise);
/* A line on which requests the rise was found in, unless they are all of one kind. */
void report_print_compared(const struct kinds *kinds, const struct trend *trend);
/* The end of a line about a rise that only all the requests together show. */
void report_print_doubt(const struct trend *trend);

static inline struct text report_group_name(const struct group *group)
{
    return group->name.len ? group->name : TEXT(NO_GROUP_NAME);
}

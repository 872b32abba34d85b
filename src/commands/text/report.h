/* Summaries for a person at a terminal, each with its finding first. They take a sorted breakdown
 * that is not empty, and after a false spill_problem says why. */
#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/summary/capacity.h"

/* Counts and a table of percentiles; `wants_all` adds histograms of TTFT and latency. */
MUST_CHECK bool report_print(struct breakdown *breakdown, bool wants_all);
/* A line for each group. In this and the next, `wants_all` keeps the columns that do not fit. */
MUST_CHECK bool report_print_groups(struct breakdown *breakdown, bool wants_all);
/* A line and a bar for each period. */
MUST_CHECK bool report_print_periods(struct breakdown *breakdown, bool wants_all);

/* The main figures, and those that changed; `wants_all` adds the rest and the method. */
void report_print_comparison(const struct comparison *comparison, const struct run_changes *engine,
                             const struct trouble_changes *troubles, bool wants_all);

/* These write parts of the findings. The first is "instance a, model b", by the labels in which the
 * kinds differ. */
void report_write_kind(struct buf *out, const struct kinds *kinds, size_t kind);
/* "900.0 ms, against a usual 100.0 ms" */
void report_write_peak(struct buf *out, const struct rise *rise);
/* A line on which requests the rise was found in, unless they are all of one kind. */
void report_write_compared(struct buf *out, const struct kinds *kinds, const struct trend *trend);
/* The end of a line about a rise that only all the requests together show. */
void report_write_doubt(struct buf *out, const struct trend *trend);

static inline struct text report_group_name(const struct group *group)
{
    return group->name.len ? group->name : TEXT(NO_GROUP_NAME);
}

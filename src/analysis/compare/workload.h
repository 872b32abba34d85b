/* Notices where two runs were given different work, which makes their comparison unfair. */
#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/summary/kinds.h"

/* Of one run, by kind. */
struct mix {
    double requests[MAX_KINDS + 1];
};

/* Whether any kind's share differs by more than noise, and by enough to matter. */
bool workload_mixes_differ(const struct mix mixes[2]);

/* Call it once the changes have their verdicts. A rate that only followed the load is no longer
 * called better or worse. */
void workload_add_warnings(struct comparison *comparison);

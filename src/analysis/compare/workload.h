/* Notices where two runs were given different work, which makes their comparison unfair. */
#pragma once

#include "analysis/compare/comparison.h"

/* Call it once the changes have their verdicts. A rate that only followed the load is no longer
 * called better or worse. */
void workload_add_warnings(struct comparison *comparison);

/* The members that `by` adds to /api/summary. */
#pragma once

#include "analysis/summary/group_ranking.h"

struct group_choice {
    enum group_order order;
    size_t limit;
};

/* Sorts the breakdown's groups. After a false, spill_problem says why. */
MUST_CHECK bool api_write_groups(struct buf *out, struct breakdown *breakdown,
                                 struct group_choice choice);

/* Compares all the groups of a breakdown: which is slower than the rest, and which come first by
 * some figure. After a false, spill_problem says why. */
#pragma once

#include "analysis/summary/trend.h"

#define GROUP_ORDER_NAMES                                                                       \
    "requests, errors, ttft_p50, ttft_p99, tpot_p50, latency_p50, latency_p99, output_tokens, " \
    "cache_hits or slo_met"

enum {
    MAX_COMPARED_GROUPS = 100000, /* of more, none is named as the slowest */
};

/* The greatest comes first, but for the two shares, where the least does. */
enum group_order {
    GROUPS_BY_REQUESTS,
    GROUPS_BY_ERRORS,
    GROUPS_BY_TTFT_P50,
    GROUPS_BY_TTFT_P99,
    GROUPS_BY_TPOT_P50,
    GROUPS_BY_LATENCY_P50,
    GROUPS_BY_LATENCY_P99,
    GROUPS_BY_OUTPUT_TOKENS,
    GROUPS_BY_CACHE_HITS,
    GROUPS_BY_SLO_MET,
    GROUP_ORDER_COUNT,
};

MUST_CHECK bool group_order_parse(enum group_order *order, struct text name);

/* Whether such groups do the same work, or can be judged by the work that they have in common. */
bool grouping_can_be_slower(enum grouping by);
/* The breakdown has numbered its kinds, and sorted its groups with a limit of MAX_COMPARED_GROUPS
 * or more. Any rise is of the group whose index is `trend->rise.shown.index`. */
MUST_CHECK bool group_ranking_find_slowest(struct breakdown *breakdown, struct trend *trend);

/* Zeroed, it has none. Each group owns its name. */
struct group_ranking {
    struct ranked_group {
        struct group group;
        double figure;
    } * first;
    size_t count;
};

/* Keeps the first `limit` of the groups, which were sorted with no limit. Those that lack the
 * figure come last, and equals stay as they were. Finish it whatever the result. */
MUST_CHECK bool group_ranking_init(struct group_ranking *ranking, struct breakdown *breakdown,
                                   enum group_order order, size_t limit);
void group_ranking_fini(struct group_ranking *ranking);

#include "analysis/summary/group_ranking.h"

#include <stdlib.h>

static const char *const order_names[GROUP_ORDER_COUNT] = {
    [GROUPS_BY_REQUESTS] = "requests",       [GROUPS_BY_ERRORS] = "errors",
    [GROUPS_BY_TTFT_P50] = "ttft_p50",       [GROUPS_BY_TTFT_P99] = "ttft_p99",
    [GROUPS_BY_TPOT_P50] = "tpot_p50",       [GROUPS_BY_LATENCY_P50] = "latency_p50",
    [GROUPS_BY_LATENCY_P99] = "latency_p99", [GROUPS_BY_OUTPUT_TOKENS] = "output_tokens",
    [GROUPS_BY_CACHE_HITS] = "cache_hits",   [GROUPS_BY_SLO_MET] = "slo_met",
};

bool group_order_parse(enum group_order *order, struct text name)
{
    for (*order = 0; *order < GROUP_ORDER_COUNT; ++*order) {
        if (text_is_nocase(name, order_names[*order]))
            return true;
    }
    return false;
}

bool grouping_can_be_slower(enum grouping by)
{
    return by == (enum grouping)LABEL_INSTANCE || by == (enum grouping)LABEL_FILE ||
           by == (enum grouping)LABEL_CALLER || by == (enum grouping)LABEL_CLIENT;
}

static bool add_points(struct breakdown *breakdown, struct points *points)
{
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    bool ok = true;
    while (ok && group_cursor_next(&cursor)) {
        struct summary summary;
        ok = breakdown_summarise(breakdown, &cursor.group.rows, &summary);
        if (ok)
            ok = points_add(points, &cursor.group.rows, &summary);
        summary_fini(&summary);
    }
    return group_cursor_end(&cursor) && ok;
}

bool group_ranking_find_slowest(struct breakdown *breakdown, struct trend *trend)
{
    *trend = (struct trend){0};
    if (breakdown->groups.count < 2 || breakdown->groups.count > MAX_COMPARED_GROUPS)
        return true;
    struct points points;
    bool ok = points_init(&points, breakdown, breakdown->groups.count);
    if (ok)
        ok = add_points(breakdown, &points);
    if (ok)
        ok = trend_find(trend, &points, TREND_PEAK);
    points_fini(&points);
    return ok;
}

static double statistic_of(const struct summary *summary, enum measure measure,
                           enum statistic statistic)
{
    return summary->stats[measure].count ? summary->stats[measure].of[statistic] : NAN;
}

/* The greater, the earlier. NAN if it is unknown. */
static double figure_of(const struct summary *summary, enum group_order order)
{
    switch (order) {
    case GROUPS_BY_ERRORS:
        return (double)(summary->errors - summary->cancelled);
    case GROUPS_BY_TTFT_P50:
        return statistic_of(summary, MEASURE_TTFT, STAT_P50);
    case GROUPS_BY_TTFT_P99:
        return statistic_of(summary, MEASURE_TTFT, STAT_P99);
    case GROUPS_BY_TPOT_P50:
        return statistic_of(summary, MEASURE_TPOT, STAT_P50);
    case GROUPS_BY_LATENCY_P50:
        return statistic_of(summary, MEASURE_LATENCY, STAT_P50);
    case GROUPS_BY_LATENCY_P99:
        return statistic_of(summary, MEASURE_LATENCY, STAT_P99);
    case GROUPS_BY_OUTPUT_TOKENS:
        return summary->output_tokens;
    case GROUPS_BY_CACHE_HITS:
        return -summary->hit_ratio;
    case GROUPS_BY_SLO_MET:
        return -summary_met_ratio(summary);
    default:
        return (double)summary->requests;
    }
}

static int first_first(const void *left, const void *right)
{
    const struct ranked_group *a = left, *b = right;
    if (a->figure != b->figure)
        return a->figure > b->figure ? -1 : 1;
    return a->group.index < b->group.index ? -1 : 1;
}

static void cut_to(struct group_ranking *ranking, size_t limit)
{
    if (ranking->count)
        qsort(ranking->first, ranking->count, sizeof(*ranking->first), first_first);
    while (ranking->count > limit)
        free((char *)ranking->first[--ranking->count].group.name.data);
}

static bool rank(struct group_ranking *ranking, const struct breakdown *breakdown,
                 struct group group, enum group_order order)
{
    struct summary summary;
    bool ok = breakdown_summarise(breakdown, &group.rows, &summary);
    double figure = ok ? figure_of(&summary, order) : NAN;
    summary_fini(&summary);
    if (!ok)
        return false;
    if (group.name.len) {
        char *name = malloc(group.name.len);
        if (!name)
            return false;
        group.name.data = memcpy(name, group.name.data, group.name.len);
    }
    ranking->first[ranking->count++] =
        (struct ranked_group){group, isnan(figure) ? -INFINITY : figure};
    return true;
}

bool group_ranking_init(struct group_ranking *ranking, struct breakdown *breakdown,
                        enum group_order order, size_t limit)
{
    size_t capacity = 2 * limit + 1; /* so that it seldom sorts */
    *ranking = (struct group_ranking){.first = calloc(capacity, sizeof(*ranking->first))};
    if (!ranking->first)
        return false;
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    bool ok = true;
    while (ok && group_cursor_next(&cursor)) {
        ok = rank(ranking, breakdown, cursor.group, order);
        if (ranking->count == capacity)
            cut_to(ranking, limit);
    }
    cut_to(ranking, limit);
    return group_cursor_end(&cursor) && ok;
}

void group_ranking_fini(struct group_ranking *ranking)
{
    cut_to(ranking, 0);
    free(ranking->first);
}

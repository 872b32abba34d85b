#include "groups.h"

#include <sys/param.h>

#include "analysis/summary/capacity.h"
#include "base/emit.h"

/* Leaves the object open. */
static bool begin_group(struct buf *out, const struct breakdown *breakdown, struct group *group,
                        const struct capacity *capacity)
{
    buf_putc(out, '{');
    emit_string(emit_key(out, "name"), group->name);
    return group_write_members(out, breakdown, group, capacity);
}

static bool write_as_sorted(struct buf *out, struct breakdown *breakdown,
                            const struct capacity *capacity, size_t limit)
{
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    bool ok = true;
    while (ok && !out->error && group_cursor_next(&cursor) && cursor.group.index < limit) {
        ok = begin_group(emit_item(out), breakdown, &cursor.group, capacity);
        buf_putc(out, '}');
    }
    return group_cursor_end(&cursor) && ok;
}

static bool write_ranked(struct buf *out, struct breakdown *breakdown,
                         const struct capacity *capacity, struct group_choice choice)
{
    struct group_ranking ranking;
    bool ok = group_ranking_init(&ranking, breakdown, choice.order, choice.limit);
    for (size_t i = 0; ok && !out->error && i < ranking.count; i++) {
        ok = begin_group(emit_item(out), breakdown, &ranking.first[i].group, capacity);
        buf_putc(out, '}');
    }
    group_ranking_fini(&ranking);
    return ok;
}

static void write_rise(struct buf *out, const struct trend *trend, const struct kinds *kinds)
{
    const struct rise *rise = &trend->rise;
    emit_string(emit_key(out, "figure"), text_of(slo_figure_names[rise->figure]));
    emit_double(emit_key(out, "p50_s"), rise->shown.times[rise->figure].p50);
    emit_double(emit_key(out, "usual_p50_s"), rise->usual.times[rise->figure].p50);
    emit_string(emit_key(out, "instance"),
                kinds_distinct_label(kinds, trend->kind, LABEL_INSTANCE));
    emit_string(emit_key(out, "model"), kinds_distinct_label(kinds, trend->kind, LABEL_MODEL));
    emit_string(emit_key(out, "route"), kinds_distinct_label(kinds, trend->kind, LABEL_ROUTE));
}

static bool write_slowest(struct buf *out, struct breakdown *breakdown,
                          const struct capacity *capacity)
{
    struct trend trend;
    if (!group_ranking_find_slowest(breakdown, &trend))
        return false;
    if (!trend.rise.found) {
        buf_puts(out, "null");
        return true;
    }
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    bool ok = group_cursor_next(&cursor);
    while (ok && cursor.group.index != trend.rise.shown.index)
        ok = group_cursor_next(&cursor);
    if (ok)
        ok = begin_group(out, breakdown, &cursor.group, capacity);
    buf_putc(emit_key(out, "slower"), '{');
    write_rise(out, &trend, &breakdown->kinds);
    buf_puts(out, "}}");
    return group_cursor_end(&cursor) && ok;
}

/* The findings are of all the groups, however few are listed. */
static size_t groups_needed(const struct breakdown *breakdown, struct group_choice choice)
{
    if (choice.order != GROUPS_BY_REQUESTS)
        return SIZE_MAX;
    size_t judged = grouping_can_be_slower(breakdown->options.by) ? (size_t)MAX_COMPARED_GROUPS
                                                                  : (size_t)MAX_BANDS;
    return MAX(choice.limit, judged);
}

bool api_write_groups(struct buf *out, struct breakdown *breakdown, struct group_choice choice)
{
    if (!groups_sort(&breakdown->groups, groups_needed(breakdown, choice)))
        return false;
    struct capacity capacity;
    bool ok = capacity_init(&capacity, breakdown);
    emit_count(emit_key(out, "group_count"), (int64_t)breakdown->groups.count);
    buf_putc(emit_key(out, "groups"), '[');
    if (ok && choice.order == GROUPS_BY_REQUESTS)
        ok = write_as_sorted(out, breakdown, &capacity, choice.limit);
    else if (ok)
        ok = write_ranked(out, breakdown, &capacity, choice);
    buf_putc(out, ']');
    if (ok && grouping_can_be_slower(breakdown->options.by))
        ok = write_slowest(emit_key(out, "slowest"), breakdown, &capacity);
    capacity_fini(&capacity);
    return ok;
}

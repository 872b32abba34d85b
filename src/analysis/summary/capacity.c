#include "analysis/summary/capacity.h"

#include <assert.h>

#include "base/emit.h"

static bool summarise_bands(struct capacity *capacity, struct breakdown *breakdown)
{
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    bool ok = true;
    while (ok && group_cursor_next(&cursor) && cursor.group.name.len) {
        size_t band = capacity->count++;
        assert(band < MAX_BANDS && cursor.group.name.len < BAND_NAME_BYTES);
        memcpy(capacity->names[band], cursor.group.name.data, cursor.group.name.len);
        ok = breakdown_summarise(breakdown, &cursor.group.rows, &capacity->summaries[band]);
        if (ok)
            ok = points_add(&capacity->points, &cursor.group.rows, &capacity->summaries[band]);
    }
    return group_cursor_end(&cursor) && ok;
}

static void judge_bands(struct capacity *capacity)
{
    size_t count = capacity->highest_met = capacity->first_missed = capacity->count;
    for (size_t i = 0; i < count; i++) {
        const struct point *point = &capacity->points.all[i];
        if (point_missed_slo(point) && capacity->first_missed == count)
            capacity->first_missed = i;
        if (!point_missed_slo(point) && point->met + point->missed >= MIN_JUDGED_REQUESTS)
            capacity->highest_met = i;
    }
}

enum misses {
    MISSES_NEVER,
    MISSES_FROM_THE_START,
    MISSES_UNDER_LOAD,
};

static enum misses find_misses(const struct point *bands, size_t count)
{
    int64_t met = 0, missed = 0;
    for (const struct point *band = bands; band < bands + count; band++) {
        if (point_missed_slo(band))
            return slo_judge_counts(met, missed) == SLO_MET ? MISSES_UNDER_LOAD
                                                            : MISSES_FROM_THE_START;
        met += band->met;
        missed += band->missed;
    }
    return MISSES_NEVER;
}

static bool find_missing_kind(struct capacity *capacity, size_t kind_count)
{
    size_t most_missed = 0;
    for (size_t kind = 1; kind <= kind_count; kind++) {
        struct point bands[MAX_BANDS];
        size_t count, missed = 0;
        if (!points_read_kind(&capacity->points, kind, bands, &count))
            return false;
        enum misses misses = find_misses(bands, count);
        if (misses == MISSES_UNDER_LOAD) {
            capacity->missing_kind = NO_KIND;
            break;
        }
        for (size_t i = 0; i < count; i++)
            missed += bands[i].missed;
        if (misses == MISSES_FROM_THE_START && missed > most_missed) {
            most_missed = missed;
            capacity->missing_kind = kind;
        }
    }
    return true;
}

/* A request that failed is of no kind, and load can make requests fail. */
static bool misses_by_failing(const struct capacity *capacity)
{
    for (size_t i = capacity->highest_met + 1; i < capacity->count; i++) {
        const struct summary *band = &capacity->summaries[i];
        if (band->errors > 1 &&
            slo_judge_counts(band->requests - band->errors, band->errors) == SLO_MISSED)
            return true;
    }
    return false;
}

bool capacity_init(struct capacity *capacity, struct breakdown *breakdown)
{
    *capacity = (struct capacity){0};
    if (breakdown->options.by != BY_CONCURRENCY)
        return true;
    if (!points_init(&capacity->points, breakdown, MAX_BANDS))
        return false;
    if (!summarise_bands(capacity, breakdown))
        return false;
    if (!trend_find(&capacity->trend, &capacity->points, TREND_KNEE))
        return false;
    judge_bands(capacity);
    if (breakdown->kinds.count < 2 || capacity->highest_met == capacity->count ||
        misses_by_failing(capacity))
        return true;
    return find_missing_kind(capacity, breakdown->kinds.count);
}

void capacity_fini(struct capacity *capacity)
{
    for (size_t i = 0; i < capacity->count; i++)
        summary_fini(&capacity->summaries[i]);
    points_fini(&capacity->points);
}

bool capacity_reached_limit(const struct capacity *capacity)
{
    if (capacity->missing_kind != NO_KIND)
        return false;
    size_t above = capacity->highest_met < capacity->count ? capacity->highest_met + 1 : 0;
    for (size_t i = above; i < capacity->count; i++) {
        if (point_missed_slo(&capacity->points.all[i]))
            return true;
    }
    return false;
}

bool capacity_turns_up_at(const struct capacity *capacity, const struct group *group)
{
    return capacity->trend.rise.found && capacity->trend.rise.first == group->index;
}

bool capacity_is_highest_met(const struct capacity *capacity, const struct group *group)
{
    return capacity->highest_met < capacity->count && capacity->highest_met == group->index;
}

static bool write_summary(struct buf *out, const struct breakdown *breakdown, struct rows *rows)
{
    struct summary summary;
    bool ok = breakdown_summarise(breakdown, rows, &summary);
    if (ok)
        summary_write_members(out, &summary);
    summary_fini(&summary);
    return ok;
}

bool group_write_members(struct buf *out, const struct breakdown *breakdown, struct group *group,
                         const struct capacity *capacity)
{
    if (group->index < capacity->count)
        summary_write_members(out, &capacity->summaries[group->index]);
    else if (!write_summary(out, breakdown, &group->rows))
        return false;
    if (breakdown->options.by == BY_CONCURRENCY) {
        emit_bool(emit_key(out, "latency_turns_up"), capacity_turns_up_at(capacity, group));
        emit_bool(emit_key(out, "highest_meeting_slo"), capacity_is_highest_met(capacity, group));
        emit_bool(emit_key(out, "slo_limit_reached"), capacity_reached_limit(capacity));
    }
    return true;
}

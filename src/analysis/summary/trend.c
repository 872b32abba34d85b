#include "analysis/summary/trend.h"

#include <assert.h>
#include <stdlib.h>

#include "base/emit.h"

struct point point_of_summary(const struct summary *summary)
{
    struct point point = {.max_concurrency = (float)summary->max_concurrency,
                          .requests = (uint32_t)summary->requests,
                          .errors = (uint32_t)(summary->errors - summary->cancelled),
                          .met = (uint32_t)summary->verdicts[SLO_MET],
                          .missed = (uint32_t)summary->verdicts[SLO_MISSED]};
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        const struct stats *stats = &summary->stats[slo_measures[figure]];
        point.times[figure] = (struct median){
            (float)stats->of[STAT_P50], (float)stats->median_floor, (float)stats->median_ceiling};
    }
    return point;
}

bool point_of_rows(struct point *point, struct rows *rows, const struct slo *slo)
{
    struct summary summary;
    bool ok = summary_of_rows(&summary, row_set_of(rows), slo);
    *point = point_of_summary(&summary);
    summary_fini(&summary);
    return ok;
}

double point_met_ratio(const struct point *point)
{
    return point->met + point->missed ? (double)point->met / (point->met + point->missed) : NAN;
}

static bool is_judged(const struct point *point)
{
    return point->met + point->missed >= MIN_JUDGED_REQUESTS;
}

bool point_missed_slo(const struct point *point)
{
    return (is_judged(point) || point->missed > 1) &&
           slo_judge_counts(point->met, point->missed) == SLO_MISSED;
}

static bool has_enough(const struct point *point, enum slo_figure figure)
{
    return !isnan(point->times[figure].floor);
}

size_t points_last_with_enough(const struct point *points, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        if (has_enough(&points[i], SLO_LATENCY) || has_enough(&points[i], SLO_TTFT))
            return i;
    }
    return count;
}

bool points_can_differ(const struct point *points, size_t count)
{
    size_t last = points_last_with_enough(points, count);
    return last < count && points_last_with_enough(points, last) < last;
}

static bool is_up(const struct point *point, enum slo_figure figure, double usual_s)
{
    return usual_s > 0 && point->times[figure].p50 >= 1.5 * usual_s &&
           point->times[figure].floor >= 1.25 * usual_s;
}

static double steepness(const struct rise *rise, const struct point *points)
{
    return points[rise->worst].times[rise->figure].p50 / rise->usual_s;
}

static struct rise find_knee(const struct point *points, size_t count, enum slo_figure figure)
{
    struct rise rise = {.figure = figure};
    while (rise.base < count && !has_enough(&points[rise.base], figure))
        rise.base++;
    for (size_t i = rise.base; i < count; i++) {
        if (!has_enough(&points[i], figure))
            continue;
        rise.usual_s = points[rise.base].times[figure].p50;
        rise.first = rise.found ? rise.first : i;
        rise.worst = rise.last = i;
        rise.found = is_up(&points[i], figure, rise.usual_s);
    }
    return rise;
}

static bool summarise_bands(struct capacity *capacity, struct breakdown *breakdown)
{
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    bool ok = true;
    while (ok && group_cursor_next(&cursor) && cursor.group.name.len) {
        size_t band = capacity->count++;
        assert(band < MAX_BANDS && cursor.group.name.len < BAND_NAME_BYTES);
        memcpy(capacity->names[band], cursor.group.name.data, cursor.group.name.len);
        ok = breakdown_summarise(breakdown, &cursor.group.rows, &capacity->summaries[band]);
        capacity->points[band] = point_of_summary(&capacity->summaries[band]);
    }
    return group_cursor_end(&cursor) && ok;
}

bool capacity_init(struct capacity *capacity, struct breakdown *breakdown)
{
    *capacity = (struct capacity){0};
    if (breakdown->options.by != BY_CONCURRENCY)
        return true;
    if (!summarise_bands(capacity, breakdown))
        return false;
    size_t count = capacity->highest_met = capacity->first_missed = capacity->count;
    for (size_t i = 0; i < count; i++) {
        const struct point *point = &capacity->points[i];
        if (point_missed_slo(point) && capacity->first_missed == count)
            capacity->first_missed = i;
        if (!point_missed_slo(point) && is_judged(point))
            capacity->highest_met = i;
    }
    struct rise *best = &capacity->rise;
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        struct rise rise = find_knee(capacity->points, count, figure);
        if (rise.found && (!best->found || rise.first < best->first))
            *best = rise;
    }
    return true;
}

void capacity_fini(struct capacity *capacity)
{
    for (size_t i = 0; i < capacity->count; i++)
        summary_fini(&capacity->summaries[i]);
}

bool capacity_reached_limit(const struct capacity *capacity)
{
    size_t above = capacity->highest_met < capacity->count ? capacity->highest_met + 1 : 0;
    for (size_t i = above; i < capacity->count; i++) {
        if (point_missed_slo(&capacity->points[i]))
            return true;
    }
    return false;
}

bool capacity_turns_up_at(const struct capacity *capacity, const struct group *group)
{
    return capacity->rise.found && capacity->rise.first == group->index;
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

/* One figure's median in each point that has enough requests. */
struct medians {
    double *values;
    size_t count;
};

static double quartile(struct medians *medians, size_t quarters)
{
    return selection_rank_of(medians->values, medians->count, (medians->count - 1) * quarters / 4);
}

/* Among many small periods a few are up by chance. Where only a few are, they must also stand
 * clear of the upper quartile. */
static double least_floor_s(const struct point *points, size_t count, const struct rise *rise,
                            struct medians *medians)
{
    size_t up = 0;
    for (size_t i = 0; i < count; i++)
        up += is_up(&points[i], rise->figure, rise->usual_s);
    return up < 2 + medians->count / 50 ? 1.25 * quartile(medians, 3) : 0;
}

/* `medians` is room for a value from each point. A silent period does not end a rise. */
static struct rise find_rise(const struct point *points, size_t count, enum slo_figure figure,
                             bool is_most, struct medians medians)
{
    struct rise rise = {.figure = figure, .is_most = is_most};
    struct median fastest = {.ceiling = INFINITY};
    for (size_t i = 0; i < count; i++) {
        if (has_enough(&points[i], figure))
            medians.values[medians.count++] = points[i].times[figure].p50;
        if (points[i].times[figure].ceiling < fastest.ceiling)
            fastest = points[i].times[figure];
    }
    if (!medians.count)
        return rise;
    rise.usual_s = quartile(&medians, 1);
    if (is_most && rise.usual_s < 1.5 * fastest.ceiling)
        return rise;
    if (is_most)
        rise.usual_s = fastest.p50;
    double floor_s = least_floor_s(points, count, &rise, &medians);
    for (size_t i = 0; i < count; i++) {
        if (is_up(&points[i], figure, rise.usual_s) && points[i].times[figure].floor >= floor_s &&
            (!rise.found || points[i].times[figure].p50 > points[rise.worst].times[figure].p50)) {
            rise.found = true;
            rise.first = rise.worst = rise.last = i;
        }
    }
    for (int step = -1; rise.found && step <= 1; step += 2) {
        size_t *edge = step < 0 ? &rise.first : &rise.last;
        for (size_t i = rise.worst; i < count; i += (size_t)step) {
            if (points[i].times[figure].p50 >= 1.5 * rise.usual_s)
                *edge = i;
            else if (!isnan(points[i].times[figure].p50))
                break;
        }
    }
    return rise;
}

bool rise_find(struct rise *best, const struct point *points, size_t count)
{
    struct medians medians = {calloc(count + 1, sizeof(double)), 0};
    *best = (struct rise){0};
    for (int is_most = 0; medians.values && !best->found && is_most <= 1; is_most++) {
        for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
            struct rise rise = find_rise(points, count, figure, is_most, medians);
            if (rise.found && (!best->found || steepness(&rise, points) > steepness(best, points)))
                *best = rise;
        }
    }
    bool ok = medians.values != NULL;
    free(medians.values);
    return ok;
}

#include "analysis/summary/trend.h"

#include <stdlib.h>

#include "base/emit.h"

/* Much less work than a whole summary, which usually follows. */
bool point_of_rows(struct point *point, struct rows *rows, const struct slo *slo)
{
    struct row_set set = {&rows, rows != NULL};
    *point = (struct point){.max_concurrency = NAN};
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        struct sample sample;
        if (!row_set_sample(set, slo_measures[figure], &sample))
            return false;
        point->times[figure] = sample_median(&sample);
        free(sample.values);
    }
    for (struct row_cursor cursor = {.left = set}; row_next(&cursor);) {
        const struct summary_row row = cursor.row;
        enum slo_verdict verdict = slo_is_set(slo) ? slo_judge_row(slo, &row) : SLO_UNKNOWN;
        point->requests++;
        point->errors += row.failed && !row.cancelled;
        point->met += verdict == SLO_MET;
        point->missed += verdict == SLO_MISSED;
        point->max_concurrency = (float)fmax(point->max_concurrency, row.concurrency);
    }
    return true;
}

double point_met_ratio(const struct point *point)
{
    return point->met + point->missed ? (double)point->met / (point->met + point->missed) : NAN;
}

static bool is_judged(const struct point *point)
{
    return point->met + point->missed >= MIN_JUDGED_REQUESTS;
}

/* A single miss among a few requests says nothing. */
static bool point_missed_slo(const struct point *point)
{
    return (is_judged(point) || point->missed > 1) &&
           slo_judge_counts(point->met, point->missed) == SLO_MISSED;
}

static bool has_enough(const struct point *point, enum slo_figure figure)
{
    return !isnan(point->times[figure].floor);
}

bool points_can_differ(const struct point *points, size_t count)
{
    size_t enough = 0;
    for (size_t i = 0; i < count; i++)
        enough += has_enough(&points[i], SLO_LATENCY) || has_enough(&points[i], SLO_TTFT);
    return enough > 1;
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

bool capacity_find(struct capacity *capacity, const struct breakdown *breakdown)
{
    size_t count = 0;
    struct group *band = breakdown->options.by == BY_CONCURRENCY ? breakdown->groups : NULL;
    for (; band && band->name_len; band = band->hh.next) {
        assert(count < MAX_BANDS);
        capacity->bands[count] = band;
        if (!point_of_rows(&capacity->points[count++], &band->rows, &breakdown->options.slo))
            return false;
    }
    capacity->count = capacity->highest_met = capacity->first_missed = count;
    for (size_t i = 0; i < count; i++) {
        const struct point *point = &capacity->points[i];
        if (point_missed_slo(point) && capacity->first_missed == count)
            capacity->first_missed = i;
        if (!point_missed_slo(point) && is_judged(point))
            capacity->highest_met = i;
    }
    struct rise *best = &capacity->rise;
    *best = (struct rise){0};
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        struct rise rise = find_knee(capacity->points, count, figure);
        if (rise.found && (!best->found || rise.first < best->first))
            *best = rise;
    }
    return true;
}

bool capacity_turns_up_at(const struct capacity *capacity, const struct group *group)
{
    return capacity->rise.found && capacity->bands[capacity->rise.first] == group;
}

bool capacity_is_highest_met(const struct capacity *capacity, const struct group *group)
{
    return capacity->highest_met < capacity->count &&
           capacity->bands[capacity->highest_met] == group;
}

void group_write_members(struct buf *out, const struct breakdown *breakdown, struct group *group,
                         const struct capacity *capacity)
{
    struct summary summary;
    if (!breakdown_summarise(breakdown, &group->rows, &summary))
        buf_fail(out, ERROR_NO_MEMORY);
    summary_write_members(out, &summary);
    summary_fini(&summary);
    if (breakdown->options.by == BY_CONCURRENCY) {
        emit_bool(emit_key(out, "latency_turns_up"), capacity_turns_up_at(capacity, group));
        emit_bool(emit_key(out, "highest_meeting_slo"), capacity_is_highest_met(capacity, group));
    }
}

/* Among many small periods a few are up by chance. Where only a few are, they must also stand
 * clear of the upper quartile. */
static double least_floor_s(const struct point *points, size_t count, const struct rise *rise,
                            struct sample *medians)
{
    size_t up = 0;
    for (size_t i = 0; i < count; i++)
        up += is_up(&points[i], rise->figure, rise->usual_s);
    return up < 2 + medians->count / 50 ? 1.25 * sample_rank(medians, (medians->count - 1) * 3 / 4)
                                        : 0;
}

/* `medians` is room for a value from each point. A silent period does not end a rise. */
static struct rise find_rise(const struct point *points, size_t count, enum slo_figure figure,
                             bool is_most, struct sample medians)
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
    rise.usual_s = sample_rank(&medians, (medians.count - 1) / 4);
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
    struct sample medians = {calloc(count + 1, sizeof(double)), 0};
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

#include "analysis/summary/trend.h"

#include <stdlib.h>

/* The points of one kind of request, or of all requests. */
struct curve {
    const struct point *points;
    size_t count;
    double *scratch;     /* room for a value from each point */
    bool is_one_of_many; /* each gives chance another try, so a rise must stand further out */
};

static bool has_enough(const struct point *point, enum slo_figure figure)
{
    return !isnan(point->times[figure].floor);
}

/* The last point before `end` that has enough requests for a rise to show, or `end`. */
static size_t last_with_enough(const struct point *points, size_t end)
{
    for (size_t i = end; i-- > 0;) {
        if (has_enough(&points[i], SLO_LATENCY) || has_enough(&points[i], SLO_TTFT))
            return i;
    }
    return end;
}

/* How many times longer the figure could be for the requests' lengths alone. */
static double growth_by_length(const struct point *point, const struct rise *rise)
{
    double growth = 1;
    if (rise->figure != SLO_TPOT)
        growth = fmax(growth, point->input_tokens / rise->usual.input_tokens);
    if (rise->figure == SLO_LATENCY)
        growth = fmax(growth, point->output_tokens / rise->usual.output_tokens);
    return growth;
}

static bool is_up(const struct curve *curve, const struct point *point, const struct rise *rise)
{
    struct median median = point->times[rise->figure], usual = rise->usual.times[rise->figure];
    if (curve->is_one_of_many && median.floor <= usual.ceiling)
        return false;
    return usual.p50 > 0 && median.p50 >= 1.5 * usual.p50 &&
           median.floor >= 1.25 * usual.p50 * growth_by_length(point, rise);
}

static struct rise find_knee(const struct curve *curve, enum slo_figure figure)
{
    struct rise rise = {.figure = figure};
    for (size_t i = 0; i < curve->count; i++) {
        const struct point *point = &curve->points[i];
        if (!has_enough(point, figure))
            continue;
        if (!rise.usual.requests)
            rise.usual = *point;
        if (!rise.found)
            rise.shown = *point;
        rise.first = rise.shown.index;
        rise.last = point->index;
        rise.found = is_up(curve, point, &rise);
    }
    return rise;
}

/* Of the points that have enough requests. */
struct levels {
    size_t count;
    const struct point *lower_quartile, *fastest;
    double upper_quartile_s;
};

static struct levels find_levels(const struct curve *curve, enum slo_figure figure)
{
    const struct point *end = curve->points + curve->count;
    struct levels levels = {0};
    for (const struct point *point = curve->points; point < end; point++) {
        if (!has_enough(point, figure))
            continue;
        curve->scratch[levels.count++] = point->times[figure].p50;
        if (!levels.fastest || point->times[figure].ceiling < levels.fastest->times[figure].ceiling)
            levels.fastest = point;
    }
    if (!levels.count)
        return levels;
    size_t last = levels.count - 1;
    double lower_s = selection_rank_of(curve->scratch, levels.count, last / 4);
    levels.upper_quartile_s = selection_rank_of(curve->scratch, levels.count, last * 3 / 4);
    for (const struct point *point = curve->points; point < end; point++) {
        if (has_enough(point, figure) && point->times[figure].p50 == lower_s)
            levels.lower_quartile = point;
    }
    return levels;
}

/* Among many small periods a few are up by chance. Where only a few are, they must also stand
 * clear of the upper quartile. */
static double least_floor_s(const struct curve *curve, const struct rise *rise,
                            const struct levels *levels)
{
    size_t up = 0;
    for (size_t i = 0; i < curve->count; i++)
        up += is_up(curve, &curve->points[i], rise);
    return up < 2 + levels->count / 50 ? 1.25 * levels->upper_quartile_s : 0;
}

/* Whether more points are clearly faster than the usual level than chance would make so. */
static bool is_mostly_slow(const struct curve *curve, enum slo_figure figure,
                           const struct levels *levels)
{
    double usual_s = levels->lower_quartile->times[figure].p50;
    size_t faster = 0;
    for (size_t i = 0; i < curve->count; i++)
        faster += 1.5 * curve->points[i].times[figure].ceiling <= usual_s;
    return faster > curve->is_one_of_many + levels->count / 500;
}

/* The index of the furthest point in one direction that stays up. A silent one does not end it. */
static size_t find_edge(const struct curve *curve, const struct rise *rise, size_t highest,
                        int step)
{
    size_t edge = highest;
    for (size_t i = highest; i < curve->count; i += (size_t)step) {
        double median_s = curve->points[i].times[rise->figure].p50;
        if (median_s >= 1.5 * rise->usual.times[rise->figure].p50)
            edge = i;
        else if (!isnan(median_s))
            break;
    }
    return curve->points[edge].index;
}

static struct rise find_peak(const struct curve *curve, enum slo_figure figure, bool is_most)
{
    struct rise rise = {.figure = figure, .is_most = is_most};
    struct levels levels = find_levels(curve, figure);
    if (!levels.lower_quartile)
        return rise;
    if (is_most && !is_mostly_slow(curve, figure, &levels))
        return rise;
    rise.usual = is_most ? *levels.fastest : *levels.lower_quartile;
    double floor_s = least_floor_s(curve, &rise, &levels);
    size_t highest = 0;
    for (size_t i = 0; i < curve->count; i++) {
        const struct point *point = &curve->points[i];
        if (is_up(curve, point, &rise) && point->times[figure].floor >= floor_s &&
            point->times[figure].p50 > rise.shown.times[figure].p50) {
            rise.found = true;
            rise.shown = *point;
            highest = i;
        }
    }
    if (rise.found) {
        rise.first = find_edge(curve, &rise, highest, -1);
        rise.last = find_edge(curve, &rise, highest, 1);
    }
    return rise;
}

static double steepness(const struct rise *rise)
{
    return rise->shown.times[rise->figure].p50 / rise->usual.times[rise->figure].p50;
}

/* Returns whether `rise` has become the best. */
static bool keep_best(struct rise *best, struct rise rise, enum trend_search search)
{
    bool is_better =
        search == TREND_KNEE ? rise.first < best->first : steepness(&rise) > steepness(best);
    if (!rise.found || (best->found && !is_better))
        return false;
    *best = rise;
    return true;
}

static struct rise find_rise(const struct curve *curve, enum trend_search search)
{
    struct rise best = {0};
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        keep_best(&best,
                  search == TREND_KNEE ? find_knee(curve, figure) : find_peak(curve, figure, false),
                  search);
    if (best.found || search == TREND_KNEE)
        return best;
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        keep_best(&best, find_peak(curve, figure, true), search);
    return best;
}

static void judge_kind(struct trend *trend, size_t kind, const struct curve *curve,
                       enum trend_search search)
{
    size_t last = last_with_enough(curve->points, curve->count);
    if (last == curve->count || last_with_enough(curve->points, last) == last)
        return;
    trend->judged_kinds++;
    if (curve->points[last].index > trend->last_judged)
        trend->last_judged = curve->points[last].index;
    struct rise rise = find_rise(curve, search);
    trend->rising_kinds += rise.found;
    if (keep_best(&trend->rise, rise, search))
        trend->kind = kind;
}

bool trend_find(struct trend *trend, struct points *points, enum trend_search search)
{
    size_t kind_count = points->breakdown->kinds.count;
    struct point *of_kind = calloc(points->count + 1, sizeof(*of_kind));
    double *scratch = calloc(points->count + 1, sizeof(*scratch));
    bool ok = of_kind && scratch;
    *trend = (struct trend){0};
    if (ok)
        trend->of_all =
            find_rise(&(struct curve){points->all, points->count, scratch, false}, search);
    for (size_t kind = 1; ok && kind <= kind_count; kind++) {
        struct curve curve = {of_kind, 0, scratch, kind_count > 1};
        ok = points_read_kind(points, kind, of_kind, &curve.count);
        if (ok)
            judge_kind(trend, kind, &curve, search);
    }
    free(scratch);
    free(of_kind);
    return ok;
}

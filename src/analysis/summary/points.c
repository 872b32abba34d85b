#include "analysis/summary/points.h"

#include <stdlib.h>

enum {
    MIN_BOUNDED_REQUESTS = 10 /* with fewer, a median has no bounds */
};

/* Of the values that are known. */
struct mean {
    double sum;
    size_t count;
};

/* One kind's requests in the point that is being added. */
struct tally {
    uint32_t requests, met, missed;
    struct mean times[SLO_FIGURE_COUNT], log_input, log_output;
    struct rows rows; /* only if there are several kinds */
};

struct kind_points {
    struct spill_list points; /* each item is a struct point */
    struct tally tally;
    size_t next_tallied; /* links the kinds that the point has, and ends in NO_KIND */
};

double point_met_ratio(const struct point *point)
{
    return point->met + point->missed ? (double)point->met / (point->met + point->missed) : NAN;
}

bool point_missed_slo(const struct point *point)
{
    return (point->met + point->missed >= MIN_JUDGED_REQUESTS || point->missed > 1) &&
           slo_judge_counts(point->met, point->missed) == SLO_MISSED;
}

bool points_init(struct points *points, const struct breakdown *breakdown, size_t max_count)
{
    *points = (struct points){
        .breakdown = breakdown,
        .all = calloc(max_count + 1, sizeof(struct point)),
        .of_kinds = calloc(breakdown->kinds.count + 1, sizeof(struct kind_points)),
    };
    return points->all && points->of_kinds;
}

void points_fini(struct points *points)
{
    for (size_t kind = 1; points->of_kinds && kind <= points->breakdown->kinds.count; kind++) {
        spill_list_fini(&points->of_kinds[kind].points);
        rows_fini(&points->of_kinds[kind].tally.rows);
    }
    free(points->of_kinds);
    free(points->all);
}

static void mean_add(struct mean *mean, double value)
{
    if (!isnan(value)) {
        mean->sum += value;
        mean->count++;
    }
}

static double mean_of(struct mean mean)
{
    return mean.count ? mean.sum / (double)mean.count : NAN;
}

static void take_medians(struct point *point, const struct summary *summary)
{
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        const struct stats *stats = &summary->stats[slo_measures[figure]];
        point->times[figure] = (struct median){
            (float)stats->of[STAT_P50], (float)stats->median_floor, (float)stats->median_ceiling};
    }
}

static void tally_add(struct tally *tally, const struct summary_row *row, const struct slo *slo)
{
    enum slo_verdict verdict = slo_is_set(slo) ? slo_judge_row(slo, row) : SLO_UNKNOWN;
    tally->requests++;
    tally->met += verdict == SLO_MET;
    tally->missed += verdict == SLO_MISSED;
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        mean_add(&tally->times[figure], row->values[slo_measures[figure]]);
    mean_add(&tally->log_input, log(row->input_tokens + 1));
    mean_add(&tally->log_output, log(row->values[MEASURE_OUTPUT_TOKENS] + 1));
}

/* `*first` becomes the first of the kinds that the rows have. */
static bool tally_kinds(struct points *points, struct rows *rows, size_t *first)
{
    const struct breakdown *breakdown = points->breakdown;
    struct row_cursor cursor = {.left = row_set_of(rows)};
    bool ok = true;
    while (ok && row_cursor_next(&cursor)) {
        if (cursor.row.kind == NO_KIND)
            continue;
        struct kind_points *kind = &points->of_kinds[cursor.row.kind];
        if (!kind->tally.requests) {
            kind->next_tallied = *first;
            *first = cursor.row.kind;
        }
        tally_add(&kind->tally, &cursor.row, &breakdown->options.slo);
        if (breakdown->kinds.count > 1)
            ok = rows_add(&kind->tally.rows, breakdown->spill, &cursor.row);
    }
    return row_cursor_end(&cursor) && ok;
}

/* A summary for each of a million kinds and periods with a request or two would take seconds. */
static bool find_medians(struct point *point, struct tally *tally, const struct summary *of_all)
{
    if (tally->requests == of_all->requests - of_all->errors) {
        take_medians(point, of_all);
        return true;
    }
    if (tally->requests < MIN_BOUNDED_REQUESTS) {
        for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
            point->times[figure] = (struct median){(float)mean_of(tally->times[figure]), NAN, NAN};
        return true;
    }
    struct summary summary;
    bool ok = summary_of_rows(&summary, row_set_of(&tally->rows), &(struct slo){0});
    take_medians(point, &summary);
    summary_fini(&summary);
    return ok;
}

static bool add_kind_point(struct points *points, struct kind_points *kind,
                           const struct summary *of_all)
{
    struct tally *tally = &kind->tally;
    struct point point = {.max_concurrency = NAN,
                          .input_tokens = (float)exp(mean_of(tally->log_input)),
                          .output_tokens = (float)exp(mean_of(tally->log_output)),
                          .index = (uint32_t)points->count,
                          .requests = tally->requests,
                          .met = tally->met,
                          .missed = tally->missed};
    if (!find_medians(&point, tally, of_all))
        return false;
    rows_fini(&tally->rows);
    *tally = (struct tally){0};
    return spill_list_add(&kind->points, points->breakdown->spill,
                          (struct text){(const char *)&point, sizeof(point)});
}

bool points_add(struct points *points, struct rows *rows, const struct summary *summary)
{
    size_t kind = NO_KIND;
    if (!tally_kinds(points, rows, &kind))
        return false;
    for (; kind != NO_KIND; kind = points->of_kinds[kind].next_tallied) {
        if (!add_kind_point(points, &points->of_kinds[kind], summary))
            return false;
    }
    struct point *point = &points->all[points->count];
    *point = (struct point){.max_concurrency = (float)summary->max_concurrency,
                            .input_tokens = NAN,
                            .output_tokens = NAN,
                            .index = (uint32_t)points->count++,
                            .requests = (uint32_t)summary->requests,
                            .errors = (uint32_t)(summary->errors - summary->cancelled),
                            .met = (uint32_t)summary->verdicts[SLO_MET],
                            .missed = (uint32_t)summary->verdicts[SLO_MISSED]};
    take_medians(point, summary);
    return true;
}

bool points_read_kind(struct points *points, size_t kind, struct point *found, size_t *count)
{
    struct spill_cursor cursor = {0};
    struct text item;
    *count = 0;
    spill_cursor_begin(&cursor, &points->of_kinds[kind].points);
    while (spill_cursor_next(&cursor, &item))
        unpack_bytes(&(struct unpacker){item, false}, &found[(*count)++], sizeof(*found));
    return spill_cursor_end(&cursor);
}

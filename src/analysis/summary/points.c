#include "analysis/summary/points.h"

#include <stdlib.h>

enum {
    MIN_BOUNDED_REQUESTS = 10, /* with fewer, a median has no bounds */
    BATCH_REQUESTS = 64,
};

/* Of the lengths that are known. A logarithm for each would take as long as reading its row. */
struct geometric_mean {
    double log_sum, product; /* of the earlier lengths, and of the latest; 0 for none */
    size_t count;
};

/* One kind's requests in the point that is being added. */
struct tally {
    uint32_t requests, met, missed;
    struct geometric_mean input, output;
    /* The times of each request: the latest here, and each full batch as an item of the list. */
    float batch[BATCH_REQUESTS][SLO_FIGURE_COUNT];
    struct spill_list batches;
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
        spill_list_fini(&points->of_kinds[kind].tally.batches);
    }
    free(points->of_kinds);
    free(points->all);
}

static void geometric_mean_add(struct geometric_mean *mean, double tokens)
{
    if (isnan(tokens))
        return;
    if (mean->product > 1e200) {
        mean->log_sum += log(mean->product);
        mean->product = 1;
    }
    mean->product = mean->count++ ? mean->product * (tokens + 1) : tokens + 1;
}

static float geometric_mean_of(struct geometric_mean mean)
{
    return mean.count ? (float)exp((mean.log_sum + log(mean.product)) / (double)mean.count) : NAN;
}

static struct median median_of(const struct stats *stats)
{
    return (struct median){(float)stats->of[STAT_P50], (float)stats->median_floor,
                           (float)stats->median_ceiling};
}

static void take_medians(struct point *point, const struct summary *summary)
{
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        point->times[figure] = median_of(&summary->stats[slo_measures[figure]]);
}

static bool tally_add(struct tally *tally, const struct summary_row *row,
                      const struct breakdown *breakdown)
{
    const struct slo *slo = &breakdown->options.slo;
    enum slo_verdict verdict = slo_is_set(slo) ? slo_judge_row(slo, row) : SLO_UNKNOWN;
    float *times = tally->batch[tally->requests++ % BATCH_REQUESTS];
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        times[figure] = (float)row->values[slo_measures[figure]];
    tally->met += verdict == SLO_MET;
    tally->missed += verdict == SLO_MISSED;
    geometric_mean_add(&tally->input, row->input_tokens);
    geometric_mean_add(&tally->output, row->values[MEASURE_OUTPUT_TOKENS]);
    if (tally->requests % BATCH_REQUESTS)
        return true;
    return spill_list_add(&tally->batches, breakdown->spill,
                          (struct text){(const char *)tally->batch, sizeof(tally->batch)});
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
        ok = tally_add(&kind->tally, &cursor.row, breakdown);
    }
    return row_cursor_end(&cursor) && ok;
}

/* Copies a figure's known times out of the first `count` of a batch. Returns how many. */
static size_t known_times(double times[BATCH_REQUESTS], float (*batch)[SLO_FIGURE_COUNT],
                          size_t count, enum slo_figure figure)
{
    size_t known = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isnan(batch[i][figure]))
            times[known++] = batch[i][figure];
    }
    return known;
}

static bool read_times(struct stats_builder *builder, struct tally *tally, enum slo_figure figure)
{
    double times[BATCH_REQUESTS];
    float batch[BATCH_REQUESTS][SLO_FIGURE_COUNT];
    struct spill_cursor cursor = {0};
    struct unpacker item = {0};
    spill_cursor_begin(&cursor, &tally->batches);
    while (spill_cursor_next(&cursor, &item.rest)) {
        unpack_bytes(&item, batch, sizeof(batch));
        stats_builder_add(builder, times, known_times(times, batch, BATCH_REQUESTS, figure));
    }
    size_t latest = tally->requests % BATCH_REQUESTS;
    stats_builder_add(builder, times, known_times(times, tally->batch, latest, figure));
    return spill_cursor_end(&cursor);
}

static bool find_median(struct median *median, struct tally *tally, enum slo_figure figure)
{
    if (tally->requests < MIN_BOUNDED_REQUESTS) {
        double times[BATCH_REQUESTS];
        size_t count = known_times(times, tally->batch, tally->requests, figure);
        double middle = count ? selection_rank_of(times, count, count / 2) : NAN;
        *median = (struct median){(float)middle, NAN, NAN};
        return true;
    }
    struct stats_builder builder;
    struct stats stats;
    enum selection_state state = SELECTION_NEEDS_PASS;
    bool ok = stats_builder_init(&builder, tally->requests);
    while (ok && state == SELECTION_NEEDS_PASS) {
        ok = read_times(&builder, tally, figure);
        if (ok)
            state = stats_builder_end_pass(&builder, &stats);
    }
    stats_builder_fini(&builder);
    if (state == SELECTION_DONE)
        *median = median_of(&stats);
    return state == SELECTION_DONE;
}

static bool find_medians(struct point *point, struct tally *tally, const struct summary *of_all)
{
    if (tally->requests == of_all->requests - of_all->errors) {
        take_medians(point, of_all);
        return true;
    }
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        if (!find_median(&point->times[figure], tally, figure))
            return false;
    }
    return true;
}

static bool add_kind_point(struct points *points, struct kind_points *kind,
                           const struct summary *of_all)
{
    struct tally *tally = &kind->tally;
    struct point point = {.max_concurrency = NAN,
                          .input_tokens = geometric_mean_of(tally->input),
                          .output_tokens = geometric_mean_of(tally->output),
                          .index = (uint32_t)points->count,
                          .requests = tally->requests,
                          .met = tally->met,
                          .missed = tally->missed};
    if (!find_medians(&point, tally, of_all))
        return false;
    spill_list_fini(&tally->batches);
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

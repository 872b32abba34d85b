#include "analysis/summary/summary_builder.h"

#include <stdlib.h>

enum {
    BATCH_VALUES = 128
};

/* Of the values that are known. */
struct known_total {
    double sum;
    int64_t count;
};

struct summary_totals {
    struct known_total input, cached, output, concurrency, duration;
    struct known_total ratio_input, ratio_cached;
};

static void total_add(struct known_total *total, double value)
{
    if (!isnan(value)) {
        total->sum += value;
        total->count++;
    }
}

static double sum_of(struct known_total total)
{
    return total.count ? total.sum : NAN;
}

static double mean_of(struct known_total total)
{
    return total.count ? total.sum / (double)total.count : NAN;
}

/* As fmin and fmax, which are calls that cost as much as the rest of a row's totals. */
static double lesser(double so_far, double value)
{
    return value < so_far || isnan(so_far) ? value : so_far;
}

static double greater(double so_far, double value)
{
    return value > so_far || isnan(so_far) ? value : so_far;
}

static void add_times(struct summary *summary, struct summary_totals *totals,
                      const struct summary_row *row)
{
    summary->untimed += !row->failed && isnan(row->arrival_s);
    summary->first_arrival_s = lesser(summary->first_arrival_s, row->arrival_s);
    summary->last_arrival_s = greater(summary->last_arrival_s, row->arrival_s);
    summary->last_end_s = greater(summary->last_end_s, row->arrival_s + row->duration_s);
    summary->max_concurrency = greater(summary->max_concurrency, row->concurrency);
    total_add(&totals->concurrency, row->concurrency);
    total_add(&totals->duration, row->duration_s);
}

static void add_tokens(struct summary *summary, struct summary_totals *totals,
                       const struct summary_row *row)
{
    double cached = row->values[MEASURE_CACHED_TOKENS];
    summary->cache_hits += cached > 0;
    total_add(&totals->input, row->input_tokens);
    total_add(&totals->cached, cached);
    total_add(&totals->output, row->values[MEASURE_OUTPUT_TOKENS]);
    if (!isnan(row->input_tokens) && !isnan(cached)) {
        total_add(&totals->ratio_input, row->input_tokens);
        total_add(&totals->ratio_cached, cached);
    }
}

static void count_over_bounds(struct summary *summary, const struct summary_row *row)
{
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        summary->over_bound[figure] += slo_figure_is_over(&summary->slo, row, figure);
}

static void take_totals(struct summary *summary, const struct summary_totals *totals)
{
    summary->input_tokens = sum_of(totals->input);
    summary->cached_tokens = sum_of(totals->cached);
    summary->output_tokens = sum_of(totals->output);
    summary->busy_s = sum_of(totals->duration);
    summary->mean_input_tokens = mean_of(totals->input);
    summary->mean_concurrency = mean_of(totals->concurrency);
    double input = totals->ratio_input.sum;
    summary->hit_ratio = input > 0 ? totals->ratio_cached.sum / input : NAN;
}

/* One measure's values on their way to its statistics, which take them fastest in batches. */
struct measure_sample {
    struct stats_builder builder;
    bool is_done;
    size_t batch_count;
    double batch[BATCH_VALUES];
};

static void pass_on_batch(struct measure_sample *sample)
{
    if (!sample->is_done)
        stats_builder_add(&sample->builder, sample->batch, sample->batch_count);
    sample->batch_count = 0;
}

struct summary_builder {
    struct summary summary;
    struct summary_totals totals;
    bool has_slo;
    struct measure_sample samples[SUMMARISED_COUNT];
};

static void add_measures(struct summary_builder *builder, const struct summary_row *row)
{
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        struct measure_sample *sample = &builder->samples[measure];
        if (isnan(row->values[measure]))
            continue;
        sample->batch[sample->batch_count++] = row->values[measure];
        if (sample->batch_count == BATCH_VALUES)
            pass_on_batch(sample);
    }
}

struct summary_builder *summary_builder_new(const struct slo *slo, size_t max_rows)
{
    struct summary_builder *builder = malloc(sizeof(*builder));
    if (!builder)
        return NULL;
    builder->summary = (struct summary){.first_arrival_s = NAN,
                                        .last_arrival_s = NAN,
                                        .last_end_s = NAN,
                                        .max_concurrency = NAN,
                                        .slo = *slo};
    builder->totals = (struct summary_totals){0};
    builder->has_slo = slo_is_set(slo);
    bool ok = true;
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        builder->samples[measure].is_done = false;
        builder->samples[measure].batch_count = 0;
        ok &= stats_builder_init(&builder->samples[measure].builder, max_rows);
    }
    if (ok)
        return builder;
    summary_builder_free(builder);
    return NULL;
}

void summary_builder_free(struct summary_builder *builder)
{
    if (!builder)
        return;
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        stats_builder_fini(&builder->samples[measure].builder);
    summary_fini(&builder->summary);
    free(builder);
}

bool summary_builder_add(struct summary_builder *builder, const struct summary_row *row)
{
    struct summary *summary = &builder->summary;
    summary->requests++;
    summary->errors += row->failed;
    summary->cancelled += row->cancelled;
    add_times(summary, &builder->totals, row);
    if (builder->has_slo)
        summary->verdicts[slo_judge_row(&summary->slo, row)]++;
    if (row->failed)
        return true;
    if (builder->has_slo)
        count_over_bounds(summary, row);
    add_tokens(summary, &builder->totals, row);
    add_measures(builder, row);
    return miss_summary_add(&summary->misses, &row->miss);
}

static bool read_measures_again(struct summary_builder *builder, struct row_set rows)
{
    struct row_cursor cursor = {.left = rows};
    while (row_cursor_next(&cursor)) {
        if (!cursor.row.failed)
            add_measures(builder, &cursor.row);
    }
    return row_cursor_end(&cursor);
}

static enum selection_state end_pass(struct summary *summary,
                                     struct measure_sample samples[SUMMARISED_COUNT])
{
    enum selection_state all = SELECTION_DONE;
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        struct measure_sample *sample = &samples[measure];
        pass_on_batch(sample);
        if (sample->is_done)
            continue;
        enum selection_state state =
            stats_builder_end_pass(&sample->builder, &summary->stats[measure]);
        if (state == SELECTION_NO_MEMORY)
            return state;
        sample->is_done = state == SELECTION_DONE;
        if (!sample->is_done)
            all = state;
    }
    return all;
}

bool summary_builder_finish(struct summary_builder *builder, struct row_set rows,
                            struct summary *summary)
{
    *summary = builder->summary;
    builder->summary = (struct summary){0};
    take_totals(summary, &builder->totals);
    enum selection_state state;
    while ((state = end_pass(summary, builder->samples)) == SELECTION_NEEDS_PASS) {
        if (!read_measures_again(builder, rows))
            return false;
    }
    return state == SELECTION_DONE;
}

bool summary_of_rows(struct summary *summary, struct row_set rows, const struct slo *slo)
{
    struct summary_builder *builder = summary_builder_new(slo, row_set_count(rows));
    struct row_cursor cursor = {.left = rows};
    bool ok = builder != NULL;
    *summary = (struct summary){0};
    while (ok && row_cursor_next(&cursor))
        ok = summary_builder_add(builder, &cursor.row);
    ok &= row_cursor_end(&cursor);
    if (ok)
        ok = summary_builder_finish(builder, rows, summary);
    summary_builder_free(builder);
    return ok;
}

#include "analysis/summary/summary.h"

#include "base/emit.h"

enum {
    BATCH_VALUES = 128
};

/* Of the values that are known. */
struct total {
    double sum;
    int64_t count;
};

struct totals {
    struct total input, cached, output, concurrency, duration;
    struct total ratio_input, ratio_cached;
};

static void total_add(struct total *total, double value)
{
    if (!isnan(value)) {
        total->sum += value;
        total->count++;
    }
}

static double sum_of(struct total total)
{
    return total.count ? total.sum : NAN;
}

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : NAN;
}

static void add_times(struct summary *summary, struct totals *totals, const struct summary_row *row)
{
    summary->untimed += !row->failed && isnan(row->arrival_s);
    summary->first_arrival_s = fmin(summary->first_arrival_s, row->arrival_s);
    summary->last_arrival_s = fmax(summary->last_arrival_s, row->arrival_s);
    summary->last_end_s = fmax(summary->last_end_s, row->arrival_s + row->duration_s);
    summary->max_concurrency = fmax(summary->max_concurrency, row->concurrency);
    total_add(&totals->concurrency, row->concurrency);
    total_add(&totals->duration, row->duration_s);
}

static void add_tokens(struct summary *summary, struct totals *totals,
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

static void add_verdict(struct summary *summary, const struct summary_row *row)
{
    summary->verdicts[slo_judge_row(&summary->slo, row)]++;
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        summary->over_bound[figure] += slo_figure_is_over(&summary->slo, row, figure);
}

static bool add_row(struct summary *summary, struct totals *totals, const struct summary_row *row)
{
    summary->requests++;
    summary->errors += row->failed;
    summary->cancelled += row->cancelled;
    add_times(summary, totals, row);
    add_tokens(summary, totals, row);
    if (slo_is_set(&summary->slo))
        add_verdict(summary, row);
    return row->failed || miss_summary_add(&summary->misses, &row->miss);
}

static void take_totals(struct summary *summary, const struct totals *totals)
{
    summary->input_tokens = sum_of(totals->input);
    summary->cached_tokens = sum_of(totals->cached);
    summary->output_tokens = sum_of(totals->output);
    summary->busy_s = sum_of(totals->duration);
    summary->mean_input_tokens = ratio(totals->input.sum, (double)totals->input.count);
    summary->mean_concurrency = ratio(totals->concurrency.sum, (double)totals->concurrency.count);
    summary->hit_ratio = ratio(totals->ratio_cached.sum, totals->ratio_input.sum);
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

/* Reads the rows once. `totals` is NULL in all but the first pass. */
static bool read_rows(struct summary *summary, struct row_set rows, struct totals *totals,
                      struct measure_sample samples[SUMMARISED_COUNT])
{
    struct row_cursor cursor = {.left = rows};
    bool ok = true;
    while (ok && row_cursor_next(&cursor)) {
        if (totals)
            ok = add_row(summary, totals, &cursor.row);
        for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
            struct measure_sample *sample = &samples[measure];
            sample->batch[sample->batch_count] = cursor.row.values[measure];
            sample->batch_count += isnan(cursor.row.values[measure]) ? 0 : 1;
            if (sample->batch_count == BATCH_VALUES)
                pass_on_batch(sample);
        }
    }
    return row_cursor_end(&cursor) && ok;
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

static bool make_passes(struct summary *summary, struct row_set rows,
                        struct measure_sample samples[SUMMARISED_COUNT])
{
    struct totals totals = {0};
    if (!read_rows(summary, rows, &totals, samples))
        return false;
    take_totals(summary, &totals);
    enum selection_state state;
    while ((state = end_pass(summary, samples)) == SELECTION_NEEDS_PASS) {
        if (!read_rows(summary, rows, NULL, samples))
            return false;
    }
    return state == SELECTION_DONE;
}

bool summary_init(struct summary *summary, struct row_set rows, const struct slo *slo)
{
    *summary = (struct summary){.first_arrival_s = NAN,
                                .last_arrival_s = NAN,
                                .last_end_s = NAN,
                                .max_concurrency = NAN,
                                .slo = *slo};
    struct measure_sample samples[SUMMARISED_COUNT];
    size_t count = row_set_count(rows);
    bool ok = true;
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        samples[measure].is_done = false;
        samples[measure].batch_count = 0;
        ok &= stats_builder_init(&samples[measure].builder, count);
    }
    if (ok)
        ok = make_passes(summary, rows, samples);
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        stats_builder_fini(&samples[measure].builder);
    return ok;
}

void summary_fini(struct summary *summary)
{
    miss_summary_fini(&summary->misses);
    summary->misses = (struct miss_summary){0};
}

struct rates summary_rates(const struct summary *summary, double seconds)
{
    int64_t successes = summary->requests - summary->errors;
    if (summary->untimed)
        return (struct rates){NAN, NAN, NAN};
    bool is_judged = !successes || summary->verdicts[SLO_UNKNOWN] < successes;
    return (struct rates){
        ratio((double)successes, seconds),
        ratio(successes ? summary->output_tokens : 0, seconds),
        slo_is_set(&summary->slo) && is_judged ? ratio((double)summary->verdicts[SLO_MET], seconds)
                                               : NAN,
    };
}

double summary_mean_in_flight(const struct summary *summary)
{
    return summary->untimed ? NAN : ratio(summary->busy_s, summary_duration_s(summary));
}

double summary_met_ratio(const struct summary *summary)
{
    const int64_t *verdicts = summary->verdicts;
    return ratio((double)verdicts[SLO_MET], (double)(verdicts[SLO_MET] + verdicts[SLO_MISSED]));
}

static void write_stats(struct buf *out, const struct stats *stats)
{
    buf_puts(out, stats->count ? "{" : "null");
    if (stats->count) {
        emit_count(emit_key(out, "count"), (int64_t)stats->count);
        for (enum statistic statistic = 0; statistic < STAT_COUNT; statistic++)
            emit_double(emit_key(out, statistic_names[statistic]), stats->of[statistic]);
        buf_putc(out, '}');
    }
}

static void write_slo(struct buf *out, const struct summary *summary, double goodput_per_s)
{
    buf_putc(out, '{');
    for (enum slo_verdict verdict = 0; verdict < SLO_VERDICT_COUNT; verdict++)
        emit_count(emit_key(out, slo_verdict_names[verdict]), summary->verdicts[verdict]);
    emit_double(emit_key(out, "met_ratio"), summary_met_ratio(summary));
    emit_double(emit_key(out, "goodput_per_s"), goodput_per_s);
    buf_putc(out, '}');
}

void summary_write_members(struct buf *out, const struct summary *summary)
{
    struct rates rates = summary_rates(summary, summary_duration_s(summary));
    emit_count(emit_key(out, "request_count"), summary->requests);
    emit_count(emit_key(out, "success_count"), summary->requests - summary->errors);
    emit_count(emit_key(out, "error_count"), summary->errors);
    emit_count(emit_key(out, "cancelled_count"), summary->cancelled);
    emit_double(emit_key(out, "duration_s"), summary_duration_s(summary));
    emit_double(emit_key(out, "requests_per_s"), rates.requests_per_s);
    emit_double(emit_key(out, "output_tokens_per_s"), rates.output_tokens_per_s);
    emit_double(emit_key(out, "mean_in_flight"), summary_mean_in_flight(summary));
    emit_double(emit_key(out, "mean_concurrency"), summary->mean_concurrency);
    emit_double(emit_key(out, "max_concurrency"), summary->max_concurrency);
    if (slo_is_set(&summary->slo)) {
        write_slo(emit_key(out, "slo"), summary, rates.goodput_per_s);
        slo_write_bounds(emit_key(out, "slo_bounds"), &summary->slo);
        enum slo_verdict verdict =
            slo_judge_counts(summary->verdicts[SLO_MET], summary->verdicts[SLO_MISSED]);
        emit_string(emit_key(out, "slo_verdict"), text_of(slo_verdict_names[verdict]));
    }
    emit_double(emit_key(out, "total_input_tokens"), summary->input_tokens);
    emit_double(emit_key(out, "total_output_tokens"), summary->output_tokens);
    emit_double(emit_key(out, "total_cached_tokens"), summary->cached_tokens);
    emit_count(emit_key(out, "cache_hit_request_count"), summary->cache_hits);
    emit_double(emit_key(out, "prefix_cache_hit_ratio"), summary->hit_ratio);
    miss_summary_write_members(out, &summary->misses);
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        write_stats(emit_key(out, measures[measure].summary_key), &summary->stats[measure]);
}

#include "analysis/summary/series.h"

#include <stdlib.h>

#include "base/emit.h"

/* Something that a request gives at a steady rate for a time: load, or tokens. */
struct contribution {
    double start_s, seconds, amount;
};

/* The contributions to one period. Those that span all of it are kept as changes of a rate, so that
 * a request takes constant time however many periods it lasts. */
struct period_share {
    double amount;
    double rate_change; /* since the period before */
};

/* The period that holds `unix_s`, from `least` on; the series' count if it is past the end. */
static size_t index_of(const struct period_series *series, size_t least, double unix_s)
{
    const struct breakdown *breakdown = series->breakdown;
    if (least == series->count || unix_s < series->periods[least + 1].start_s)
        return least;
    if (unix_s >= series->periods[series->count].start_s)
        return series->count;
    size_t index =
        (size_t)(period_number(&breakdown->options.periods, unix_s) - breakdown->first_period);
    if (index <= least)
        return least + 1;
    return index > series->count ? series->count : index;
}

/* `own` is the period of the request's arrival. */
static void spread(const struct period_series *series, size_t own, struct contribution given,
                   struct period_share *shares)
{
    const struct period *periods = series->periods;
    double end_s = given.start_s + given.seconds, range_end_s = series->breakdown->end_s;
    double seen_end_s = end_s < range_end_s ? end_s : range_end_s;
    if (given.start_s > range_end_s)
        return;
    size_t first = index_of(series, own, given.start_s);
    size_t last = index_of(series, first, seen_end_s);
    double rate = given.amount / given.seconds;
    if (first == last) {
        shares[first].amount +=
            seen_end_s < end_s ? rate * (seen_end_s - given.start_s) : given.amount;
        return;
    }
    shares[first].amount += rate * (periods[first + 1].start_s - given.start_s);
    shares[first + 1].rate_change += rate;
    shares[last].rate_change -= rate;
    shares[last].amount += rate * (seen_end_s - periods[last].start_s);
}

/* A request is load throughout, and makes its tokens from the first to its end. */
static void spread_row(struct period_series *series, size_t own, const struct summary_row *row)
{
    double seconds = row->duration_s > 0 ? row->duration_s : 0;
    double load = isnan(row->duration_s) ? NAN : seconds;
    spread(series, own, (struct contribution){row->arrival_s, seconds, load}, series->load.of);

    double tokens = row->values[MEASURE_OUTPUT_TOKENS], ttft_s = row->values[MEASURE_TTFT];
    if (isnan(tokens))
        return;
    double wait_s = ttft_s > 0 ? ttft_s : 0;
    if (wait_s > seconds)
        wait_s = seconds;
    spread(series, own, (struct contribution){row->arrival_s + wait_s, seconds - wait_s, tokens},
           series->tokens.of);
}

/* For each period in turn. */
static double mean_rate(struct period_shares *shares, size_t index, double seconds)
{
    shares->rate += shares->of[index].rate_change;
    if (shares->rate < 1e-6) /* what rounding leaves when all have ended */
        shares->rate = 0;
    return shares->rate + shares->of[index].amount / seconds;
}

/* A request contributes only to its own period and later ones, so this period's are now all in. */
static void measure_rates(struct period_series *series, size_t index)
{
    struct period *period = &series->periods[index];
    period->mean_in_flight = mean_rate(&series->load, index, period->seconds);
    period->generated_tokens_per_s =
        series->has_output_tokens ? mean_rate(&series->tokens, index, period->seconds) : NAN;
}

bool period_series_summarise_next(struct period_series *series, struct summary *summary)
{
    size_t index = series->summarised_count++;
    struct row_set rows = row_set_of(series->periods[index].rows);
    struct summary_builder *builder =
        summary_builder_new(&series->breakdown->options.slo, row_set_count(rows));
    struct row_cursor cursor = {.left = rows};
    bool ok = builder != NULL;
    *summary = (struct summary){0};
    while (ok && row_cursor_next(&cursor)) {
        spread_row(series, index, &cursor.row);
        ok = summary_builder_add(builder, &cursor.row);
    }
    ok &= row_cursor_end(&cursor);
    if (ok)
        ok = summary_builder_finish(builder, rows, summary);
    summary_builder_free(builder);
    measure_rates(series, index);
    return ok;
}

static bool divide_group(struct period_rows *rows, const struct breakdown *breakdown,
                         struct group *group)
{
    struct row_cursor cursor = {.left = row_set_of(&group->rows)};
    bool ok = true;
    while (ok && row_cursor_next(&cursor)) {
        if (!period_can_hold(cursor.row.arrival_s))
            continue;
        int64_t number = period_number(&breakdown->options.periods, cursor.row.arrival_s);
        ok = period_rows_add(rows, breakdown->spill, number, &cursor.row);
    }
    return row_cursor_end(&cursor) && ok;
}

bool period_series_init(struct period_series *series, const struct breakdown *breakdown,
                        struct group *group)
{
    size_t count = breakdown_period_count(breakdown);
    *series = (struct period_series){.breakdown = breakdown, .own_rows.count = count};
    if (!count)
        return true;
    if (group && !divide_group(&series->own_rows, breakdown, group))
        return false;
    series->periods = calloc(count + 1, sizeof(*series->periods)); /* the last only marks the end */
    series->load.of = calloc(count + 1, sizeof(struct period_share));
    series->tokens.of = calloc(count + 1, sizeof(struct period_share));
    if (!series->periods || !series->load.of || !series->tokens.of)
        return false;
    const struct period_rows *rows = group ? &series->own_rows : &breakdown->by_period;
    const struct periods *periods = &breakdown->options.periods;
    series->count = count;
    series->has_output_tokens = rows->has_output_tokens;
    series->periods[0].start_s = period_start_s(periods, breakdown->first_period);
    for (size_t i = 0; i < count; i++) {
        struct period *period = &series->periods[i];
        int64_t number = breakdown->first_period + (int64_t)i;
        period->rows = period_rows_find(rows, number);
        period[1].start_s = period_start_s(periods, number + 1);
        period->seconds =
            fmin(period[1].start_s, breakdown->end_s) - fmax(period->start_s, breakdown->first_s);
    }
    return true;
}

void period_series_fini(struct period_series *series)
{
    free(series->periods);
    free(series->load.of);
    free(series->tokens.of);
    period_rows_fini(&series->own_rows);
}

static void write_load(struct buf *out, const struct engine_load *load)
{
    emit_count(emit_key(out, "running"), load->running);
    emit_count(emit_key(out, "waiting"), load->waiting);
    emit_double(emit_key(out, "kv_usage"), load->kv_usage);
    emit_count(emit_key(out, "preemptions"), load->preemptions);
}

static void write_summary(struct buf *out, const struct period *period,
                          const struct summary *summary, const struct engine_load *load)
{
    struct rates rates = summary_rates(summary, period->seconds);
    buf_putc(out, '{');
    emit_double(emit_key(out, "start_s"), period->start_s);
    summary_write_members(out, summary);
    if (load)
        write_load(out, load);
    buf_putc(emit_key(out, "period"), '{');
    emit_double(emit_key(out, "seconds"), period->seconds);
    emit_double(emit_key(out, "requests_per_s"), rates.requests_per_s);
    emit_double(emit_key(out, "output_tokens_per_s"), rates.output_tokens_per_s);
    emit_double(emit_key(out, "goodput_per_s"), rates.goodput_per_s);
    emit_double(emit_key(out, "mean_in_flight"), period->mean_in_flight);
    emit_double(emit_key(out, "generated_tokens_per_s"), period->generated_tokens_per_s);
    buf_puts(out, "}}");
}

bool period_series_write_next(struct period_series *series, struct buf *out,
                              const struct engine_load *load, struct points *points)
{
    const struct period *period = &series->periods[series->summarised_count];
    struct summary summary;
    bool ok = period_series_summarise_next(series, &summary);
    if (ok)
        write_summary(out, period, &summary, load);
    if (ok && points)
        ok = points_add(points, period->rows, &summary);
    summary_fini(&summary);
    return ok;
}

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

struct period_shares {
    struct period_share *of; /* each period, and the end */
    double rate;             /* up to the period last read */
};

struct spreading {
    const struct breakdown *breakdown;
    const struct period_series *series;
    struct period_shares load, tokens;
    bool has_tokens; /* any request has a count of them */
};

/* The period that holds `unix_s`, from `least` on; the series' count if it is past the end. */
static size_t index_of(const struct spreading *spreading, size_t least, double unix_s)
{
    const struct period_series *series = spreading->series;
    const struct breakdown *breakdown = spreading->breakdown;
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
static void spread(const struct spreading *spreading, size_t own, struct contribution given,
                   struct period_share *shares)
{
    const struct period *periods = spreading->series->periods;
    double end_s = given.start_s + given.seconds, range_end_s = spreading->breakdown->end_s;
    double seen_end_s = end_s < range_end_s ? end_s : range_end_s;
    if (given.start_s > range_end_s)
        return;
    size_t first = index_of(spreading, own, given.start_s);
    size_t last = index_of(spreading, first, seen_end_s);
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
static void spread_row(struct spreading *spreading, size_t own, const struct summary_row *row)
{
    double seconds = row->duration_s > 0 ? row->duration_s : 0;
    double load = isnan(row->duration_s) ? NAN : seconds;
    spread(spreading, own, (struct contribution){row->arrival_s, seconds, load},
           spreading->load.of);

    double tokens = row->values[MEASURE_OUTPUT_TOKENS], ttft_s = row->values[MEASURE_TTFT];
    if (isnan(tokens))
        return;
    double wait_s = ttft_s > 0 ? ttft_s : 0;
    if (wait_s > seconds)
        wait_s = seconds;
    spread(spreading, own, (struct contribution){row->arrival_s + wait_s, seconds - wait_s, tokens},
           spreading->tokens.of);
    spreading->has_tokens = true;
}

static bool spread_period(struct spreading *spreading, size_t own)
{
    struct row_cursor cursor = {.left = row_set_of(spreading->series->periods[own].rows)};
    while (row_cursor_next(&cursor))
        spread_row(spreading, own, &cursor.row);
    return row_cursor_end(&cursor);
}

/* For each period in turn. */
static double mean_rate(struct period_shares *shares, size_t index, double seconds)
{
    shares->rate += shares->of[index].rate_change;
    if (shares->rate < 1e-6) /* what rounding leaves when all have ended */
        shares->rate = 0;
    return shares->rate + shares->of[index].amount / seconds;
}

static bool measure_rates(struct period_series *series, const struct breakdown *breakdown)
{
    size_t count = series->count;
    struct period_share *shares = calloc(2 * (count + 1), sizeof(*shares));
    if (!shares)
        return false;
    struct spreading spreading = {breakdown, series, .load.of = shares,
                                  .tokens.of = shares + count + 1};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = spread_period(&spreading, i);
    for (size_t i = 0; i < count; i++) {
        struct period *period = &series->periods[i];
        period->seconds =
            fmin(period[1].start_s, breakdown->end_s) - fmax(period->start_s, breakdown->first_s);
        period->mean_in_flight = mean_rate(&spreading.load, i, period->seconds);
        period->generated_tokens_per_s =
            spreading.has_tokens ? mean_rate(&spreading.tokens, i, period->seconds) : NAN;
    }
    free(shares);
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
    *series = (struct period_series){.own_rows.count = count};
    if (!count)
        return true;
    if (group && !divide_group(&series->own_rows, breakdown, group))
        return false;
    series->periods = calloc(count + 1, sizeof(*series->periods)); /* the last only marks the end */
    if (!series->periods)
        return false;
    series->count = count;
    const struct period_rows *rows = group ? &series->own_rows : &breakdown->by_period;
    for (size_t i = 0; i <= count; i++) {
        int64_t number = breakdown->first_period + (int64_t)i;
        series->periods[i].rows = i < count ? period_rows_find(rows, number) : NULL;
        series->periods[i].start_s = period_start_s(&breakdown->options.periods, number);
    }
    return measure_rates(series, breakdown);
}

void period_series_fini(struct period_series *series)
{
    free(series->periods);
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

bool period_write(struct buf *out, const struct breakdown *breakdown, const struct period *period,
                  const struct engine_load *load)
{
    struct summary summary;
    bool ok = breakdown_summarise(breakdown, period->rows, &summary);
    if (ok)
        write_summary(out, period, &summary, load);
    summary_fini(&summary);
    return ok;
}

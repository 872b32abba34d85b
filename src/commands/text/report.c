#include "report.h"

#include <stdlib.h>

#include "cache/miss_words.h"
#include "cells.h"
#include "terminal.h"

enum {
    HISTOGRAM_ROWS = 10,
    BAR_WIDTH = 40
};

static void write_slo(struct buf *out, const struct summary *summary)
{
    const int64_t *verdicts = summary->verdicts;
    if (!slo_is_set(&summary->slo))
        return;
    if (verdicts[SLO_MET] + verdicts[SLO_MISSED]) {
        buf_printf(out, "SLO met by %s of requests: %lld met, %lld missed",
                   cell_percent(summary_met_ratio(summary)).text, (long long)verdicts[SLO_MET],
                   (long long)verdicts[SLO_MISSED]);
        double goodput = summary_rates(summary, summary_duration_s(summary)).goodput_per_s;
        if (!isnan(goodput))
            buf_printf(out, "; goodput %s requests/s", cell_rate(goodput).text);
        buf_puts(out, ".\n");
    } else {
        buf_puts(out, "SLO unknown: no request could be judged.\n");
    }
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        if (summary->over_bound[figure])
            buf_printf(out, "%9lld had %s over %s\n", (long long)summary->over_bound[figure],
                       slo_figure_titles[figure], cell_seconds(summary->slo.bounds_s[figure]).text);
    }
    if (summary->errors)
        buf_printf(out, "%9lld failed or were cancelled\n", (long long)summary->errors);
    if (verdicts[SLO_UNKNOWN])
        buf_printf(out, "%9lld are unknown, for lack of a figure (only a stream has a TTFT)\n",
                   (long long)verdicts[SLO_UNKNOWN]);
}

static void write_throughput(struct buf *out, const struct summary *summary)
{
    double duration_s = summary_duration_s(summary);
    struct rates rates = summary_rates(summary, duration_s);
    if (!isnan(duration_s))
        buf_printf(out, "Time          %s to %s (%s)\n",
                   cell_local_time(summary->first_arrival_s).text,
                   cell_local_time(summary->last_end_s).text, cell_long_duration(duration_s).text);
    if (summary->untimed)
        buf_printf(out, "Throughput    unknown: %lld have no time of arrival " ARRIVAL_KEY "\n",
                   (long long)summary->untimed);
    if (isnan(rates.requests_per_s))
        return;
    buf_printf(out, "Throughput    %s requests/s", cell_rate(rates.requests_per_s).text);
    if (!isnan(rates.output_tokens_per_s))
        buf_printf(out, ", %s output tokens/s", cell_rate(rates.output_tokens_per_s).text);
    buf_printf(out, "\nLoad          %s in flight on average",
               cell_rate(summary_mean_in_flight(summary)).text);
    if (!isnan(summary->max_concurrency))
        buf_printf(out, ", and at most %s in one sidecar",
                   cell_count(summary->max_concurrency).text);
    buf_putc(out, '\n');
}

static void write_counts(struct buf *out, const struct summary *summary)
{
    buf_printf(out, "Requests      %lld: %lld ok, %lld failed (%lld of them cancelled)\n",
               (long long)summary->requests, (long long)(summary->requests - summary->errors),
               (long long)summary->errors, (long long)summary->cancelled);
    write_throughput(out, summary);
    double input = summary->input_tokens, output = summary->output_tokens;
    buf_printf(out, "Input tokens  %s\n", isnan(input) ? "not reported" : cell_count(input).text);
    buf_printf(out, "Output tokens %s\n", isnan(output) ? "not reported" : cell_count(output).text);
    if (isnan(summary->cached_tokens))
        buf_puts(out, "Prefix cache  not reported\n");
    else
        buf_printf(out, "Prefix cache  %s hit ratio: %s tokens cached, in %lld requests\n",
                   cell_percent(summary->hit_ratio).text, cell_count(summary->cached_tokens).text,
                   (long long)summary->cache_hits);
}

static void write_miss_cause(struct buf *out, const struct miss_cause *cause)
{
    const struct miss_place *place = miss_cause_place(cause);
    struct buf words = BUF(KIB);
    struct cache_miss commonest = miss_cause_as_miss(cause);
    cache_miss_name_cause(&words, &commonest);
    buf_printf(out, "\nCache miss in %lld request%s (%s): %.*s", (long long)cause->count,
               cause->count == 1 ? "" : "s", miss_reason_names[cause->reason], (int)words.len,
               buf_text(&words).data);
    if (place->count && place->count < cause->count)
        buf_printf(out, " in %lld of them", (long long)place->count);
    buf_clear(&words);
    cache_miss_describe_evidence(&words, &commonest, ' ');
    buf_printf(out, ".%.*s\n", (int)words.len, words.len ? words.data : "");
    if (cause->counted) {
        buf_printf(out, "  Up to %s tokens were computed again",
                   cell_count(cause->missed_tokens).text);
        if (cause->timed)
            buf_printf(out, ", an estimated %s of prefill", cell_seconds(cause->seconds).text);
        if (cause->timed && cause->timed < cause->counted)
            buf_printf(out, " in the %lld whose prefill is known", (long long)cause->timed);
        buf_puts(out, ".\n");
    }
    const char *advice = cache_miss_advice(&commonest);
    if (advice)
        buf_printf(out, "  %s\n", advice);
    buf_fini(&words);
}

static void write_misses(struct buf *out, const struct summary *summary)
{
    struct miss_cause ranked[MISS_REASON_COUNT];
    size_t count = miss_summary_rank(&summary->misses, ranked);
    for (size_t i = 0; i < count; i++)
        write_miss_cause(out, &ranked[i]);
}

static void print_percentiles(const struct summary *summary)
{
    bool needs_note = false;
    printf("\n%s%-14s %9s %11s %11s %11s %11s%s\n", terminal_style(STYLE_BOLD), "Successful",
           "count", "mean", "p50", "p90", "p99", terminal_style(STYLE_PLAIN));
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        struct buf line = BUF(KIB);
        buf_printf(&line, "%-14s %9zu ", measures[measure].title, summary->stats[measure].count);
        for (enum statistic statistic = 0; statistic < STAT_COUNT; statistic++)
            buf_printf(&line, "%12s",
                       cell_statistic(summary, measure, statistic, &needs_note).text);
        terminal_print_line(&line);
    }
    if (needs_note)
        puts(TOO_FEW_NOTE);
}

struct text_histogram {
    enum measure measure;
    double edges[HISTOGRAM_ROWS + 1];
    int row_count;
    size_t counts[HISTOGRAM_ROWS];
};

/* Rows grow geometrically when the values span orders of magnitude, as latencies do. */
static void place_edges(struct text_histogram *histogram, const struct stats *stats)
{
    double low = stats->least, high = stats->most, *edges = histogram->edges;
    histogram->row_count = low == high ? 1 : HISTOGRAM_ROWS;
    bool geometric = low > 0 && high > 20 * low;
    for (int row = 0; row < HISTOGRAM_ROWS; row++) {
        double share = (double)row / HISTOGRAM_ROWS;
        edges[row] = geometric ? low * pow(high / low, share) : low + (high - low) * share;
    }
    edges[HISTOGRAM_ROWS] = high;
}

static void count_value(struct text_histogram *histogram, double value)
{
    if (isnan(value))
        return;
    int row = 0;
    while (row + 1 < histogram->row_count && value >= histogram->edges[row + 1])
        row++;
    histogram->counts[row]++;
}

static void print_histogram(const struct text_histogram *histogram)
{
    const double *edges = histogram->edges;
    const size_t *counts = histogram->counts;
    size_t tallest = 0;
    for (int row = 0; row < histogram->row_count; row++)
        tallest = counts[row] > tallest ? counts[row] : tallest;
    if (!tallest)
        return;
    printf("\n%s\n", measures[histogram->measure].title);
    for (int row = 0; row < histogram->row_count; row++) {
        struct buf line = BUF(KIB);
        buf_printf(&line, "%11s - %-10s %9zu ", cell_seconds(edges[row]).text,
                   cell_seconds(edges[row + 1]).text, counts[row]);
        terminal_add_bar(&line, (double)counts[row] / (double)tallest, BAR_WIDTH);
        terminal_print_line(&line);
    }
}

static bool print_histograms(const struct summary *summary, struct row_set rows)
{
    struct text_histogram histograms[] = {{.measure = MEASURE_TTFT}, {.measure = MEASURE_LATENCY}};
    for (size_t i = 0; i < ARRAY_COUNT(histograms); i++)
        place_edges(&histograms[i], &summary->stats[histograms[i].measure]);
    struct row_cursor cursor = {.left = rows};
    while (row_cursor_next(&cursor)) {
        for (size_t i = 0; i < ARRAY_COUNT(histograms); i++)
            count_value(&histograms[i], cursor.row.values[histograms[i].measure]);
    }
    if (!row_cursor_end(&cursor))
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(histograms); i++)
        print_histogram(&histograms[i]);
    return true;
}

bool report_print(struct breakdown *breakdown, bool wants_all)
{
    struct row_set rows = groups_rows(&breakdown->groups);
    struct summary summary;
    bool ok = summary_of_rows(&summary, rows, &breakdown->options.slo);
    if (ok) {
        struct buf words = BUF(GIB);
        write_slo(&words, &summary);
        buf_puts(&words, words.len ? "\n" : "");
        write_counts(&words, &summary);
        write_misses(&words, &summary);
        terminal_print_paragraphs(&words);
        print_percentiles(&summary);
    }
    if (ok && wants_all)
        ok = print_histograms(&summary, rows);
    summary_fini(&summary);
    return ok;
}

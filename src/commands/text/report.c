#include "report.h"

#include <stdlib.h>

#include "cache/miss_words.h"
#include "cells.h"
#include "terminal.h"

enum {
    HISTOGRAM_ROWS = 10,
    BAR_WIDTH = 40
};

static void print_slo(const struct summary *summary)
{
    const int64_t *verdicts = summary->verdicts;
    if (!slo_is_set(&summary->slo))
        return;
    if (verdicts[SLO_MET] + verdicts[SLO_MISSED]) {
        printf("SLO met by %s of requests: %lld met, %lld missed",
               cell_percent(summary_met_ratio(summary)).text, (long long)verdicts[SLO_MET],
               (long long)verdicts[SLO_MISSED]);
        double goodput = summary_rates(summary, summary_duration_s(summary)).goodput_per_s;
        if (!isnan(goodput))
            printf("; goodput %s requests/s", cell_rate(goodput).text);
        puts(".");
    } else {
        puts("SLO unknown: no request could be judged.");
    }
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        if (summary->over_bound[figure])
            printf("%9lld had %s over %s\n", (long long)summary->over_bound[figure],
                   slo_figure_titles[figure], cell_seconds(summary->slo.bounds_s[figure]).text);
    }
    if (summary->errors)
        printf("%9lld failed or were cancelled\n", (long long)summary->errors);
    if (verdicts[SLO_UNKNOWN])
        printf("%9lld are unknown, for lack of a figure (only a stream has a TTFT)\n",
               (long long)verdicts[SLO_UNKNOWN]);
}

static void print_throughput(const struct summary *summary)
{
    double duration_s = summary_duration_s(summary);
    struct rates rates = summary_rates(summary, duration_s);
    if (!isnan(duration_s))
        printf("Time          %s to %s (%s)\n", cell_local_time(summary->first_arrival_s).text,
               cell_local_time(summary->last_end_s).text, cell_long_duration(duration_s).text);
    if (summary->untimed)
        printf("Throughput    unknown: %lld have no time of arrival " ARRIVAL_KEY "\n",
               (long long)summary->untimed);
    if (isnan(rates.requests_per_s))
        return;
    printf("Throughput    %s requests/s", cell_rate(rates.requests_per_s).text);
    if (!isnan(rates.output_tokens_per_s))
        printf(", %s output tokens/s", cell_rate(rates.output_tokens_per_s).text);
    printf("\nLoad          %s in flight on average",
           cell_rate(summary_mean_in_flight(summary)).text);
    if (!isnan(summary->max_concurrency))
        printf(", and at most %s in one sidecar", cell_count(summary->max_concurrency).text);
    putchar('\n');
}

static void print_counts(const struct summary *summary)
{
    printf("Requests      %lld: %lld ok, %lld failed (%lld of them cancelled)\n",
           (long long)summary->requests, (long long)(summary->requests - summary->errors),
           (long long)summary->errors, (long long)summary->cancelled);
    print_throughput(summary);
    double input = summary->input_tokens, output = summary->output_tokens;
    printf("Input tokens  %s\n", isnan(input) ? "not reported" : cell_count(input).text);
    printf("Output tokens %s\n", isnan(output) ? "not reported" : cell_count(output).text);
    if (isnan(summary->cached_tokens))
        puts("Prefix cache  not reported");
    else
        printf("Prefix cache  %s hit ratio: %s tokens cached, in %lld requests\n",
               cell_percent(summary->hit_ratio).text, cell_count(summary->cached_tokens).text,
               (long long)summary->cache_hits);
}

static void print_miss_cause(const struct miss_cause *cause)
{
    const struct miss_place *place = miss_cause_place(cause);
    struct buf words = BUF(KIB);
    struct cache_miss commonest = miss_cause_as_miss(cause);
    cache_miss_name_cause(&words, &commonest);
    printf("\nCache miss in %lld request%s (%s): %.*s", (long long)cause->count,
           cause->count == 1 ? "" : "s", miss_reason_names[cause->reason], (int)words.len,
           buf_text(&words).data);
    if (place->count && place->count < cause->count)
        printf(" in %lld of them", (long long)place->count);
    buf_clear(&words);
    cache_miss_describe_evidence(&words, &commonest, ' ');
    printf(".%.*s\n", (int)words.len, words.len ? words.data : "");
    if (cause->counted) {
        printf("  Up to %s tokens were computed again", cell_count(cause->missed_tokens).text);
        if (cause->timed)
            printf(", an estimated %s of prefill", cell_seconds(cause->seconds).text);
        if (cause->timed && cause->timed < cause->counted)
            printf(" in the %lld whose prefill is known", (long long)cause->timed);
        puts(".");
    }
    const char *advice = cache_miss_advice(&commonest);
    if (advice)
        printf("  %s\n", advice);
    buf_fini(&words);
}

static void print_misses(const struct summary *summary)
{
    struct miss_cause ranked[MISS_REASON_COUNT];
    size_t count = miss_summary_rank(&summary->misses, ranked);
    for (size_t i = 0; i < count; i++)
        print_miss_cause(&ranked[i]);
}

static void print_percentiles(const struct summary *summary)
{
    bool needs_note = false;
    printf("\n%-14s %9s %11s %11s %11s %11s\n", "Successful", "count", "mean", "p50", "p90", "p99");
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

bool report_print(struct breakdown *breakdown)
{
    struct row_set rows = groups_rows(&breakdown->groups);
    struct summary summary;
    bool ok = summary_of_rows(&summary, rows, &breakdown->options.slo);
    if (ok) {
        print_slo(&summary);
        fputs(slo_is_set(&summary.slo) ? "\n" : "", stdout);
        print_counts(&summary);
        print_misses(&summary);
        print_percentiles(&summary);
        ok = print_histograms(&summary, rows);
    }
    summary_fini(&summary);
    return ok;
}

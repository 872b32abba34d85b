#include "analysis/summary/series.h"
#include "analysis/summary/trend.h"
#include "report.h"
#include "table.h"
#include "terminal.h"

enum {
    BAR_WIDTH = 11,
    MAX_SILENT_LINES = 3, /* a longer silence is one line */
};

static const enum table_column columns[] = {
    COLUMN_REQUESTS, COLUMN_FAILED,   COLUMN_SLO,      COLUMN_GENERATED_RATE, COLUMN_IN_FLIGHT,
    COLUMN_TTFT_P50, COLUMN_TTFT_P99, COLUMN_TPOT_P50, COLUMN_LATENCY_P50,    COLUMN_END};

struct chart {
    const struct breakdown *breakdown;
    struct period_series series;
    struct points points; /* one for each period */
    struct trend trend;
    enum slo_figure figure; /* whose medians the bars show */
    double tallest_s;
};

/* A period's start, with seconds or milliseconds only if the periods' length has them. */
static struct cell start_cell(const struct chart *chart, size_t index)
{
    int64_t every_us = chart->breakdown->options.periods.every_us;
    double start_s = chart->series.periods[index].start_s;
    struct cell cell = cell_local_time(floor(start_s));
    size_t len = strlen(cell.text);
    if (every_us % 60000000 == 0 && text_ends_with(text_of(cell.text), TEXT(":00")))
        cell.text[len - 3] = '\0';
    else if (every_us % 1000000)
        snprintf(cell.text + len, sizeof(cell.text) - len, ".%03d",
                 (int)(1000 * (start_s - floor(start_s)) + 0.5) % 1000);
    return cell;
}

static void write_peak(struct buf *out, const struct chart *chart, const struct rise *rise)
{
    buf_printf(out, "from %s to %s: median %s reached ", start_cell(chart, rise->first).text,
               rise->last + 1 < chart->series.count ? start_cell(chart, rise->last + 1).text
                                                    : "the end",
               slo_figure_titles[rise->figure]);
    report_write_peak(out, rise);
}

static void write_trend(struct buf *out, const struct chart *chart)
{
    const struct trend *trend = &chart->trend;
    if (trend->rise.found) {
        buf_puts(out, "Slower ");
        write_peak(out, chart, &trend->rise);
        buf_puts(out, ".\n");
    } else if (trend->judged_kinds) {
        buf_puts(out, "No period is clearly slower than the rest.\n");
    } else {
        buf_puts(out,
                 "Whether it got slower is unknown: that takes two periods with 10 requests of one "
                 "kind.\n");
    }
    report_write_compared(out, &chart->breakdown->kinds, trend);
    if (!trend->rise.found && trend->of_all.found) {
        buf_puts(out, "All requests together took longer ");
        write_peak(out, chart, &trend->of_all);
        report_write_doubt(out, trend);
    }
}

static void write_slo(struct buf *out, const struct chart *chart)
{
    const struct point *points = chart->points.all;
    size_t missed = 0, first = 0, worst = 0, judged = 0;
    for (size_t i = 0; i < chart->series.count; i++) {
        judged += points[i].met + points[i].missed > 0;
        if (slo_judge_counts(points[i].met, points[i].missed) != SLO_MISSED)
            continue;
        if (!missed++)
            first = worst = i;
        if (point_met_ratio(&points[i]) < point_met_ratio(&points[worst]))
            worst = i;
    }
    if (missed)
        buf_printf(
            out, "Under %.0f%% met the SLO in %zu of %zu periods: first at %s, worst at %s (%s).\n",
            100 * SLO_TARGET, missed, chart->series.count, start_cell(chart, first).text,
            start_cell(chart, worst).text, cell_percent(point_met_ratio(&points[worst])).text);
    else if (judged)
        buf_printf(out, "At least %.0f%% met the SLO in every period.\n", 100 * SLO_TARGET);
    else
        buf_puts(out, "SLO unknown: no request could be judged.\n");
}

static void write_failures_and_silence(struct buf *out, const struct chart *chart)
{
    const struct point *points = chart->points.all;
    size_t worst = 0, silent = 0, first_silent = 0;
    for (size_t i = 0; i < chart->series.count; i++) {
        worst = points[i].errors > points[worst].errors ? i : worst;
        if (!points[i].requests && !silent++)
            first_silent = i;
    }
    if (points[worst].errors)
        buf_printf(out, "Errors peaked at %s: %u of %u requests, not counting the cancelled.\n",
                   start_cell(chart, worst).text, points[worst].errors, points[worst].requests);
    if (silent)
        buf_printf(out, "No request arrived in %zu of %zu periods, first at %s.\n", silent,
                   chart->series.count, start_cell(chart, first_silent).text);
}

static double tallest_s(const struct chart *chart, enum slo_figure figure)
{
    double tallest = 0;
    for (size_t i = 0; i < chart->series.count; i++)
        tallest = fmax(tallest, chart->points.all[i].times[figure].p50);
    return tallest;
}

static bool plot(struct chart *chart)
{
    bool ok = points_init(&chart->points, chart->breakdown, chart->series.count);
    for (size_t i = 0; ok && i < chart->series.count; i++) {
        struct summary summary;
        ok = period_series_summarise_next(&chart->series, &summary);
        if (ok)
            ok = points_add(&chart->points, chart->series.periods[i].rows, &summary);
        summary_fini(&summary);
    }
    if (!ok || !trend_find(&chart->trend, &chart->points, TREND_PEAK))
        return false;
    if (chart->trend.rise.found)
        chart->figure = chart->trend.rise.figure;
    else if (chart->trend.of_all.found)
        chart->figure = chart->trend.of_all.figure;
    else
        chart->figure = tallest_s(chart, SLO_TTFT) ? SLO_TTFT : SLO_LATENCY;
    chart->tallest_s = tallest_s(chart, chart->figure);
    return true;
}

/* How many periods from `index` on had no request arriving, and none still in flight. */
static size_t silence_at(const struct period_series *series, size_t index)
{
    size_t end = index;
    while (end < series->count && !series->periods[end].rows &&
           !(series->periods[end].mean_in_flight > 0))
        end++;
    return end - index;
}

static bool print_period(const struct chart *chart, struct table *table, size_t index)
{
    const struct period *period = &chart->series.periods[index];
    struct buf line = BUF(4 * KIB);
    struct summary summary;
    bool ok = breakdown_summarise(chart->breakdown, period->rows, &summary);
    if (ok) {
        buf_puts(&line, start_cell(chart, index).text);
        table_add_line(table, (struct table_line){&summary, period}, &line);
        buf_puts(&line, period->rows ? " " : " silent");
        terminal_add_bar(
            &line, chart->points.all[index].times[chart->figure].p50 / chart->tallest_s, BAR_WIDTH);
        terminal_print_line(&line);
    }
    summary_fini(&summary);
    return ok;
}

static bool print_chart(const struct chart *chart, struct table *table)
{
    static const enum table_column charted[] = {[SLO_TTFT] = COLUMN_TTFT_P50,
                                                [SLO_TPOT] = COLUMN_TPOT_P50,
                                                [SLO_LATENCY] = COLUMN_LATENCY_P50};
    struct buf words = BUF(GIB);
    if (table->has_slo)
        write_slo(&words, chart);
    write_trend(&words, chart);
    write_failures_and_silence(&words, chart);
    terminal_print_paragraphs(&words);

    struct buf line = BUF(4 * KIB);
    int start_width = (int)strlen(start_cell(chart, 0).text);
    table_fit(table, start_width + 1 + BAR_WIDTH, charted[chart->figure]);
    buf_printf(&line, "\n%-*s", start_width, "from");
    table_add_heading(table, &line);
    buf_printf(&line, " %s p50", slo_figure_titles[chart->figure]);
    terminal_print_heading(&line);
    for (size_t i = 0; i < chart->series.count; i++) {
        size_t silence = silence_at(&chart->series, i);
        if (silence > MAX_SILENT_LINES) {
            printf("%s %8d  silent for %zu periods\n", start_cell(chart, i).text, 0, silence);
            i += silence - 1;
        } else if (!print_period(chart, table, i)) {
            return false;
        }
    }
    return true;
}

/* `group` is NULL if there are no groups. */
static bool print_series(const struct breakdown *breakdown, struct group *group,
                         struct table *table)
{
    struct chart chart = {.breakdown = breakdown};
    bool ok = period_series_init(&chart.series, breakdown, group);
    if (ok)
        ok = plot(&chart);
    if (ok)
        ok = print_chart(&chart, table);
    points_fini(&chart.points);
    period_series_fini(&chart.series);
    return ok;
}

static bool print_each_group(struct breakdown *breakdown, struct table *table)
{
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    bool ok = true;
    while (ok && group_cursor_next(&cursor)) {
        printf("%s%s ", cursor.group.index ? "\n" : "", grouping_names[breakdown->options.by]);
        terminal_show_name(report_group_name(&cursor.group), stdout);
        puts(":");
        ok = print_series(breakdown, &cursor.group, table);
    }
    return group_cursor_end(&cursor) && ok;
}

bool report_print_periods(struct breakdown *breakdown, bool wants_all)
{
    struct table table = {
        .columns = columns, .shows_all = wants_all, .has_slo = slo_is_set(&breakdown->options.slo)};
    bool ok = breakdown->options.by == BY_NOTHING ? print_series(breakdown, NULL, &table)
                                                  : print_each_group(breakdown, &table);
    table_print_note(&table);
    return ok;
}

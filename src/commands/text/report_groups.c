#include "analysis/summary/capacity.h"
#include "analysis/summary/group_ranking.h"
#include "report.h"
#include "table.h"
#include "terminal.h"

enum {
    MAX_NAME_COLUMNS = 38, /* a longer name has a line of its own */
};

static const enum table_column speed_columns[] = {
    COLUMN_REQUESTS,    COLUMN_FAILED,      COLUMN_SLO,      COLUMN_REQUEST_RATE,
    COLUMN_TOKEN_RATE,  COLUMN_TTFT_P50,    COLUMN_TTFT_P99, COLUMN_TPOT_P50,
    COLUMN_LATENCY_P50, COLUMN_LATENCY_P99, COLUMN_CACHED,   COLUMN_END};
static const enum table_column usage_columns[] = {
    COLUMN_REQUESTS, COLUMN_FAILED,   COLUMN_SLO,         COLUMN_SHARE,  COLUMN_INPUT,
    COLUMN_OUTPUT,   COLUMN_TTFT_P50, COLUMN_LATENCY_P50, COLUMN_CACHED, COLUMN_END};
/* With no rates, since a band's requests are scattered over the whole time. */
static const enum table_column load_columns[] = {
    COLUMN_REQUESTS, COLUMN_FAILED,   COLUMN_SLO,         COLUMN_QUEUE_P50,   COLUMN_TTFT_P50,
    COLUMN_TTFT_P99, COLUMN_TPOT_P50, COLUMN_LATENCY_P50, COLUMN_LATENCY_P99, COLUMN_END};

static struct cell highest_load_cell(const struct capacity *capacity, size_t band)
{
    return cell_count(capacity->points.all[band].max_concurrency);
}

static struct cell met_cell(const struct capacity *capacity, size_t band)
{
    return cell_percent(point_met_ratio(&capacity->points.all[band]));
}

/* Of the bands above the highest that met the SLO, those before any that missed it. */
static void write_unjudged_loads(struct buf *out, const struct capacity *capacity)
{
    size_t first = capacity->highest_met + 1, end = first, met = 0, judged = 0;
    for (; end < capacity->count && !point_missed_slo(&capacity->points.all[end]); end++) {
        met += capacity->points.all[end].met;
        judged += capacity->points.all[end].met + capacity->points.all[end].missed;
    }
    if (end > first)
        buf_printf(
            out,
            "Above that and up to %s in flight, %zu of %zu met it, which is too few to judge: a "
            "band takes %d.\n",
            highest_load_cell(capacity, end - 1).text, met, judged, MIN_JUDGED_REQUESTS);
}

static void write_highest_met(struct buf *out, const struct capacity *capacity)
{
    size_t met = capacity->highest_met, missed = capacity->first_missed, none = capacity->count;
    if (met < none) {
        buf_printf(
            out, "%s %s in flight (%s of requests; the mark is %.0f%%).\n",
            capacity_reached_limit(capacity)
                ? "The highest load that met the SLO was"
                : "The limit was not reached, so the engine may take more. The SLO was met at",
            highest_load_cell(capacity, met).text, met_cell(capacity, met).text, 100 * SLO_TARGET);
        write_unjudged_loads(out, capacity);
    } else if (missed == none) {
        buf_printf(
            out,
            "No load is shown to meet the SLO or to miss it: that takes %d judged requests in a "
            "band.\n",
            MIN_JUDGED_REQUESTS);
    } else if (missed == 0) {
        buf_printf(out, "No load met the SLO for %.0f%% of requests.\n", 100 * SLO_TARGET);
    } else {
        buf_printf(out,
                   "No load is shown to meet the SLO: that takes %d judged requests in a band.\n",
                   MIN_JUDGED_REQUESTS);
    }
    if (missed < none)
        buf_printf(out, "It was %s missed at %s in flight, where %s met it.\n",
                   missed < met && met < none ? "nevertheless" : "first", capacity->names[missed],
                   met_cell(capacity, missed).text);
}

static void write_missing_kind(struct buf *out, const struct capacity *capacity,
                               const struct kinds *kinds)
{
    buf_puts(out, "That shows no limit: the requests for ");
    report_write_kind(out, kinds, capacity->missing_kind);
    buf_puts(out, " miss it from their lowest load on.\n");
}

static void write_knee(struct buf *out, const struct capacity *capacity, const struct rise *rise)
{
    buf_printf(
        out, "%s in flight: median %s is %s there, against %s at %s", capacity->names[rise->first],
        slo_figure_titles[rise->figure], cell_seconds(rise->shown.times[rise->figure].p50).text,
        cell_seconds(rise->usual.times[rise->figure].p50).text, capacity->names[rise->usual.index]);
}

static void write_capacity(struct buf *out, const struct capacity *capacity,
                           const struct breakdown *breakdown)
{
    const struct trend *trend = &capacity->trend;
    if (slo_is_set(&breakdown->options.slo))
        write_highest_met(out, capacity);
    if (capacity->missing_kind != NO_KIND && capacity->first_missed < capacity->count)
        write_missing_kind(out, capacity, &breakdown->kinds);
    if (trend->rise.found) {
        buf_puts(out, "Latency turns up at ");
        write_knee(out, capacity, &trend->rise);
        buf_puts(out, ".\n");
    } else if (trend->judged_kinds) {
        buf_printf(out,
                   "Latency does not clearly turn up at any load with enough requests, up to %s in "
                   "flight.\n",
                   highest_load_cell(capacity, trend->last_judged).text);
    } else {
        buf_puts(out,
                 "Where latency turns up is unknown: that takes two loads with 10 requests of one "
                 "kind.\n");
    }
    report_write_compared(out, &breakdown->kinds, trend);
    if (!trend->rise.found && trend->of_all.found) {
        buf_puts(out, "All requests together took longer from ");
        write_knee(out, capacity, &trend->of_all);
        report_write_doubt(out, trend);
    }
}

static bool write_busiest(struct buf *out, struct breakdown *breakdown)
{
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    while (group_cursor_next(&cursor)) {
        if (!cursor.group.name.len)
            continue;
        buf_printf(out, "The busiest %s is ", grouping_names[breakdown->options.by]);
        terminal_add_name(out, cursor.group.name);
        buf_printf(
            out, ", with %s of %zu requests.\n\n",
            cell_percent((double)rows_count(&cursor.group.rows) / (double)breakdown->requests).text,
            breakdown->requests);
        break;
    }
    return group_cursor_end(&cursor);
}

/* "a: median TTFT is 900.0 ms, against a usual 100.0 ms" */
static bool write_peak(struct buf *out, struct breakdown *breakdown, const struct rise *rise)
{
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    while (group_cursor_next(&cursor)) {
        if (cursor.group.index == rise->shown.index)
            terminal_add_name(out, report_group_name(&cursor.group));
    }
    buf_printf(out, ": median %s is ", slo_figure_titles[rise->figure]);
    report_write_peak(out, rise);
    return group_cursor_end(&cursor);
}

static bool write_group_trend(struct buf *out, struct breakdown *breakdown,
                              const struct trend *trend)
{
    const char *noun = grouping_names[breakdown->options.by];
    if (trend->rise.found) {
        buf_printf(out, "The slowest %s is ", noun);
        if (!write_peak(out, breakdown, &trend->rise))
            return false;
        buf_puts(out, ".\n");
    } else if (trend->judged_kinds) {
        buf_printf(out, "No %s is clearly slower than the rest.\n", noun);
    } else if (trend->of_all.found) {
        buf_printf(
            out,
            "Whether any %s is slower is unknown: that takes two with 10 requests of one kind.\n",
            noun);
    } else {
        return true;
    }
    report_write_compared(out, &breakdown->kinds, trend);
    if (!trend->rise.found && trend->of_all.found) {
        buf_puts(out, "All requests together took longest at ");
        if (!write_peak(out, breakdown, &trend->of_all))
            return false;
        report_write_doubt(out, trend);
    }
    buf_putc(out, '\n');
    return true;
}

/* Whether the groups are those who use the engine, so that their shares of it are what matters. */
static bool is_by_user(enum grouping by)
{
    return by == (enum grouping)LABEL_CALLER || by == (enum grouping)LABEL_CLIENT;
}

static bool write_slowest(struct buf *out, struct breakdown *breakdown)
{
    struct trend trend;
    if (!group_ranking_find_slowest(breakdown, &trend))
        return false;
    if (is_by_user(breakdown->options.by) && !trend.rise.found)
        return true;
    return write_group_trend(out, breakdown, &trend);
}

static void write_no_names(struct buf *out, enum grouping by)
{
    buf_printf(out, "No request has its %s recorded", grouping_names[by]);
    if (by == (enum grouping)LABEL_CALLER)
        buf_puts(out, ": --caller-from says where to find it");
    if (by == BY_CONCURRENCY)
        buf_puts(out, "; --every shows the load over time instead");
    buf_puts(out, ".\n\n");
}

static bool write_finding(struct buf *out, struct breakdown *breakdown,
                          const struct capacity *capacity)
{
    enum grouping by = breakdown->options.by;
    if (groups_nameless_rows(&breakdown->groups) == breakdown->requests) {
        write_no_names(out, by);
    } else if (by == BY_CONCURRENCY) {
        write_capacity(out, capacity, breakdown);
        buf_putc(out, '\n');
    } else if (grouping_can_be_slower(by)) {
        if (is_by_user(by) && !write_busiest(out, breakdown))
            return false;
        return write_slowest(out, breakdown);
    }
    return true; /* other groups do different work, so one is expected to be slower */
}

static bool measure_names(struct breakdown *breakdown, int *width)
{
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    *width = (int)strlen(grouping_names[breakdown->options.by]);
    while (group_cursor_next(&cursor)) {
        int needed = terminal_show_name(report_group_name(&cursor.group), NULL);
        if (needed > *width && needed <= MAX_NAME_COLUMNS)
            *width = needed;
    }
    return group_cursor_end(&cursor);
}

static void print_marks(const struct capacity *capacity, const struct group *group)
{
    if (capacity_is_highest_met(capacity, group) && capacity_reached_limit(capacity))
        puts("  ^ highest to meet the SLO");
    if (capacity_turns_up_at(capacity, group))
        puts("  ^ turns up");
}

static const enum table_column *columns_for(enum grouping by)
{
    if (by == BY_CONCURRENCY)
        return load_columns;
    return is_by_user(by) ? usage_columns : speed_columns;
}

static bool print_table(struct breakdown *breakdown, const struct capacity *capacity,
                        bool wants_all)
{
    enum grouping by = breakdown->options.by;
    struct table table = {.columns = columns_for(by),
                          .shows_all = wants_all,
                          .has_slo = slo_is_set(&breakdown->options.slo),
                          .requests = breakdown->requests};
    int width;
    if (!measure_names(breakdown, &width))
        return false;
    struct buf line = BUF(4 * KIB);
    table_fit(&table, width, COLUMN_END);
    buf_printf(&line, "%-*s", width, grouping_names[by]);
    table_add_heading(&table, &line);
    terminal_print_heading(&line);

    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    bool ok = true;
    while (ok && group_cursor_next(&cursor)) {
        struct group *group = &cursor.group;
        struct summary summary;
        ok = breakdown_summarise(breakdown, &group->rows, &summary);
        if (ok) {
            int used = terminal_show_name(report_group_name(group), stdout);
            if (used > width)
                printf("\n%*s", width, "");
            else
                printf("%*s", width - used, "");
            table_add_line(&table, (struct table_line){&summary, NULL}, &line);
            terminal_print_line(&line);
            print_marks(capacity, group);
        }
        summary_fini(&summary);
    }
    table_print_note(&table);
    return group_cursor_end(&cursor) && ok;
}

bool report_print_groups(struct breakdown *breakdown, bool wants_all)
{
    struct buf words = BUF(GIB);
    struct capacity capacity;
    bool ok = capacity_init(&capacity, breakdown);
    if (ok)
        ok = write_finding(&words, breakdown, &capacity);
    terminal_print_paragraphs(&words);
    if (ok)
        ok = print_table(breakdown, &capacity, wants_all);
    capacity_fini(&capacity);
    return ok;
}

#include "base/phrase.h"
#include "cells.h"
#include "report.h"
#include "terminal.h"

enum {
    MAX_NAMED = 4 /* in a finding */
};

static struct cell value_cell(const struct figure_change *change, size_t side)
{
    double value = change->values[side];
    enum figure_unit unit = change->figure.unit;
    if (unit == UNIT_SECONDS)
        return cell_seconds(value);
    if (unit == UNIT_SHARE)
        return cell_percent(value);
    struct cell cell = cell_rate(value);
    size_t len = strlen(cell.text);
    if (unit == UNIT_PER_SECOND && !isnan(value))
        snprintf(cell.text + len, sizeof(cell.text) - len, "/s");
    return cell;
}

static struct cell change_cell(const struct figure_change *change)
{
    double before = change->values[BEFORE], difference = change->values[AFTER] - before;
    struct cell cell = {"-"};
    if (change->figure.unit == UNIT_SHARE && !isnan(difference))
        snprintf(cell.text, sizeof(cell.text), "%+.1f pts", 100 * difference);
    else if (difference == 0 || fabs(difference / before) < 1e9)
        snprintf(cell.text, sizeof(cell.text), "%+.1f%%",
                 difference ? 100 * difference / before : 0);
    return cell;
}

static struct cell title_cell(const struct figure_change *change)
{
    struct cell cell;
    snprintf(cell.text, sizeof(cell.text), "%s%s%s", change->figure.title,
             change->statistic ? " " : "", change->statistic ? change->statistic : "");
    return cell;
}

/* Names the headline figures first. Returns how many have the verdict. */
static size_t write_finding(struct buf *out, const struct comparison *comparison,
                            enum change_verdict verdict, const char *title)
{
    size_t count = 0;
    for (int is_headline = 1; is_headline >= 0; is_headline--) {
        for (size_t i = 0; i < comparison->count; i++) {
            const struct figure_change *change = &comparison->changes[i];
            if (change->verdict != verdict || change->figure.is_headline != is_headline)
                continue;
            count++;
            if (count <= MAX_NAMED)
                buf_printf(out, "%s%s %s", count > 1 ? ", " : title, title_cell(change).text,
                           change_cell(change).text);
        }
    }
    if (count > MAX_NAMED)
        buf_printf(out, ", and %zu more", count - MAX_NAMED);
    buf_puts(out, count ? ".\n" : "");
    return count;
}

static void write_findings(struct buf *out, const struct comparison *comparison)
{
    size_t found = write_finding(out, comparison, CHANGE_WORSE, "Worse: "), tested = 0;
    found += write_finding(out, comparison, CHANGE_BETTER, "Better: ");
    for (size_t i = 0; i < comparison->count; i++)
        tested += comparison->changes[i].verdict != CHANGE_UNTESTED;
    if (!found)
        buf_printf(out, "%s\n",
                   tested ? "Nothing got better or worse by more than noise."
                          : "There are too few requests to tell a change from noise.");
    if (comparison->runs[BEFORE].untimed || comparison->runs[AFTER].untimed)
        buf_puts(out,
                 "Throughput is not compared: some have no time of arrival " ARRIVAL_KEY ".\n");
    for (size_t i = 0; i < comparison->count; i++) {
        const struct figure_change *change = &comparison->changes[i];
        if (change->warning)
            buf_printf(out, "Warning: %s (%s, then %s), %s.\n", change->warning,
                       value_cell(change, BEFORE).text, value_cell(change, AFTER).text,
                       change->may_be_a_result ? "which a faster or slower engine would also cause"
                                               : "so the workloads are not alike");
    }
    if (comparison->mix_differs)
        buf_puts(out, "Warning: " MIX_WARNING ", so the workloads are not alike.\n");
}

static void write_setting(struct buf *out, const json_t *value)
{
    if (json_is_string(value))
        terminal_add_name(out, text_of(json_string_value(value)));
    else if (json_is_integer(value))
        buf_printf(out, "%lld", (long long)json_integer_value(value));
    else if (json_is_boolean(value))
        buf_puts(out, json_is_true(value) ? "on" : "not set");
    else
        buf_puts(out, "a value that is not recorded");
}

static void write_hidden(struct buf *out, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        buf_puts(out, i ? ", " : "Not compared, since their values are not recorded: ");
        terminal_add_name(out, text_of(json_string_value(json_array_get(names, i))));
    }
    buf_puts(out, json_array_size(names) ? ".\n" : "");
}

static void write_run_changes(struct buf *out, const struct run_changes *engine)
{
    const char *name;
    json_t *values;
    buf_printf(out, "\nThe runs began at %s and %s. %s\n",
               cell_local_time(seconds_of(engine->runs[BEFORE]->start_unix_ns)).text,
               cell_local_time(seconds_of(engine->runs[AFTER]->start_unix_ns)).text,
               json_object_size(engine->changed) ? "These differ:"
                                                 : "Nothing that is recorded differs.");
    json_object_foreach(engine->changed, name, values) {
        buf_puts(out, "  ");
        terminal_add_name(out, text_of(name));
        buf_puts(out, ": ");
        write_setting(out, json_array_get(values, BEFORE));
        buf_puts(out, ", then ");
        write_setting(out, json_array_get(values, AFTER));
        buf_putc(out, '\n');
    }
    write_hidden(out, engine->hidden);
    if (!engine->has_settings)
        buf_puts(out, "Its flags are known only if tracecar starts it: tracecar -- COMMAND.\n");
    if (engine->runs[BEFORE]->ending == RUN_UNWATCHED)
        buf_puts(out,
                 "The first ended when tracecar stopped, so the engine may not have restarted.\n");
}

static const char *verdict_words(const struct figure_change *change)
{
    static const char *const words[] = {"too few samples", "noise", "better", "worse", "differs"};
    return isnan(change->values[BEFORE] + change->values[AFTER]) ? "only one run has it"
                                                                 : words[change->verdict];
}

static void write_trouble_total(struct buf *out, const struct trouble_total *total,
                                int64_t requests)
{
    buf_printf(out, "%s of %s", phrase_count(total->requests).text,
               phrase_counted(requests, "request").text);
    if (total->seconds > 0)
        buf_printf(out, " (%s lost)", phrase_duration(total->seconds).text);
}

static void write_troubles(struct buf *out, const struct comparison *comparison,
                           const struct trouble_changes *troubles)
{
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
        const struct trouble_total *totals = troubles->totals[cause];
        bool was = totals[BEFORE].is_reported, is = totals[AFTER].is_reported;
        if (!was && !is)
            continue;
        if (is)
            buf_puts(out, was ? "Still there" : "New");
        else if (2 * comparison->runs[AFTER].requests >= comparison->runs[BEFORE].requests)
            buf_puts(out, "Gone");
        else
            buf_printf(out, "Not seen in the %s since",
                       phrase_counted(comparison->runs[AFTER].requests, "request").text);
        buf_printf(out, ": %s, which affected ", cause_names[cause]);
        if (was)
            write_trouble_total(out, &totals[BEFORE], comparison->runs[BEFORE].requests);
        buf_puts(out, was ? " before" : "");
        buf_puts(out, was && is ? ", and " : "");
        if (is)
            write_trouble_total(out, &totals[AFTER], comparison->runs[AFTER].requests);
        buf_puts(out, is ? " after.\n" : ".\n");
    }
}

static enum style style_of(enum change_verdict verdict)
{
    if (verdict == CHANGE_BETTER)
        return STYLE_GOOD;
    if (verdict == CHANGE_WORSE)
        return STYLE_BAD;
    return verdict == CHANGE_DIFFERS ? STYLE_WARNING : STYLE_DIM;
}

/* Returns how many figures it left out. */
static size_t print_table(const struct comparison *comparison, bool wants_all)
{
    const struct summary *before = &comparison->runs[BEFORE], *after = &comparison->runs[AFTER];
    printf("\n%-18s %s%12s %12s %11s%s\n", "", terminal_style(STYLE_BOLD), "before", "after",
           "change", terminal_style(STYLE_PLAIN));
    printf("%-18s %12lld %12lld\n", "Requests", (long long)before->requests,
           (long long)after->requests);
    printf("%-18s %12s %12s\n", "Duration", cell_long_duration(summary_duration_s(before)).text,
           cell_long_duration(summary_duration_s(after)).text);
    bool in_workload = false;
    size_t left_out = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        const struct figure_change *change = &comparison->changes[i];
        if (!wants_all && !change->figure.is_headline && !figure_change_is_significant(change)) {
            left_out++;
            continue;
        }
        if (!in_workload && change->figure.if_up == CHANGE_DIFFERS) {
            in_workload = true;
            puts("\nWorkload");
        }
        printf("%-18s %12s %12s %11s  %s%s%s\n", title_cell(change).text,
               value_cell(change, BEFORE).text, value_cell(change, AFTER).text,
               change_cell(change).text, terminal_style(style_of(change->verdict)),
               verdict_words(change), terminal_style(STYLE_PLAIN));
    }
    return left_out;
}

void report_print_comparison(const struct comparison *comparison, const struct run_changes *engine,
                             const struct trouble_changes *troubles, bool wants_all)
{
    struct buf words = BUF(GIB);
    write_troubles(&words, comparison, troubles);
    write_findings(&words, comparison);
    if (engine->changed)
        write_run_changes(&words, engine);
    terminal_print_paragraphs(&words);
    size_t left_out = print_table(comparison, wants_all);
    putchar('\n');
    if (wants_all)
        terminal_print_wrapped(TEXT(COMPARISON_METHOD), 0);
    else
        printf("%s--all adds %s, and the method.%s\n", terminal_style(STYLE_DIM),
               phrase_counted((int64_t)left_out, "more figure").text, terminal_style(STYLE_PLAIN));
}

#include "cells.h"
#include "report.h"
#include "terminal.h"

#define COLUMNS "%-18s %12s %12s %11s  %s"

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
static size_t print_finding(const struct comparison *comparison, enum change_verdict verdict,
                            const char *title)
{
    size_t count = 0;
    for (int is_headline = 1; is_headline >= 0; is_headline--) {
        for (size_t i = 0; i < comparison->count; i++) {
            const struct figure_change *change = &comparison->changes[i];
            if (change->verdict != verdict || change->figure.is_headline != is_headline)
                continue;
            count++;
            if (count <= MAX_NAMED)
                printf("%s%s %s", count > 1 ? ", " : title, title_cell(change).text,
                       change_cell(change).text);
        }
    }
    if (count > MAX_NAMED)
        printf(", and %zu more", count - MAX_NAMED);
    fputs(count ? ".\n" : "", stdout);
    return count;
}

static void print_findings(const struct comparison *comparison)
{
    size_t found = print_finding(comparison, CHANGE_WORSE, "Worse: "), tested = 0;
    found += print_finding(comparison, CHANGE_BETTER, "Better: ");
    for (size_t i = 0; i < comparison->count; i++)
        tested += comparison->changes[i].verdict != CHANGE_UNTESTED;
    if (!found)
        puts(tested ? "Nothing got better or worse by more than noise."
                    : "There are too few requests to tell a change from noise.");
    if (comparison->runs[BEFORE].untimed || comparison->runs[AFTER].untimed)
        puts("Throughput is not compared: some have no time of arrival " ARRIVAL_KEY ".");
    for (size_t i = 0; i < comparison->count; i++) {
        const struct figure_change *change = &comparison->changes[i];
        if (change->warning)
            printf("Warning: %s (%s, then %s), %s.\n", change->warning,
                   value_cell(change, BEFORE).text, value_cell(change, AFTER).text,
                   change->may_be_a_result ? "which a faster or slower engine would also cause"
                                           : "so the workloads are not alike");
    }
    if (comparison->mix_differs)
        puts("Warning: " MIX_WARNING ", so the workloads are not alike.");
}

static void print_setting(const json_t *value)
{
    if (json_is_string(value))
        terminal_show_name(text_of(json_string_value(value)), stdout);
    else if (json_is_integer(value))
        printf("%lld", (long long)json_integer_value(value));
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "on" : "not set", stdout);
    else
        fputs("a value that is not recorded", stdout);
}

static void print_hidden(const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        fputs(i ? ", " : "Not compared, since their values are not recorded: ", stdout);
        terminal_show_name(text_of(json_string_value(json_array_get(names, i))), stdout);
    }
    fputs(json_array_size(names) ? ".\n" : "", stdout);
}

static void print_run_changes(const struct run_changes *engine)
{
    const char *name;
    json_t *values;
    printf("\nThe engine's runs began at %s and %s. %s\n",
           cell_local_time(seconds_of(engine->runs[BEFORE]->start_unix_ns)).text,
           cell_local_time(seconds_of(engine->runs[AFTER]->start_unix_ns)).text,
           json_object_size(engine->changed) ? "These differ:"
                                             : "Nothing that is recorded differs.");
    json_object_foreach(engine->changed, name, values) {
        fputs("  ", stdout);
        terminal_show_name(text_of(name), stdout);
        fputs(": ", stdout);
        print_setting(json_array_get(values, BEFORE));
        fputs(", then ", stdout);
        print_setting(json_array_get(values, AFTER));
        putchar('\n');
    }
    print_hidden(engine->hidden);
    if (!engine->has_settings)
        puts("Its flags are known only if tracecar starts it: tracecar -- COMMAND.");
    if (engine->runs[BEFORE]->ending == RUN_UNWATCHED)
        puts("The first ended when tracecar stopped, so the engine may not have restarted.");
}

static const char *verdict_words(const struct figure_change *change)
{
    static const char *const words[] = {"too few samples", "noise", "better", "worse", "differs"};
    return isnan(change->values[BEFORE] + change->values[AFTER]) ? "only one run has it"
                                                                 : words[change->verdict];
}

void report_print_comparison(const struct comparison *comparison, const struct run_changes *engine)
{
    const struct summary *before = &comparison->runs[BEFORE], *after = &comparison->runs[AFTER];
    print_findings(comparison);
    if (engine->changed)
        print_run_changes(engine);
    printf("\n%-18s %12s %12s %11s\n", "", "before", "after", "change");
    printf("%-18s %12lld %12lld\n", "Requests", (long long)before->requests,
           (long long)after->requests);
    printf("%-18s %12s %12s\n", "Duration", cell_long_duration(summary_duration_s(before)).text,
           cell_long_duration(summary_duration_s(after)).text);
    bool in_workload = false;
    for (size_t i = 0; i < comparison->count; i++) {
        const struct figure_change *change = &comparison->changes[i];
        if (!in_workload && change->figure.if_up == CHANGE_DIFFERS) {
            in_workload = true;
            puts("\nWorkload");
        }
        printf(COLUMNS "\n", title_cell(change).text, value_cell(change, BEFORE).text,
               value_cell(change, AFTER).text, change_cell(change).text, verdict_words(change));
    }
    puts("\n" COMPARISON_METHOD);
}

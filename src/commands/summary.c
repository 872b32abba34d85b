/* tracecar summary */
#include <stdio.h>
#include <stdlib.h>

#include "analysis/summary/capacity.h"
#include "analysis/summary/series.h"
#include "answer.h"
#include "arguments.h"
#include "base/emit.h"
#include "commands/commands.h"
#include "commands/text/cells.h"
#include "commands/text/report.h"
#include "file_rows.h"
#include "io/clock.h"
#include "io/log.h"
#include "io/temp_file.h"

enum {
    MAX_PERIODS = 100000
};

static const char usage[] =
    "Usage: tracecar summary [--since T] [--until T] [--every TIME] [--slo SPEC]\n"
    "                        [--by WHAT] [--all] [--json] [FILE...]\n"
    "\n"
    "Throughput, totals and percentiles of many requests.\n" ARGUMENTS_FILE_HELP
    "\n" ARGUMENTS_TIME_HELP "  --every TIME    a line for each period of this length, such as 1m\n"
    "  --slo SPEC      count those that met any of " SLO_EXAMPLE "\n"
    "  --by WHAT       model, session, route, caller, client, agent, instance, file,\n"
    "                  outcome or concurrency\n"
    "  --all           add the histograms, and the columns that do not fit the "
    "screen\n" ARGUMENTS_JSON_HELP "\n"
    "Examples:\n"
    "  tracecar summary --since today --every 10m\n"
    "  tracecar summary --by model requests.jsonl requests.jsonl.1.gz\n"
    "  tracecar summary --by concurrency --slo ttft=500ms,tpot=50ms\n";

/* Each period is on a line of its own. */
static bool print_json_periods(struct buf *out, const struct breakdown *breakdown,
                               struct group *group)
{
    struct period_series series;
    bool ok = period_series_init(&series, breakdown, group);
    buf_putc(out, '[');
    for (size_t i = 0; ok && i < series.count && !out->error; i++) {
        buf_puts(out, i ? ",\n" : "");
        ok = period_series_write_next(&series, out, NULL, NULL);
        answer_print_so_far(out);
    }
    buf_putc(out, ']');
    period_series_fini(&series);
    return ok;
}

static bool print_json_group(struct buf *out, const struct breakdown *breakdown,
                             struct group *group, const struct capacity *capacity)
{
    if (breakdown->options.by != BY_NOTHING) {
        buf_puts(out, group->index ? ",\n" : "{");
        emit_string(out, report_group_name(group));
        buf_putc(out, ':');
    }
    if (breakdown->options.periods.every_us)
        return print_json_periods(out, breakdown, group);
    buf_putc(out, '{');
    bool ok = group_write_members(out, breakdown, group, capacity);
    buf_putc(out, '}');
    return ok;
}

/* With --by, an object that maps each group's name to its summary, or to its list of periods. */
static bool print_json(struct buf *out, struct breakdown *breakdown)
{
    bool has_names = breakdown->options.by != BY_NOTHING;
    if (!has_names && breakdown->options.periods.every_us)
        return print_json_periods(out, breakdown, NULL);
    struct capacity capacity;
    bool ok = capacity_init(&capacity, breakdown);
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    while (ok && !out->error && group_cursor_next(&cursor)) {
        ok = print_json_group(out, breakdown, &cursor.group, &capacity);
        answer_print_so_far(out);
    }
    buf_puts(out, has_names ? "}" : "");
    capacity_fini(&capacity);
    return group_cursor_end(&cursor) && ok;
}

static bool print_text(struct breakdown *breakdown, bool wants_all)
{
    if (breakdown->options.periods.every_us)
        return report_print_periods(breakdown, wants_all);
    if (breakdown->options.by != BY_NOTHING)
        return report_print_groups(breakdown, wants_all);
    return report_print(breakdown, wants_all);
}

static bool check_periods(const struct breakdown *breakdown)
{
    if (!breakdown->has_range) {
        log_line("--every needs times of arrival, and no request has one " ARRIVAL_KEY);
        return false;
    }
    if (breakdown_has_too_many_periods(breakdown)) {
        log_line("--every would make over %d periods%s from %s to %s; "
                 "make it longer, or use --since and --until",
                 MAX_PERIODS, breakdown->options.by == BY_NOTHING ? "" : " in all groups",
                 cell_local_time(breakdown->first_s).text, cell_local_time(breakdown->last_s).text);
        return false;
    }
    if (breakdown->undated)
        log_line("left out %zu of %zu requests, which have no time of arrival", breakdown->undated,
                 breakdown->requests);
    if (breakdown->dated_ahead)
        log_line("left out %zu of %zu requests, which are dated in the future",
                 breakdown->dated_ahead, breakdown->requests);
    return true;
}

static int summarise(const struct arguments *arguments, struct breakdown *breakdown)
{
    struct buf json = BUF(GIB);
    bool has_periods = breakdown->options.periods.every_us;
    const struct filter *filter = &arguments->filter;
    struct extent extent;
    if (!file_rows_read(arguments->paths, arguments->count, filter, breakdown_add, breakdown,
                        breakdown->spill, has_periods ? &extent : NULL))
        return EXIT_FAILURE;
    if (!groups_sort(&breakdown->groups, SIZE_MAX))
        return answer_finish(&json, spill_problem(breakdown->spill));
    if (has_periods) {
        /* The periods reach out to --since and --until only within the time that the files cover.
         * Outside it, nothing shows that no request arrived. */
        breakdown_cover(breakdown, filter->since_s > extent.first_s ? filter->since_s : NAN,
                        filter->until_s <= extent.last_s ? filter->until_s : NAN);
        if (!check_periods(breakdown))
            return EXIT_FAILURE;
    }
    bool ok = arguments->wants_json ? print_json(&json, breakdown)
                                    : print_text(breakdown, arguments->wants_all);
    return answer_finish(&json, ok ? NULL : spill_problem(breakdown->spill));
}

static int run(const struct arguments *arguments, const struct breakdown_options *options)
{
    struct temp_file temp;
    temp_file_init(&temp, NULL);
    struct spill spill = SPILL(&temp.file, NULL);
    struct breakdown breakdown;
    breakdown_init(&breakdown, options, &spill);
    int status = summarise(arguments, &breakdown);
    breakdown_fini(&breakdown);
    spill_fini(&spill);
    temp_file_fini(&temp);
    return status;
}

static bool read_flag(void *context, int code, const char *value)
{
    struct breakdown_options *options = context;
    if (code == 'e') {
        if (periods_parse(&options->periods, text_of(value), local_time_zone_offset))
            return true;
        log_line("--every: \"%s\" is not " EVERY_EXAMPLES, value);
        return false;
    }
    if (grouping_parse(&options->by, text_of(value)))
        return true;
    log_line("--by: \"%s\" is not one of " GROUPING_NAMES, value);
    return false;
}

int summary_main(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, ARGUMENT_JSON},
                                          {"all", no_argument, NULL, ARGUMENT_ALL},
                                          {"since", required_argument, NULL, ARGUMENT_SINCE},
                                          {"until", required_argument, NULL, ARGUMENT_UNTIL},
                                          {"slo", required_argument, NULL, ARGUMENT_SLO},
                                          {"by", required_argument, NULL, 'b'},
                                          {"every", required_argument, NULL, 'e'},
                                          {"help", optional_argument, NULL, 'h'},
                                          {0}};
    static const struct command_syntax syntax = {usage, flags, read_flag};
    struct breakdown_options options = {.by = BY_NOTHING, .max_periods = MAX_PERIODS};
    struct arguments arguments;
    int status;
    if (!arguments_read(&arguments, &syntax, &options, argc, argv, &status))
        return status;
    options.slo = arguments.slo;
    options.horizon_s = breakdown_horizon_s(&arguments.filter, seconds_of(clock_unix_ns()));
    options.numbers_kinds = !arguments.wants_json;
    if (arguments_default_paths(&arguments, false))
        status = run(&arguments, &options);
    arguments_fini(&arguments);
    return status;
}

/* tracecar summary */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/summary/capacity.h"
#include "analysis/summary/series.h"
#include "answer.h"
#include "base/emit.h"
#include "commands/commands.h"
#include "commands/text/cells.h"
#include "commands/text/report.h"
#include "file_rows.h"
#include "flags.h"
#include "io/clock.h"
#include "io/temp_file.h"
#include "settings/usage.h"

enum {
    MAX_PERIODS = 100000
};

static const char usage[] =
    "Usage: tracecar summary [--since T] [--until T] [--every TIME] [--slo SPEC] [--by WHAT]\n"
    "                        [--json] FILE...\n"
    "\n"
    "Throughput, totals and percentiles of many requests. A FILE is a request log, plain or\n"
    "gzipped, or a data directory; - is standard input.\n"
    "\n"
    "  --since T      only those that arrived from then on: \"2026-12-26 03:00\", or an age, 2h\n"
    "  --until T      only those that arrived before then\n"
    "  --every TIME   a line for each period of this length, such as 1m\n"
    "  --slo SPEC     count those that met any of " SLO_EXAMPLE "\n"
    "  --by WHAT      " GROUPING_NAMES "\n"
    "  --json         print JSON for scripts\n"
    "\n"
    "Examples:\n"
    "  tracecar summary --by model requests.jsonl requests.jsonl.1.gz\n"
    "  tracecar summary --since 2h --every 5m requests.jsonl\n"
    "  tracecar summary --by concurrency --slo ttft=500ms,tpot=50ms requests.jsonl\n";

struct summary_arguments {
    bool json;
    struct filter filter;
    struct breakdown_options options;
};

/* Each period is on a line of its own. */
static bool print_json_periods(struct buf *out, const struct breakdown *breakdown,
                               struct group *group)
{
    struct period_series series;
    bool ok = period_series_init(&series, breakdown, group);
    buf_putc(out, '[');
    for (size_t i = 0; ok && i < series.count && !out->error; i++) {
        buf_puts(out, i ? ",\n" : "");
        ok = period_series_write_next(&series, out, NULL);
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

static bool print_text(struct breakdown *breakdown)
{
    if (breakdown->options.periods.every_us)
        return report_print_periods(breakdown);
    if (breakdown->options.by != BY_NOTHING)
        return report_print_groups(breakdown);
    return report_print(breakdown);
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

static int summarise(const struct summary_arguments *arguments, struct breakdown *breakdown,
                     char **paths, size_t count)
{
    struct buf json = BUF(GIB);
    bool has_periods = breakdown->options.periods.every_us;
    const struct filter *filter = &arguments->filter;
    struct extent extent;
    if (!file_rows_read(paths, count, filter, breakdown_add, breakdown, breakdown->spill,
                        has_periods ? &extent : NULL))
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
    bool ok = arguments->json ? print_json(&json, breakdown) : print_text(breakdown);
    return answer_finish(&json, ok ? NULL : spill_problem(breakdown->spill));
}

static int run(const struct summary_arguments *arguments, char **paths, size_t count)
{
    struct temp_file temp;
    temp_file_init(&temp, NULL);
    struct spill spill = SPILL(&temp.file, NULL);
    struct breakdown breakdown;
    breakdown_init(&breakdown, &arguments->options, &spill);
    int status = summarise(arguments, &breakdown, paths, count);
    breakdown_fini(&breakdown);
    spill_fini(&spill);
    temp_file_fini(&temp);
    return status;
}

static bool read_flag(struct summary_arguments *arguments, int code, char **argv)
{
    struct breakdown_options *options = &arguments->options;
    switch (code) {
    case 'j':
        arguments->json = true;
        return true;
    case 'e':
        if (periods_parse(&options->periods, text_of(optarg), local_time_zone_offset))
            return true;
        log_line("--every: \"%s\" is not " EVERY_EXAMPLES, optarg);
        return false;
    case 'b':
        if (grouping_parse(&options->by, text_of(optarg)))
            return true;
        log_line("--by: \"%s\" is not one of " GROUPING_NAMES, optarg);
        return false;
    default:
        return flags_read_shared(&arguments->filter, &options->slo, code, argv,
                                 "tracecar summary --help");
    }
}

int summary_main(int argc, char **argv)
{
    static const struct option flags[] = {
        {"json", no_argument, NULL, 'j'},        {"by", required_argument, NULL, 'b'},
        {"since", required_argument, NULL, 's'}, {"until", required_argument, NULL, 'u'},
        {"every", required_argument, NULL, 'e'}, {"slo", required_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},        {0}};
    struct summary_arguments arguments = {
        .filter = FILTER_ALL, .options = {.by = BY_NOTHING, .max_periods = MAX_PERIODS}};
    for (int code; (code = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (code == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (!read_flag(&arguments, code, argv))
            return EXIT_USAGE;
    }
    if (!flags_check_range(&arguments.filter))
        return EXIT_USAGE;
    if (optind == argc) {
        log_line("summary needs a request log to read, or - for standard input");
        return EXIT_USAGE;
    }
    arguments.options.horizon_s =
        breakdown_horizon_s(&arguments.filter, seconds_of(clock_unix_ns()));
    arguments.options.numbers_kinds = !arguments.json;
    return run(&arguments, argv + optind, (size_t)(argc - optind));
}

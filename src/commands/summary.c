/* tracecar summary */
#include <getopt.h>
#include <stdlib.h>

#include "analysis/summary/trend.h"
#include "base/emit.h"
#include "commands/commands.h"
#include "commands/text/cells.h"
#include "commands/text/report.h"
#include "question.h"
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
    struct breakdown breakdown;
};

/* Each comes on a line of its own. */
static void print_json_periods(struct buf *out, const struct breakdown *breakdown,
                               const struct group *group)
{
    struct period_series series;
    if (!breakdown_series(breakdown, group, &series))
        buf_fail(out, ERROR_NO_MEMORY);
    buf_putc(out, '[');
    for (size_t i = 0; i < series.count && !out->error; i++) {
        buf_puts(out, i ? ",\n" : "");
        period_write(out, breakdown, &series.periods[i]);
        print_json_so_far(out);
    }
    buf_putc(out, ']');
    free(series.periods);
}

/* With --by, an object from each group's name to what there would be without it. */
static bool print_json(struct buf *out, const struct breakdown *breakdown)
{
    const struct breakdown_options *options = &breakdown->options;
    bool has_names = options->by != BY_NOTHING;
    struct capacity capacity;
    if (!capacity_find(&capacity, breakdown))
        return false;
    for (struct group *group = breakdown->groups; group && !out->error; group = group->hh.next) {
        if (has_names) {
            buf_puts(out, group->hh.prev ? ",\n" : "{");
            emit_string(out, report_name(group));
            buf_putc(out, ':');
        }
        if (options->periods.every_us) {
            print_json_periods(out, breakdown, group);
        } else {
            buf_putc(out, '{');
            group_write_members(out, breakdown, group, &capacity);
            buf_putc(out, '}');
        }
        print_json_so_far(out);
    }
    buf_puts(out, has_names ? "}" : "");
    return true;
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
                 moment_cell(breakdown->first_s).text, moment_cell(breakdown->last_s).text);
        return false;
    }
    if (breakdown->undated)
        log_line("left out %zu of %zu requests, which have no time of arrival", breakdown->undated,
                 breakdown->requests);
    return true;
}

static int run(struct summary_arguments *job, char **paths, size_t count)
{
    struct breakdown *breakdown = &job->breakdown;
    bool has_periods = breakdown->options.periods.every_us;
    const struct filter *filter = &job->filter;
    struct extent extent;
    if (!read_rows(paths, count, filter, breakdown_add, breakdown, has_periods ? &extent : NULL))
        return EXIT_FAILURE;
    if (has_periods) {
        /* Only between a first request and a last is silence known to be silence. */
        breakdown_cover(breakdown, filter->since_s > extent.first_s ? filter->since_s : NAN,
                        filter->until_s <= extent.last_s ? filter->until_s : NAN);
        if (!check_periods(breakdown))
            return EXIT_FAILURE;
    }
    breakdown_sort(breakdown);
    struct buf json = BUF(GIB);
    bool ok = job->json                             ? print_json(&json, breakdown)
              : has_periods                         ? report_print_periods(breakdown)
              : breakdown->options.by != BY_NOTHING ? report_print_groups(breakdown)
                                                    : report_print(breakdown);
    return finish_answer(&json, ok);
}

static bool read_flag(struct summary_arguments *job, int code, char **argv)
{
    struct breakdown_options *options = &job->breakdown.options;
    switch (code) {
    case 'j':
        job->json = true;
        return true;
    case 's':
        return read_time_flag(&job->filter.since_s, "--since", optarg);
    case 'u':
        return read_time_flag(&job->filter.until_s, "--until", optarg);
    case 'o':
        return read_slo_flag(&options->slo, optarg);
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
        usage_report_bad_flag(code, argv, "tracecar summary --help");
        return false;
    }
}

int summary_main(int argc, char **argv)
{
    static const struct option flags[] = {
        {"json", no_argument, NULL, 'j'},        {"by", required_argument, NULL, 'b'},
        {"since", required_argument, NULL, 's'}, {"until", required_argument, NULL, 'u'},
        {"every", required_argument, NULL, 'e'}, {"slo", required_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},        {0}};
    struct summary_arguments job = {
        .filter = FILTER_ALL, .breakdown.options = {.by = BY_NOTHING, .max_periods = MAX_PERIODS}};
    for (int code; (code = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (code == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (!read_flag(&job, code, argv))
            return EXIT_USAGE;
    }
    if (!check_range(&job.filter))
        return EXIT_USAGE;
    if (optind == argc) {
        log_line("summary needs a request log to read, or - for standard input");
        return EXIT_USAGE;
    }
    int status = run(&job, argv + optind, (size_t)(argc - optind));
    breakdown_fini(&job.breakdown);
    return status;
}

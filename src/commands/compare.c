/* tracecar compare */
#include <getopt.h>
#include <stdlib.h>

#include "commands/commands.h"
#include "commands/text/cells.h"
#include "commands/text/report.h"
#include "question.h"
#include "settings/usage.h"

static const char usage[] =
    "Usage: tracecar compare [--slo SPEC] [--json] BEFORE AFTER\n"
    "       tracecar compare --split-at T [--since T] [--until T] [--slo SPEC] [--json] FILE...\n"
    "\n"
    "Two runs side by side, and which changes are more than noise. Each is a request log, plain\n"
    "or gzipped, or a data directory; - is standard input.\n"
    "\n"
    "  --split-at T   compare the requests that arrived before this time with the rest\n"
    "  --since T      only those that arrived from then on: \"2026-12-26 03:00\", or an age, 2h\n"
    "  --until T      only those that arrived before then\n"
    "  --slo SPEC     also compare how many met any of " SLO_EXAMPLE "\n"
    "  --json         print JSON for scripts\n"
    "\n"
    "Examples:\n"
    "  tracecar compare --slo ttft=500ms before.jsonl after.jsonl\n"
    "  tracecar compare --since 2d --split-at 1d requests.jsonl\n";

struct compare_arguments {
    bool json;
    struct filter filter;
    struct slo slo;
    double split_s; /* NAN for two files */
    double first_s, last_s;
    struct rows runs[2];
};

static bool add_to_run(void *rows, const struct summary_row *row)
{
    return rows_add(rows, row);
}

static bool add_to_either(void *context, const struct summary_row *row)
{
    struct compare_arguments *job = context;
    job->first_s = fmin(job->first_s, row->arrival_s);
    job->last_s = fmax(job->last_s, row->arrival_s);
    return isnan(row->arrival_s) ||
           rows_add(&job->runs[row->arrival_s < job->split_s ? BEFORE : AFTER], row);
}

static bool read_runs(struct compare_arguments *job, char **paths, size_t count)
{
    if (isnan(job->split_s))
        return read_rows(&paths[BEFORE], 1, &job->filter, add_to_run, &job->runs[BEFORE], NULL) &&
               read_rows(&paths[AFTER], 1, &job->filter, add_to_run, &job->runs[AFTER], NULL);
    if (!read_rows(paths, count, &job->filter, add_to_either, job, NULL))
        return false;
    if (job->runs[BEFORE].count && job->runs[AFTER].count)
        return true;
    if (isnan(job->first_s))
        log_line("--split-at needs times of arrival, and no request has one " ARRIVAL_KEY);
    else
        log_line("--split-at: %s leaves one side empty; the requests arrived from %s to %s",
                 moment_cell(job->split_s).text, moment_cell(job->first_s).text,
                 moment_cell(job->last_s).text);
    return false;
}

static int run(struct compare_arguments *job, char **paths, size_t count)
{
    if (!read_runs(job, paths, count))
        return EXIT_FAILURE;
    struct comparison comparison;
    struct buf json = BUF(MIB);
    bool ok = comparison_init(&comparison, job->runs, &job->slo);
    if (ok && job->json)
        comparison_write(&json, &comparison);
    else if (ok)
        report_print_comparison(&comparison);
    comparison_fini(&comparison);
    return finish_answer(&json, ok);
}

static bool read_flag(struct compare_arguments *job, int code, char **argv)
{
    switch (code) {
    case 'j':
        job->json = true;
        return true;
    case 'a':
        return read_time_flag(&job->split_s, "--split-at", optarg);
    case 's':
        return read_time_flag(&job->filter.since_s, "--since", optarg);
    case 'u':
        return read_time_flag(&job->filter.until_s, "--until", optarg);
    case 'o':
        return read_slo_flag(&job->slo, optarg);
    default:
        usage_report_bad_flag(code, argv, "tracecar compare --help");
        return false;
    }
}

int compare_main(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, 'j'},
                                          {"split-at", required_argument, NULL, 'a'},
                                          {"since", required_argument, NULL, 's'},
                                          {"until", required_argument, NULL, 'u'},
                                          {"slo", required_argument, NULL, 'o'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    struct compare_arguments job = {
        .filter = FILTER_ALL, .split_s = NAN, .first_s = NAN, .last_s = NAN};
    for (int code; (code = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (code == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (!read_flag(&job, code, argv))
            return EXIT_USAGE;
    }
    char **paths = argv + optind;
    size_t count = (size_t)(argc - optind);
    if (!check_range(&job.filter))
        return EXIT_USAGE;
    if (isnan(job.split_s) ? count != 2 : count == 0) {
        log_line("compare needs two request logs, BEFORE and AFTER, or --split-at and one or more");
        return EXIT_USAGE;
    }
    if (count == 2 && strcmp(paths[BEFORE], "-") == 0 && strcmp(paths[AFTER], "-") == 0) {
        log_line("only one of the two can be standard input");
        return EXIT_USAGE;
    }
    int status = run(&job, paths, count);
    rows_fini(&job.runs[BEFORE]);
    rows_fini(&job.runs[AFTER]);
    return status;
}

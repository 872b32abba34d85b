/* tracecar compare */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "answer.h"
#include "commands/commands.h"
#include "commands/text/cells.h"
#include "commands/text/report.h"
#include "file_rows.h"
#include "flags.h"
#include "io/temp_file.h"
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
    double split_s;         /* NAN for two files */
    double first_s, last_s; /* the arrivals seen, for the message about an empty side */
    struct spill spill;
    struct rows runs[2];
};

static bool add_to_run(struct compare_arguments *arguments, size_t side,
                       const struct summary_row *row)
{
    return rows_add(&arguments->runs[side], &arguments->spill, row);
}

static bool add_to_before(void *arguments, const struct summary_row *row)
{
    return add_to_run(arguments, BEFORE, row);
}

static bool add_to_after(void *arguments, const struct summary_row *row)
{
    return add_to_run(arguments, AFTER, row);
}

static bool add_to_either(void *context, const struct summary_row *row)
{
    struct compare_arguments *arguments = context;
    arguments->first_s = fmin(arguments->first_s, row->arrival_s);
    arguments->last_s = fmax(arguments->last_s, row->arrival_s);
    if (isnan(row->arrival_s))
        return true;
    return add_to_run(arguments, row->arrival_s < arguments->split_s ? BEFORE : AFTER, row);
}

static bool read_runs(struct compare_arguments *arguments, char **paths, size_t count)
{
    if (isnan(arguments->split_s))
        return file_rows_read_pair(paths, &arguments->filter,
                                   (row_visitor *[]){add_to_before, add_to_after}, arguments,
                                   &arguments->spill);
    if (!file_rows_read(paths, count, &arguments->filter, add_to_either, arguments,
                        &arguments->spill, NULL))
        return false;
    if (rows_count(&arguments->runs[BEFORE]) && rows_count(&arguments->runs[AFTER]))
        return true;
    if (isnan(arguments->first_s))
        log_line("--split-at needs times of arrival, and no request has one " ARRIVAL_KEY);
    else
        log_line("--split-at: %s leaves one side empty; the requests arrived from %s to %s",
                 cell_local_time(arguments->split_s).text, cell_local_time(arguments->first_s).text,
                 cell_local_time(arguments->last_s).text);
    return false;
}

static int run(struct compare_arguments *arguments, char **paths, size_t count)
{
    if (!read_runs(arguments, paths, count))
        return EXIT_FAILURE;
    struct comparison comparison;
    struct buf json = BUF(MIB);
    bool ok = comparison_init(&comparison, arguments->runs, &arguments->slo);
    if (ok && arguments->json)
        comparison_write(&json, &comparison);
    else if (ok)
        report_print_comparison(&comparison);
    comparison_fini(&comparison);
    return answer_finish(&json, ok ? NULL : spill_problem(&arguments->spill));
}

static bool read_flag(struct compare_arguments *arguments, int code, char **argv)
{
    switch (code) {
    case 'j':
        arguments->json = true;
        return true;
    case 'a':
        return flags_read_time(&arguments->split_s, "--split-at", optarg);
    case 's':
        return flags_read_time(&arguments->filter.since_s, "--since", optarg);
    case 'u':
        return flags_read_time(&arguments->filter.until_s, "--until", optarg);
    case 'o':
        return flags_read_slo(&arguments->slo, optarg);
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
    struct compare_arguments arguments = {
        .filter = FILTER_ALL, .split_s = NAN, .first_s = NAN, .last_s = NAN};
    for (int code; (code = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (code == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (!read_flag(&arguments, code, argv))
            return EXIT_USAGE;
    }
    char **paths = argv + optind;
    size_t count = (size_t)(argc - optind);
    if (!flags_check_range(&arguments.filter))
        return EXIT_USAGE;
    if (isnan(arguments.split_s) ? count != 2 : count == 0) {
        log_line("compare needs two request logs, BEFORE and AFTER, or --split-at and one or more");
        return EXIT_USAGE;
    }
    if (count == 2 && strcmp(paths[BEFORE], "-") == 0 && strcmp(paths[AFTER], "-") == 0) {
        log_line("only one of the two can be standard input");
        return EXIT_USAGE;
    }
    struct temp_file temp;
    temp_file_init(&temp, NULL);
    arguments.spill = SPILL(&temp.file, NULL);
    int status = run(&arguments, paths, count);
    rows_fini(&arguments.runs[BEFORE]);
    rows_fini(&arguments.runs[AFTER]);
    spill_fini(&arguments.spill);
    temp_file_fini(&temp);
    return status;
}

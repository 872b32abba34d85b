/* tracecar compare */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/summary/kinds.h"
#include "answer.h"
#include "commands/commands.h"
#include "commands/text/cells.h"
#include "commands/text/report.h"
#include "file_rows.h"
#include "file_runs.h"
#include "files.h"
#include "flags.h"
#include "io/temp_file.h"
#include "settings/usage.h"

enum {
    MAX_SEARCHED_RUNS = 1000 /* for the last two that had requests */
};

static const char usage[] =
    "Usage: tracecar compare [--slo SPEC] [--json] BEFORE AFTER\n"
    "       tracecar compare --split-at T [--since T] [--until T] [--slo SPEC] [--json] FILE...\n"
    "       tracecar compare --split-at restart [--until T] [--slo SPEC] [--json] DATA_DIR\n"
    "\n"
    "Two runs side by side, and which changes are more than noise. Each is a request log, plain\n"
    "or gzipped, or a data directory; - is standard input.\n"
    "\n"
    "  --split-at T   compare the requests that arrived before this time with the rest; with\n"
    "                 \"restart\", the engine's last two runs, and the settings that differ\n"
    "  --since T      only those that arrived from then on: \"2026-12-26 03:00\", or an age, 2h\n"
    "  --until T      only those that arrived before then\n"
    "  --slo SPEC     also compare how many met any of " SLO_EXAMPLE "\n"
    "  --json         print JSON for scripts\n"
    "\n"
    "Examples:\n"
    "  tracecar compare --slo ttft=500ms before.jsonl after.jsonl\n"
    "  tracecar compare --since 2d --split-at 1d requests.jsonl\n"
    "  tracecar compare --split-at restart data\n";

struct compare_arguments {
    bool json;
    struct filter filter;
    struct slo slo;
    bool splits_at_restart;
    double split_s;         /* NAN unless it splits at a time */
    double first_s, last_s; /* the arrivals seen, for the message about an empty side */
    struct spill spill;
    struct kinds kinds;
    struct rows runs[2];
    struct queue kept_runs[2];
    const struct engine_run *engine_runs[2]; /* among those; NULL if it is not known */
};

static bool add_to_run(struct compare_arguments *arguments, size_t side,
                       const struct summary_row *row)
{
    struct summary_row numbered = *row;
    if (!kinds_number(&arguments->kinds, &numbered))
        return false;
    return rows_add(&arguments->runs[side], &arguments->spill, &numbered);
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

/* Takes the latest runs in which any request arrived, so a start that failed at once is passed
 * over.
 */
static bool read_last_two_runs(struct compare_arguments *arguments, struct history *history)
{
    const struct queue *kept = &arguments->kept_runs[AFTER];
    struct filter filter = arguments->filter;
    for (size_t i = 0; i < kept->count && !arguments->engine_runs[BEFORE]; i++) {
        const struct engine_run *run = &((const struct kept_run *)queue_at(kept, i))->run;
        size_t side = arguments->engine_runs[AFTER] ? BEFORE : AFTER;
        filter.since_s = fmax(arguments->filter.since_s, seconds_of(run->start_unix_ns));
        if (run->end_unix_ns)
            filter.until_s = fmin(filter.until_s, seconds_of(run->end_unix_ns));
        if (!history_rows(history, &filter, side == BEFORE ? add_to_before : add_to_after,
                          arguments))
            return false;
        if (rows_count(&arguments->runs[side]))
            arguments->engine_runs[side] = run;
        filter.until_s = fmin(filter.until_s, filter.since_s);
    }
    return true;
}

static bool read_around_restart(struct compare_arguments *arguments, char *path)
{
    struct history *history = files_open(&path, 1, FILES_READ_AGAIN);
    if (!history)
        return false;
    struct queue *kept = &arguments->kept_runs[AFTER];
    bool ok = file_runs_read(&path, 1, &arguments->filter, MAX_SEARCHED_RUNS, kept);
    if (ok && !read_last_two_runs(arguments, history)) {
        log_line("%s",
                 arguments->spill.problem ? arguments->spill.problem : history_problem(history));
        ok = false;
    }
    history_free(history);
    if (!ok)
        return false;
    if (!arguments->engine_runs[BEFORE]) {
        log_line("--split-at restart needs two runs of the engine with requests, and %s has %s%s",
                 path, arguments->engine_runs[AFTER] ? "one" : "none",
                 isfinite(arguments->filter.since_s) || isfinite(arguments->filter.until_s)
                     ? " in that time"
                     : "");
        return false;
    }
    const struct kept_run *latest = queue_at(kept, 0);
    if (&latest->run != arguments->engine_runs[AFTER])
        log_line("the run that began at %s has no requests, so two earlier ones are compared",
                 cell_local_time(seconds_of(latest->run.start_unix_ns)).text);
    return true;
}

static bool read_runs(struct compare_arguments *arguments, char **paths, size_t count)
{
    if (arguments->splits_at_restart)
        return read_around_restart(arguments, paths[0]);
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

/* A side's run is known if its files have just one in its time. A request log names no run, so a
 * side that has one among its files has none. */
static bool find_engine_run(struct compare_arguments *arguments, size_t side,
                            const struct summary *summary, char **paths, size_t count)
{
    struct queue *kept = &arguments->kept_runs[side];
    struct filter filter = FILTER_ALL;
    filter.since_s = summary->first_arrival_s;
    filter.until_s = summary->last_arrival_s;
    for (size_t i = 0; i < count; i++) {
        if (!files_is_directory(paths[i]))
            return true;
    }
    if (!file_runs_read(paths, count, &filter, 2, kept))
        return false;
    if (kept->count == 1)
        arguments->engine_runs[side] = &((const struct kept_run *)queue_at(kept, 0))->run;
    return true;
}

static bool find_run_changes(struct run_changes *changes, struct compare_arguments *arguments,
                             const struct comparison *comparison, char **paths, size_t count)
{
    const struct engine_run **runs = arguments->engine_runs;
    bool is_pair = isnan(arguments->split_s);
    for (size_t side = BEFORE; side <= AFTER && !arguments->splits_at_restart; side++) {
        if (!find_engine_run(arguments, side, &comparison->runs[side],
                             is_pair ? &paths[side] : paths, is_pair ? 1 : count))
            return false;
    }
    if (!runs[BEFORE] || !runs[AFTER] ||
        memcmp(&runs[BEFORE]->id, &runs[AFTER]->id, sizeof(struct span_id)) == 0)
        return true;
    return run_changes_init(changes, runs[BEFORE], runs[AFTER]);
}

static int run(struct compare_arguments *arguments, char **paths, size_t count)
{
    if (!read_runs(arguments, paths, count))
        return EXIT_FAILURE;
    struct comparison comparison;
    struct run_changes changes = {0};
    struct buf json = BUF(MIB);
    bool ok = comparison_init(&comparison, arguments->runs, &arguments->slo);
    if (ok)
        ok = find_run_changes(&changes, arguments, &comparison, paths, count);
    if (ok && arguments->json)
        comparison_write(&json, &comparison, &changes);
    else if (ok)
        report_print_comparison(&comparison, &changes);
    run_changes_fini(&changes);
    comparison_fini(&comparison);
    return answer_finish(&json, ok ? NULL : spill_problem(&arguments->spill));
}

static bool check_paths(const struct compare_arguments *arguments, char **paths, size_t count)
{
    if (arguments->splits_at_restart) {
        if (count == 1 && files_is_directory(paths[0]))
            return true;
        log_line("--split-at restart needs one data directory, since only --data-dir keeps the "
                 "engine's runs; for a request log, give the time of the restart");
        return false;
    }
    if (isnan(arguments->split_s) ? count != 2 : count == 0) {
        log_line("compare needs two request logs, BEFORE and AFTER, or --split-at and one or more");
        return false;
    }
    if (count == 2 && strcmp(paths[BEFORE], "-") == 0 && strcmp(paths[AFTER], "-") == 0) {
        log_line("only one of the two can be standard input");
        return false;
    }
    return true;
}

static bool read_flag(struct compare_arguments *arguments, int code, char **argv)
{
    switch (code) {
    case 'j':
        arguments->json = true;
        return true;
    case 'a':
        arguments->splits_at_restart = text_is_nocase(text_trim(text_of(optarg)), "restart");
        if (arguments->splits_at_restart)
            return true;
        return flags_read_time(&arguments->split_s, "--split-at", optarg);
    default:
        return flags_read_shared(&arguments->filter, &arguments->slo, code, argv,
                                 "tracecar compare --help");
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
    struct compare_arguments arguments = {.filter = FILTER_ALL,
                                          .split_s = NAN,
                                          .first_s = NAN,
                                          .last_s = NAN,
                                          .kinds.ignores_instance = true};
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
    if (!check_paths(&arguments, paths, count))
        return EXIT_USAGE;
    struct temp_file temp;
    temp_file_init(&temp, NULL);
    arguments.spill = SPILL(&temp.file, NULL);
    int status = run(&arguments, paths, count);
    for (size_t side = BEFORE; side <= AFTER; side++) {
        rows_fini(&arguments.runs[side]);
        kept_runs_free(&arguments.kept_runs[side]);
    }
    kinds_fini(&arguments.kinds);
    spill_fini(&arguments.spill);
    temp_file_fini(&temp);
    return status;
}

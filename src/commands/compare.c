/* tracecar compare */
#include <stdio.h>
#include <stdlib.h>

#include "analysis/summary/kinds.h"
#include "answer.h"
#include "arguments.h"
#include "commands/commands.h"
#include "commands/text/cells.h"
#include "commands/text/report.h"
#include "file_rows.h"
#include "files.h"
#include "history/reporting.h"
#include "io/temp_file.h"
#include "settings/usage.h"

enum {
    MAX_SEARCHED_RUNS = 1000 /* for the last two that had requests */
};

static const char usage[] =
    "Usage: tracecar compare [flags]\n"
    "       tracecar compare [flags] BEFORE AFTER\n"
    "       tracecar compare [flags] --split-at T [FILE...]\n"
    "\n"
    "Two runs side by side, and which changes are more than noise. By itself, it says\n"
    "whether the engine's last restart helped.\n" ARGUMENTS_FILE_HELP "\n"
    "  --split-at T    compare the requests from before then with the rest; with\n"
    "                  restart, the engine's last two runs, and how they "
    "differ\n" ARGUMENTS_TIME_HELP "  --slo SPEC      also compare how many met " SLO_EXAMPLE "\n"
    "  --all           add the figures that did not change, and the method\n" ARGUMENTS_JSON_HELP
    "\n"
    "Examples:\n"
    "  tracecar compare\n"
    "  tracecar compare --since yesterday --split-at today\n"
    "  tracecar compare --slo ttft=500ms before.jsonl after.jsonl\n";

struct comparing {
    struct arguments arguments;
    bool splits_at_restart;
    double split_s;         /* NAN unless it splits at a time */
    double first_s, last_s; /* the arrivals seen, for the message about an empty side */
    struct spill spill;
    struct kinds kinds;
    struct rows runs[2];
    struct queue kept_runs[2];
    const struct engine_run *engine_runs[2]; /* among those; NULL if it is not known */
    struct filter run_filters[2];            /* the requests of those, around a restart */
    struct trouble_changes troubles;
};

static bool add_to_run(struct comparing *comparing, size_t side, const struct summary_row *row)
{
    struct summary_row numbered = *row;
    if (!kinds_number(&comparing->kinds, &numbered))
        return false;
    return rows_add(&comparing->runs[side], &comparing->spill, &numbered);
}

static bool add_to_before(void *comparing, const struct summary_row *row)
{
    return add_to_run(comparing, BEFORE, row);
}

static bool add_to_after(void *comparing, const struct summary_row *row)
{
    return add_to_run(comparing, AFTER, row);
}

static bool add_to_either(void *context, const struct summary_row *row)
{
    struct comparing *comparing = context;
    comparing->first_s = fmin(comparing->first_s, row->arrival_s);
    comparing->last_s = fmax(comparing->last_s, row->arrival_s);
    if (isnan(row->arrival_s))
        return true;
    return add_to_run(comparing, row->arrival_s < comparing->split_s ? BEFORE : AFTER, row);
}

/* Takes the latest runs in which any request arrived, so a start that failed at once is passed
 * over. */
static bool read_last_two_runs(struct comparing *comparing, struct history *history)
{
    const struct queue *kept = &comparing->kept_runs[AFTER];
    struct filter filter = comparing->arguments.filter;
    for (size_t i = 0; i < kept->count && !comparing->engine_runs[BEFORE]; i++) {
        const struct engine_run *run = &((const struct kept_run *)queue_at(kept, i))->run;
        size_t side = comparing->engine_runs[AFTER] ? BEFORE : AFTER;
        filter.since_s = fmax(comparing->arguments.filter.since_s, seconds_of(run->start_unix_ns));
        if (run->end_unix_ns)
            filter.until_s = fmin(filter.until_s, seconds_of(run->end_unix_ns));
        if (!history_rows(history, &filter, side == BEFORE ? add_to_before : add_to_after,
                          comparing))
            return false;
        if (rows_count(&comparing->runs[side])) {
            comparing->engine_runs[side] = run;
            comparing->run_filters[side] = filter;
        }
        filter.until_s = fmin(filter.until_s, filter.since_s);
    }
    return true;
}

/* Prints the reason before it returns false. */
static bool find_troubles(struct comparing *comparing, struct history *history, size_t side)
{
    struct reported reported = {0};
    const char *problem = history_report(history, &comparing->run_filters[side],
                                         &comparing->arguments.slo, &reported);
    if (problem)
        log_line("%s", problem);
    else
        trouble_changes_add(&comparing->troubles, side, reported.report);
    reported_fini(&reported);
    return !problem;
}

static bool read_around_restart(struct comparing *comparing, char *path)
{
    struct history *history = files_open(&path, 1, FILES_READ_AGAIN);
    if (!history)
        return false;
    struct queue *kept = &comparing->kept_runs[AFTER];
    bool ok = files_read_runs(&path, 1, &comparing->arguments.filter, MAX_SEARCHED_RUNS, kept);
    if (ok && !read_last_two_runs(comparing, history)) {
        log_line("%s",
                 comparing->spill.problem ? comparing->spill.problem : history_problem(history));
        ok = false;
    }
    for (size_t side = BEFORE; ok && comparing->engine_runs[BEFORE] && side <= AFTER; side++)
        ok = find_troubles(comparing, history, side);
    history_free(history);
    if (!ok)
        return false;
    if (!comparing->engine_runs[BEFORE]) {
        log_line("comparing across a restart needs two runs of the engine with requests, and %s "
                 "has %s%s",
                 path, comparing->engine_runs[AFTER] ? "one" : "none",
                 isfinite(comparing->arguments.filter.since_s) ||
                         isfinite(comparing->arguments.filter.until_s)
                     ? " in that time"
                     : "");
        log_line("restart it and send it requests, or give a time with --split-at");
        return false;
    }
    const struct kept_run *latest = queue_at(kept, 0);
    if (&latest->run != comparing->engine_runs[AFTER])
        log_line("the run that began at %s has no requests, so two earlier ones are compared",
                 cell_local_time(seconds_of(latest->run.start_unix_ns)).text);
    return true;
}

static bool read_runs(struct comparing *comparing, char **paths, size_t count)
{
    if (comparing->splits_at_restart)
        return read_around_restart(comparing, paths[0]);
    if (isnan(comparing->split_s))
        return file_rows_read_pair(paths, &comparing->arguments.filter,
                                   (row_visitor *[]){add_to_before, add_to_after}, comparing,
                                   &comparing->spill);
    if (!file_rows_read(paths, count, &comparing->arguments.filter, add_to_either, comparing,
                        &comparing->spill, NULL))
        return false;
    if (rows_count(&comparing->runs[BEFORE]) && rows_count(&comparing->runs[AFTER]))
        return true;
    if (isnan(comparing->first_s))
        log_line("--split-at needs times of arrival, and no request has one " ARRIVAL_KEY);
    else
        log_line("--split-at: %s leaves one side empty; the requests arrived from %s to %s",
                 cell_local_time(comparing->split_s).text, cell_local_time(comparing->first_s).text,
                 cell_local_time(comparing->last_s).text);
    return false;
}

/* A side's run is known if its files have just one in its time. A request log names no run, so a
 * side that has one among its files has none. */
static bool find_engine_run(struct comparing *comparing, size_t side, const struct summary *summary,
                            char **paths, size_t count)
{
    struct queue *kept = &comparing->kept_runs[side];
    struct filter filter = FILTER_ALL;
    filter.since_s = summary->first_arrival_s;
    filter.until_s = summary->last_arrival_s;
    for (size_t i = 0; i < count; i++) {
        if (!files_keeps_runs(paths[i]))
            return true;
    }
    if (!files_read_runs(paths, count, &filter, 2, kept))
        return false;
    if (kept->count == 1)
        comparing->engine_runs[side] = &((const struct kept_run *)queue_at(kept, 0))->run;
    return true;
}

static bool find_run_changes(struct run_changes *changes, struct comparing *comparing,
                             const struct comparison *comparison, char **paths, size_t count)
{
    const struct engine_run **runs = comparing->engine_runs;
    bool is_pair = isnan(comparing->split_s);
    for (size_t side = BEFORE; side <= AFTER && !comparing->splits_at_restart; side++) {
        if (!find_engine_run(comparing, side, &comparison->runs[side],
                             is_pair ? &paths[side] : paths, is_pair ? 1 : count))
            return false;
    }
    if (!runs[BEFORE] || !runs[AFTER] ||
        memcmp(&runs[BEFORE]->id, &runs[AFTER]->id, sizeof(struct span_id)) == 0)
        return true;
    return run_changes_init(changes, runs[BEFORE], runs[AFTER]);
}

static int run(struct comparing *comparing, char **paths, size_t count)
{
    if (!read_runs(comparing, paths, count))
        return EXIT_FAILURE;
    struct comparison comparison;
    struct run_changes changes = {0};
    struct buf json = BUF(MIB);
    bool ok = comparison_init(&comparison, comparing->runs, &comparing->arguments.slo);
    if (ok)
        ok = find_run_changes(&changes, comparing, &comparison, paths, count);
    if (ok && comparing->arguments.wants_json)
        comparison_write(&json, &comparison, &changes, &comparing->troubles);
    else if (ok)
        report_print_comparison(&comparison, &changes, &comparing->troubles,
                                comparing->arguments.wants_all);
    run_changes_fini(&changes);
    comparison_fini(&comparison);
    return answer_finish(&json, ok ? NULL : spill_problem(&comparing->spill));
}

static bool check_paths(const struct comparing *comparing, char **paths, size_t count)
{
    if (comparing->splits_at_restart) {
        if (count == 1 && files_keeps_runs(paths[0]))
            return true;
        log_line("--split-at restart needs one data directory or sidecar, since only those keep "
                 "the engine's runs; for a request log, give the time of the restart");
        return false;
    }
    if (isnan(comparing->split_s) && count != 2) {
        log_line("compare needs two request logs, BEFORE and AFTER, or --split-at and one or more");
        return false;
    }
    if (count == 2 && strcmp(paths[BEFORE], "-") == 0 && strcmp(paths[AFTER], "-") == 0) {
        log_line("only one of the two can be standard input");
        return false;
    }
    return true;
}

static bool choose_paths(struct comparing *comparing)
{
    struct arguments *arguments = &comparing->arguments;
    bool has_one_history = arguments->count == 1 && files_keeps_runs(arguments->paths[0]);
    if (isnan(comparing->split_s) && (!arguments->count || has_one_history))
        comparing->splits_at_restart = true;
    if (!arguments_default_paths(arguments, comparing->splits_at_restart))
        return false;
    return check_paths(comparing, arguments->paths, arguments->count);
}

static bool read_split(void *context, int code, const char *value)
{
    (void)code;
    struct comparing *comparing = context;
    comparing->splits_at_restart = text_is_nocase(text_trim(text_of(value)), "restart");
    if (comparing->splits_at_restart)
        return true;
    return arguments_read_time(&comparing->split_s, "--split-at", value);
}

int compare_main(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, ARGUMENT_JSON},
                                          {"all", no_argument, NULL, ARGUMENT_ALL},
                                          {"since", required_argument, NULL, ARGUMENT_SINCE},
                                          {"until", required_argument, NULL, ARGUMENT_UNTIL},
                                          {"slo", required_argument, NULL, ARGUMENT_SLO},
                                          {"split-at", required_argument, NULL, 'a'},
                                          {"help", optional_argument, NULL, 'h'},
                                          {0}};
    static const struct command_syntax syntax = {usage, flags, read_split};
    struct comparing comparing = {
        .split_s = NAN, .first_s = NAN, .last_s = NAN, .kinds.ignores_instance = true};
    int status;
    if (!arguments_read(&comparing.arguments, &syntax, &comparing, argc, argv, &status))
        return status;
    struct temp_file temp;
    temp_file_init(&temp, NULL);
    comparing.spill = SPILL(&temp.file, NULL);
    if (choose_paths(&comparing))
        status = run(&comparing, comparing.arguments.paths, comparing.arguments.count);
    for (size_t side = BEFORE; side <= AFTER; side++) {
        rows_fini(&comparing.runs[side]);
        kept_runs_free(&comparing.kept_runs[side]);
    }
    kinds_fini(&comparing.kinds);
    spill_fini(&comparing.spill);
    temp_file_fini(&temp);
    arguments_fini(&comparing.arguments);
    return status;
}

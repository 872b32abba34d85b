#include "arguments.h"

#include <stdio.h>
#include <stdlib.h>

#include "commands/text/cells.h"
#include "files.h"
#include "history/disk/archive_source.h"
#include "io/clock.h"
#include "settings/usage.h"

static bool read_slo(struct slo *slo, const char *value)
{
    const char *problem = slo_parse(slo, text_of(value));
    if (problem)
        log_line("--slo: \"%s\" %s", value, problem);
    return !problem;
}

bool arguments_read_time(double *unix_s, const char *flag, const char *value)
{
    bool ok = local_time_parse(text_of(value), seconds_of(clock_unix_ns()), unix_s);
    if (!ok)
        log_line("%s: \"%s\" is not " LOCAL_TIME_EXAMPLES, flag, value);
    return ok;
}

static bool read_shared_flag(struct arguments *arguments, int code, const char *value)
{
    switch (code) {
    case ARGUMENT_JSON:
        arguments->wants_json = true;
        return true;
    case ARGUMENT_ALL:
        arguments->wants_all = true;
        return true;
    case ARGUMENT_SINCE:
        return arguments_read_time(&arguments->filter.since_s, "--since", value);
    case ARGUMENT_UNTIL:
        return arguments_read_time(&arguments->filter.until_s, "--until", value);
    default:
        return read_slo(&arguments->slo, value);
    }
}

static bool check_range(const struct filter *filter)
{
    if (filter->since_s >= filter->until_s)
        log_line("--since (%s) must be before --until (%s), as in --since 2h --until 1h",
                 cell_local_time(filter->since_s).text, cell_local_time(filter->until_s).text);
    return filter->since_s < filter->until_s;
}

bool arguments_read(struct arguments *arguments, const struct command_syntax *syntax, void *context,
                    int argc, char **argv, int *status)
{
    char help_command[64];
    snprintf(help_command, sizeof(help_command), "tracecar %s --help", argv[0]);
    *arguments = (struct arguments){.command = argv[0], .filter = FILTER_ALL};
    *status = EXIT_USAGE;
    for (int code; (code = getopt_long(argc, argv, ":h", syntax->flags, NULL)) != -1;) {
        bool goes_on = false;
        if (code == 'h') {
            fputs(syntax->usage, stdout);
            *status = EXIT_SUCCESS;
        } else if (code == ':' || code == '?') {
            usage_report_bad_flag(code, argv, help_command);
        } else if (code >= ARGUMENT_JSON) {
            goes_on = read_shared_flag(arguments, code, optarg);
        } else {
            goes_on = syntax->read_flag(context, code, optarg);
        }
        if (!goes_on)
            return false;
    }
    arguments->paths = argv + optind;
    arguments->count = (size_t)(argc - optind);
    return check_range(&arguments->filter);
}

void arguments_fini(struct arguments *arguments)
{
    if (arguments->defaults.count)
        free(arguments->paths);
    default_dirs_fini(&arguments->defaults);
}

/* One that cannot be read must not keep the user from the others. */
static bool is_worth_reading(const char *path, bool needs_requests)
{
    char problem[512];
    struct source *source = archive_source_open(path, problem, sizeof(problem));
    if (!source) {
        log_line("leaving out %s", problem);
        return false;
    }
    struct extent extent = {0};
    bool is_empty = false;
    if (needs_requests)
        is_empty = source->methods->extent(source, &extent) && !extent.requests;
    source->methods->free(source);
    return !is_empty;
}

static void say_nothing_is_kept(const char *command)
{
    char root[PATH_MAX];
    const char *problem = default_dirs_find_root(root);
    if (problem)
        log_line("there is no default history, since %s", problem);
    else
        log_line("no requests are kept in %s yet", root);
    fprintf(stderr,
            "To keep some, put tracecar before the engine's command:\n"
            "    tracecar -- ollama serve\n"
            "Or give a data directory, a request log, or a running sidecar's URL:\n"
            "    tracecar %s%s http://127.0.0.1:8711\n",
            command, strcmp(command, "explain") == 0 ? " slowest" : "");
}

/* 0 if it has no run in that time. */
static int64_t last_start_unix_ns(char *path, const struct filter *filter)
{
    struct queue runs = {0};
    int64_t start_unix_ns = 0;
    if (files_read_runs(&path, 1, filter, 1, &runs) && runs.count)
        start_unix_ns = ((const struct kept_run *)queue_at(&runs, 0))->run.start_unix_ns;
    kept_runs_free(&runs);
    return start_unix_ns;
}

static void keep_last_started(struct arguments *arguments)
{
    int64_t latest_unix_ns = 0;
    for (size_t i = 0; i < arguments->count; i++) {
        int64_t start_unix_ns = last_start_unix_ns(arguments->paths[i], &arguments->filter);
        if (start_unix_ns > latest_unix_ns) {
            latest_unix_ns = start_unix_ns;
            arguments->paths[0] = arguments->paths[i];
        }
    }
    arguments->count = 1;
}

bool arguments_default_paths(struct arguments *arguments, bool wants_latest)
{
    struct default_dirs *dirs = &arguments->defaults;
    if (arguments->count)
        return true;
    arguments->paths = NULL;
    bool ok = default_dirs_list(dirs);
    if (ok && dirs->count) {
        arguments->paths = calloc(dirs->count, sizeof(*arguments->paths));
        ok = arguments->paths != NULL;
    }
    if (!ok) {
        log_line("out of memory");
        return false;
    }
    for (size_t i = 0; i < dirs->count; i++) {
        if (is_worth_reading(dirs->items[i].path, wants_latest))
            arguments->paths[arguments->count++] = dirs->items[i].path;
    }
    if (wants_latest && arguments->count > 1)
        keep_last_started(arguments);
    for (size_t i = 0; i < arguments->count; i++)
        log_line("reading %s", arguments->paths[i]);
    if (!arguments->count)
        say_nothing_is_kept(arguments->command);
    return arguments->count > 0;
}

/* The command line of the commands that read history. */
#pragma once

#include <getopt.h>

#include "analysis/summary/filter.h"
#include "analysis/summary/slo.h"
#include "history/disk/default_dirs.h"

/* The codes of the flags that several commands take. A command's own flags have letters. */
enum {
    ARGUMENT_JSON = 256,
    ARGUMENT_ALL,
    ARGUMENT_SINCE,
    ARGUMENT_UNTIL,
    ARGUMENT_SLO,
};

#define ARGUMENTS_FILE_HELP                                                            \
    "A FILE is a data directory, a request log (- is standard input), or the URL of\n" \
    "a running sidecar's admin port. With none, the default history is read.\n"
#define ARGUMENTS_TIME_HELP                                                           \
    "  --since T       only requests from then on: 2h, today, \"2026-12-26 03:00\"\n" \
    "  --until T       only requests from before then\n"
#define ARGUMENTS_JSON_HELP "  --json          print JSON for scripts\n"

struct command_syntax {
    const char *usage;
    const struct option *flags; /* with --help as 'h' */
    /* For the command's own flags, if it has any. Prints the reason before it returns false. */
    bool (*read_flag)(void *context, int code, const char *value);
};

struct arguments {
    const char *command;
    bool wants_json;
    bool wants_all;
    struct filter filter;
    struct slo slo;
    char **paths; /* what follows the flags */
    size_t count;
    struct default_dirs defaults; /* empty unless `paths` are these */
};

/* False if the command is to exit with `status`, after its help or a message. Otherwise `status` is
 * that of a wrong usage, and the caller calls arguments_fini. */
MUST_CHECK bool arguments_read(struct arguments *arguments, const struct command_syntax *syntax,
                               void *context, int argc, char **argv, int *status);
void arguments_fini(struct arguments *arguments);

/* These print the reason before they return false. */

MUST_CHECK bool arguments_read_time(double *unix_s, const char *flag, const char *value);
/* If there are no paths, they become the default data directories that can be read, which it names.
 * With `wants_latest`, that is only one: of those with requests, the last to start its engine. */
MUST_CHECK bool arguments_default_paths(struct arguments *arguments, bool wants_latest);

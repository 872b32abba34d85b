/* Opens the FILE arguments of a command as one history, in which a request counts once even if
 * several of the files have it. */
#pragma once

#include "history/history.h"

enum files_use {
    FILES_READ_ONCE,
    FILES_READ_AGAIN, /* so what comes through a pipe is first copied to a temporary file */
    FILES_BROWSED,    /* any number of questions, each to be answered quickly */
};

/* Whether it is a data directory or a sidecar's URL. */
bool files_keeps_runs(const char *path);
/* False for what comes through a pipe. */
bool files_can_be_read_again(const char *path);
/* Fills an empty `runs` as engine_sources_runs does, and the caller gives it to kept_runs_free.
 * Prints why any may be missing. False if memory ran out, after printing that. */
MUST_CHECK bool files_read_runs(char **paths, size_t count, const struct filter *filter,
                                size_t limit, struct queue *runs);

/* "-" is standard input. Borrows the paths. Returns NULL after printing the reason. */
struct history *files_open(char **paths, size_t count, enum files_use use);
/* The same for two files that are asked about apart. Once the first has been read, the second
 * leaves out the requests that they share. */
MUST_CHECK bool files_open_pair(char **paths, enum files_use use, struct history *histories[2]);

/* Reads the rows of a request log, plain or gzipped. */
#pragma once

#include "history/source.h"

#define MAX_LINE_BYTES (64 * MIB)

struct log_reading {
    const char *name; /* for messages */
    /* If set, only lines that may pass it are read, so the log is not checked whole. */
    const struct filter *sieve;
    bool warns; /* of broken lines, which are skipped, and of gzip data that is cut short */
    /* False stops the reading, as a failure to allocate. */
    bool (*handle)(void *context, struct text line, const struct summary_row *row);
    void *context;
};

/* Takes `fd`, and shows progress on a terminal. False, with the source's problem, if it cannot be
 * read or has no valid row. */
MUST_CHECK bool log_read(int fd, const struct log_reading *reading, struct source *source);

/* Reads the rows of a request log, plain or gzipped. */
#pragma once

#include "history/source.h"

#define MAX_LINE_BYTES (64 * MIB)

struct log_reading {
    const char *name; /* for messages */
    /* If set, lines that cannot pass it may be skipped without being parsed or checked. */
    const struct filter *prefilter;
    bool warns; /* of broken lines, which are skipped, and of gzip data that is cut short */
    /* Gives each row its symptoms, and warns of those that are good for totals but are no records.
     */
    bool reads_records;
    /* False stops the reading. Unless it has set the source's problem, memory ran out. */
    bool (*handle)(void *context, struct text line, const struct summary_row *row);
    void *context;
};

/* Takes `fd`, which is -1 with errno if the file could not be opened. Shows progress on a terminal.
 * Returns false, and sets the source's problem, if the file cannot be read or has no valid row.
 * What it warns of is also summed up in the source's `omitted`. */
MUST_CHECK bool log_read(int fd, const struct log_reading *reading, struct source *source);

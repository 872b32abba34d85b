/* Opens the FILE arguments of a command as one history. */
#pragma once

#include "history/history.h"

enum files_use {
    FILES_READ_ONCE,
    FILES_READ_AGAIN, /* so what comes through a pipe is first copied to a temporary file */
    FILES_BROWSED,    /* any number of questions, each to be answered quickly */
};

/* "-" is standard input. Borrows the paths. Returns NULL after printing the reason. */
struct history *files_open(char **paths, size_t count, enum files_use use);

/* Opens the files, and visits the rows that pass the filter. Unless `extent` is NULL, it is set to
 * all that the files cover. Returns false, after printing the reason, if no row passes or a file
 * cannot be read. */
MUST_CHECK bool files_read_rows(char **paths, size_t count, const struct filter *filter,
                                row_visitor *visit, void *context, struct extent *extent);

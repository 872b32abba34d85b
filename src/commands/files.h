/* Opens the FILE arguments of a command as one history. */
#pragma once

#include "history/history.h"

enum files_use {
    FILES_READ_ONCE,
    FILES_READ_AGAIN, /* so what comes through a pipe is first copied to a temporary file */
    FILES_BROWSED,    /* any number of questions, each to be answered quickly */
};

/* "-" is standard input. Borrows the paths. NULL after saying why. */
struct history *files_open(char **paths, size_t count, enum files_use use);

/* Opens the FILE arguments of a command as one history, in which a request counts once even if
 * several of the files have it. */
#pragma once

#include "history/history.h"

enum files_use {
    FILES_READ_ONCE,
    FILES_READ_AGAIN, /* so what comes through a pipe is first copied to a temporary file */
    FILES_BROWSED,    /* any number of questions, each to be answered quickly */
};

bool files_is_directory(const char *path);

/* "-" is standard input. Borrows the paths. Returns NULL after printing the reason. */
struct history *files_open(char **paths, size_t count, enum files_use use);
/* The same for two files that are asked about apart. Once the first has been read, the second
 * leaves out the requests that they share. */
MUST_CHECK bool files_open_pair(char **paths, enum files_use use, struct history *histories[2]);

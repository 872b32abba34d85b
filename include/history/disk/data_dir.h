/* The directory of --data-dir: one writer at a time, private files, and one size limit for all. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/units.h"
#include "history/disk/retention.h"

/* The version of the files' format. Raise it when an earlier release would misread any of them. */
#define DATA_FORMAT 1

struct data_dir_config {
    char *path;           /* NULL: nothing is written */
    int64_t retention_ns; /* 0: no limit */
    size_t max_bytes;
};

enum data_user {
    DATA_HISTORY,
    DATA_SPOOL,
    DATA_ENGINE, /* its runs and samples */
    DATA_USER_COUNT,
};

/* For a reader, which needs no lock. False after writing why, with the path, to `problem`. */
MUST_CHECK bool data_dir_check(const char *path, char *problem, size_t problem_bytes);
/* Whether this is the name of one of a data directory's own files, and so not of a request log. */
bool data_dir_owns(const char *name);

/* Makes the directory if need be, and locks it. Borrows `config`. Logs the cause of any failure. */
struct data_dir *data_dir_open(const struct data_dir_config *config);
/* Accepts NULL. */
void data_dir_close(struct data_dir *dir);

/* The rest are for any thread. */
const struct data_dir_config *data_dir_config(const struct data_dir *dir);
struct retention *data_dir_retention(const struct data_dir *dir);
/* Creates the file with mode 0600, unless it exists. Returns its path, which the caller frees, or
 * NULL with errno set. */
MUST_CHECK char *data_dir_make_file(const struct data_dir *dir, const char *name);

/* Says how much a user's files now take. */
void data_dir_account(struct data_dir *dir, enum data_user user, size_t bytes);
/* How much they may take: the spool up to half of the limit, the engine's samples up to their
 * share, and history what those two leave. */
size_t data_dir_allowance(const struct data_dir *dir, enum data_user user);
/* The part of some room that the engine's samples may have. */
size_t data_dir_engine_share(size_t bytes);

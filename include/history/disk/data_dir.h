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
    /* The user did not name it, so it gets nothing that may hold a prompt: no captured content, and
     * none of the engine's spans. */
    bool is_default;
    bool captures_content;
};

enum data_user {
    DATA_HISTORY,
    DATA_SPOOL,
    DATA_ENGINE, /* its runs and samples */
    DATA_JOURNAL,
    DATA_USER_COUNT,
};

/* For a reader, which needs no lock. False after writing why, with the path, to `problem`. */
MUST_CHECK bool data_dir_check(const char *path, char *problem, size_t problem_bytes);
/* Whether this is the name of one of a data directory's own files, and so not of a request log. */
bool data_dir_owns(const char *name);

/* Opens one of the directory's files as open(2) does, and makes any with mode 0600. */
int data_dir_open_file(const char *path, const char *name, int flags);

/* Finds whether a sidecar runs on it, and when one last did. False if it is no data directory, or
 * if this process has it open. */
MUST_CHECK bool data_dir_find_use(const char *path, bool *is_in_use, int64_t *used_unix_ns);
/* Removes its own files and the one named `also`, and then the directory if that is empty. False,
 * having done nothing, if it is of a newer format, or has been used since `used_unix_ns`. */
bool data_dir_remove(const char *path, int64_t used_unix_ns, const char *also);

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
 * share, the journal up to a sixteenth, and history what those leave. */
size_t data_dir_allowance(const struct data_dir *dir, enum data_user user);
/* The part of some room that the engine's samples may have. */
size_t data_dir_engine_share(size_t bytes);

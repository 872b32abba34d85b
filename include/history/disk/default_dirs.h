/* The data directories that tracecar chooses by itself: one for each engine and port, in the user's
 * state directory. Each notes its own --retention, and the admin address of its sidecar. */
#pragma once

#include <limits.h>

#include "history/disk/data_dir.h"
#include "io/address.h"

struct default_dir {
    char path[PATH_MAX];
    int64_t retention_ns; /* that of its last run; 0 is no limit */
    int64_t used_unix_ns; /* when a sidecar last ran on it, to within a minute */
    bool is_in_use;
    char admin_url[sizeof("http://") + ADDRESS_TEXT_BYTES]; /* empty unless a sidecar serves one */
};

struct default_dirs {
    struct default_dir *items; /* in the order of their paths */
    size_t count;
};

/* The folder that holds them, which need not exist. Returns NULL, or why there can be none. */
const char *default_dirs_find_root(char root[PATH_MAX]);
/* Returns the path for an engine, which the caller frees. NULL if memory ran out. */
char *default_dirs_path(const char *root, const char *engine_name, int port);

/* Any that this process has open is left out. False if memory ran out. */
MUST_CHECK bool default_dirs_list(struct default_dirs *dirs);
void default_dirs_fini(struct default_dirs *dirs);

/* Writes the notes of a directory that has just been opened, if it is a default one, also if the
 * user has now named it. `admin` is NULL if no admin port is open. */
void default_dir_write_notes(const struct data_dir *dir, const union address *admin);
/* Removes tracecar's files, unless a sidecar has started on them. Any other file stays, and then so
 * does the directory. False if nothing was removed. */
bool default_dir_remove(const struct default_dir *dir);

/* The one writer of the runs and samples. It keeps their database within its size and age. After a
 * false, `database.problem` says why. */
#pragma once

#include "engine_tables.h"
#include "history/disk/data_dir.h"

/* Starts as {dir, retention_ns}. */
struct engine_writer {
    struct data_dir *dir; /* NULL for a database in memory */
    int64_t retention_ns;
    struct database database;
    char *path;
    struct span_id live_run; /* the latest one, unless it has ended */
    bool wal_has_removed_data;
    size_t max_database_bytes, max_wal_bytes; /* what the limit and the disk allow at present */
};

/* Writes all the changes or none. The first call opens the database. */
MUST_CHECK bool engine_writer_write(struct engine_writer *writer,
                                    struct engine_change *const *changes, size_t count);
/* Applies --retention and the size limit to the database, if there is one. It stops after a
 * fraction of a second, and `is_done` says whether anything is left to do. */
MUST_CHECK bool engine_writer_enforce_limits(struct engine_writer *writer, bool *is_done);
void engine_writer_close(struct engine_writer *writer);

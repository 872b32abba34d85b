/* The history file as its one writer keeps it: within its size and age, in blocks that are large
 * enough to compress well, and with no trace of what was removed. Each change is a transaction.
 * After a false, `file.problem` says why. */
#pragma once

#include "block_file.h"
#include "history/disk/data_dir.h"

struct shelf {
    struct data_dir *dir;
    struct block_file file;
    char *path;
    bool log_holds_removed; /* the write-ahead log may still have what the database has not */
    bool told_of_small_disk;

    /* What the limit and the disk now allow. */
    size_t max_file_bytes;
    size_t max_log_bytes;
    size_t max_block_bytes;

    /* The small blocks at the end, which will be joined. */
    struct {
        int64_t first_id, last_id;
        size_t entries, bytes;
        double began_s;
    } loose;
};

/* Opens the file unless it is open, and looks at how much room there is. One that has shown damage
 * is not written again. */
MUST_CHECK bool shelf_prepare(struct shelf *shelf);
void shelf_close(struct shelf *shelf);

/* Removes the oldest to make room. Fails with SQLITE_TOOBIG if the block is too large by itself. */
MUST_CHECK bool shelf_append(struct shelf *shelf, const struct block *block, double now_s);
/* An empty block removes the old one. */
MUST_CHECK bool shelf_replace(struct shelf *shelf, int64_t id, const struct block *block,
                              bool is_deletion);
/* Applies the retention and the size limit, for a fraction of a second at most. */
MUST_CHECK bool shelf_tidy(struct shelf *shelf, double now_s);
/* Of all its files. */
size_t shelf_bytes(const struct shelf *shelf);

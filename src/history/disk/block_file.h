/* Blocks in an SQLite database. One thread at a time uses a connection. After a false,
 * `database.problem` says why. */
#pragma once

#include <zstd.h>

#include "block.h"
#include "database.h"

#define HISTORY_FILE "history.db"

enum {
    PAGE_BYTES = 4096
};

struct block_file {
    struct database database;
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct buf packed[BLOCK_COLUMN_COUNT];
};

/* For a zeroed or closed one. A file that is damaged, newer or another program's is left alone. */
MUST_CHECK bool block_file_open(struct block_file *file, const char *path, enum database_use use);
void block_file_close(struct block_file *file);

/* The blocks that may hold what passes the times of `filter`. */
struct block_scan {
    const struct filter *filter;
    bool newest_first; /* by `ended_s`; or else in the order of writing */
    /* False ends the scan, as a failure unless `is_done` is set. */
    bool (*visit)(struct block_scan *scan, int64_t id, const struct block_head *head);
    bool is_done;
};

/* The scan, and all that is read during it, see the file as it was at one moment. */
MUST_CHECK bool block_file_scan(struct block_file *file, struct block_scan *scan);
/* Replaces one column of `block`. */
MUST_CHECK bool block_file_read_column(struct block_file *file, int64_t id,
                                       enum block_column column, struct block *block);
/* Empty if there is no such block. */
MUST_CHECK bool block_file_read(struct block_file *file, int64_t id, struct block *block);

/* Compresses the block for block_file_put, and says how large it has become. */
MUST_CHECK bool block_file_pack(struct block_file *file, const struct block *block, size_t *bytes);
/* Stores what was last packed: in the place of block `*id`, or if that is 0 under a new id. */
MUST_CHECK bool block_file_put(struct block_file *file, const struct block_head *head, int64_t *id);
MUST_CHECK bool block_file_remove(struct block_file *file, int64_t first_id, int64_t last_id);

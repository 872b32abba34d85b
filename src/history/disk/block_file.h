/* Blocks in an SQLite database. One thread at a time uses a connection. After a false, `problem`
 * says why. */
#pragma once

#include <sqlite3.h>
#include <zstd.h>

#include "block.h"

#define HISTORY_FILE "history.db"

enum {
    PAGE_BYTES = 4096,
    MAX_STATEMENTS = 16,
};

enum file_use {
    FILE_READ,
    FILE_WRITTEN,
    FILE_TEMPORARY, /* it has no name, and goes when it is closed */
};

struct block_file {
    sqlite3 *db; /* NULL until it is open, and for a reader while the file holds nothing */
    int failure; /* SQLite's code for it */
    char problem[128];
    bool is_damaged; /* any failure so far has shown that */
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[MAX_STATEMENTS];
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct buf packed[BLOCK_COLUMN_COUNT];
};

/* For a zeroed or closed one. A file that is damaged, newer or another program's is left alone. */
MUST_CHECK bool block_file_open(struct block_file *file, const char *path, enum file_use use);
void block_file_close(struct block_file *file);
/* Always false. With no `problem`, it is SQLite's own for that code. */
bool block_file_fail(struct block_file *file, int failure, const char *problem);

MUST_CHECK bool block_file_run(struct block_file *file, const char *sql);
/* The first row's `count` values, which stay as they are if there is none. `sql` is a literal. */
MUST_CHECK bool block_file_ask(struct block_file *file, const char *sql, double *values, int count);
/* Empties the write-ahead log into the database, once readers have left it. */
MUST_CHECK bool block_file_checkpoint(struct block_file *file, bool is_patient);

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

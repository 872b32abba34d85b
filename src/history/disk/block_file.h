/* Blocks in an SQLite database. One thread at a time uses a connection. After a false,
 * `database.problem` says why. */
#pragma once

#include <zstd.h>

#include "block.h"
#include "database.h"

#define HISTORY_FILE "history.db"
#define BLOCK_HEAD_SQL "requests, first_s, last_s, ended_s"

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

/* The head of a block and a set of its columns, all as they were at one moment. The other columns
 * are left empty, and so is everything if there is no such block. */
MUST_CHECK bool block_file_read(struct block_file *file, int64_t id, unsigned columns,
                                struct block *block);
/* From the first four columns of a statement that selects BLOCK_HEAD_SQL. */
struct block_head block_file_head_in(sqlite3_stmt *statement);

/* Compresses the block for block_file_put, and says how large it has become. */
MUST_CHECK bool block_file_pack(struct block_file *file, const struct block *block, size_t *bytes);
/* Stores what was last packed: in the place of block `*id`, or if that is 0 under a new id. */
MUST_CHECK bool block_file_put(struct block_file *file, const struct block_head *head, int64_t *id);
MUST_CHECK bool block_file_remove(struct block_file *file, int64_t first_id, int64_t last_id);

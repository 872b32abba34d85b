/* The one writer of the history file. It keeps the file within its size and age, merges small
 * blocks so that they compress well, and leaves no copy of what it removes. Each change is a
 * transaction. When a call returns false, `file.database.problem` says why.
 *
 * A block's id is the time at which it was written, in microseconds of the directory's age clock.
 * So the oldest block has the lowest id, whatever the dates of its requests. Blocks from before
 * there was such a clock are numbered from 1, and so count as written when the clock started. */
#pragma once

#include "block_file.h"
#include "history/disk/data_dir.h"

enum removal_reason {
    REMOVED_FOR_AGE,
    REMOVED_FOR_SIZE, /* --max-data-size */
    REMOVED_FOR_DISK, /* a disk that is smaller than that */
    REMOVAL_REASON_COUNT,
};

struct block_writer {
    struct data_dir *dir;
    struct block_file file;
    char *path;
    bool wal_has_removed_data; /* the write-ahead log may still hold a copy of it */
    int64_t last_id;
    size_t removed_requests[REMOVAL_REASON_COUNT];

    /* What --max-data-size and the disk allow at present. */
    size_t max_file_bytes;
    size_t max_wal_bytes;
    size_t max_block_bytes;

    /* The small blocks at the end of the file, which will be merged into one. */
    struct {
        int64_t ids[BLOCK_ENTRIES];
        size_t count, entries, bytes;
    } unmerged;
};

/* Call it before each round of changes. It opens the file if need be, and measures the room that is
 * left. It fails for a file that has shown damage, so that the file is not written again. */
MUST_CHECK bool block_writer_prepare(struct block_writer *writer);
void block_writer_close(struct block_writer *writer);
/* When the newest block was written, by the age clock. */
int64_t block_writer_last_stamp(const struct block_writer *writer);

/* Removes the oldest blocks to make room. Fails with SQLITE_TOOBIG if this one could never fit. */
MUST_CHECK bool block_writer_append(struct block_writer *writer, const struct block *block,
                                    int64_t stamp_ns);
/* An empty block removes the old one. With `is_deletion`, the old one is also cleared from the
 * write-ahead log. */
MUST_CHECK bool block_writer_replace(struct block_writer *writer, int64_t id,
                                     const struct block *block, bool is_deletion);
/* Applies --retention and the size limit. It stops after a fraction of a second, and the next call
 * does the rest. */
MUST_CHECK bool block_writer_enforce_limits(struct block_writer *writer,
                                            const struct expiry *expiry);
/* The size of the database with its write-ahead log. */
size_t block_writer_bytes(const struct block_writer *writer);

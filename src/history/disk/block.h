/* A run of requests and spans, which is stored and compressed as one. Each column has a piece for
 * every entry, so that a question reads only the columns that it needs, and blocks join end to end.
 */
#pragma once

#include "base/pack.h"
#include "keys.h"
#include "record/span_group.h"

enum {
    BLOCK_ENTRIES = 256 /* about; it is full at this many */
};

#define BLOCK_BYTES MIB /* likewise */

enum block_column {
    BLOCK_KEYS,   /* a struct keys */
    BLOCK_ROWS,   /* the marks as a number, then row_bytes.h as a text: absent for no request */
    BLOCK_GROUPS, /* group_bytes.h as a text */
    BLOCK_COLUMN_COUNT,
};

enum entry_mark {
    ENTRY_KEPT = 1,    /* its spans were sampled or kept, and are not only implied by its record */
    ENTRY_DELETED = 2, /* it has no content, and belongs to no trace */
};

struct block_head {
    int64_t requests;
    double first_s, last_s; /* their arrivals; infinite and crossed if none is known */
    double ended_s;         /* nothing in it ended later */
};

struct block {
    struct block_head head;
    struct buf columns[BLOCK_COLUMN_COUNT];
    struct buf scratch;
};

/* Borrowed from its block, but for the keys. */
struct block_entry {
    struct keys keys;
    unsigned marks;
    struct text row;
    struct text group;
};

/* As in its row. */
static inline double block_arrival_s(const struct record *record)
{
    return seconds_of(record->arrival_ns + record->unix_offset_ns);
}

void block_init(struct block *block);
void block_fini(struct block *block);
void block_clear(struct block *block);
size_t block_entries(const struct block *block);
size_t block_bytes(const struct block *block);
/* The first failure of any of the additions below. */
enum error block_error(const struct block *block);

/* A record that is not kept stands in a group of no spans. `now_s` dates an engine's span. */
void block_add_group(struct block *block, const struct span_group *group, unsigned marks,
                     double now_s);
void block_add_line(struct block *block, struct text line, const struct summary_row *row);
/* Leaves the head as it is, but for its count. */
void block_add_entry(struct block *block, const struct block_entry *entry);
void block_add_block(struct block *block, const struct block *other);

/* What is left of each column. One that was not read gives zeros, and absent texts. */
struct block_cursor {
    struct unpacker columns[BLOCK_COLUMN_COUNT];
};

struct block_cursor block_begin(const struct block *block);

/* False at the end. */
static inline bool block_next(struct block_cursor *cursor, struct block_entry *entry)
{
    struct unpacker *rows = &cursor->columns[BLOCK_ROWS];
    if (!rows->rest.len || rows->failed)
        return false;
    unpack_bytes(&cursor->columns[BLOCK_KEYS], &entry->keys, sizeof(entry->keys));
    entry->marks = (unsigned)unpack_number(rows);
    entry->row = unpack_text(rows);
    entry->group = unpack_text(&cursor->columns[BLOCK_GROUPS]);
    return true;
}

/* Needs only the column of keys. */
static inline struct keys block_keys_at(const struct block *block, size_t index)
{
    struct keys keys;
    memcpy(&keys, block->columns[BLOCK_KEYS].data + index * sizeof(keys), sizeof(keys));
    return keys;
}

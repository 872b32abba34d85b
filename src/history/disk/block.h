/* A run of requests and spans, which is stored and compressed as one. It is divided into columns,
 * so that a question reads only those that it needs. Two blocks are merged by joining each of their
 * columns end to end. */
#pragma once

#include "base/pack.h"
#include "keys.h"
#include "record/span_group.h"

enum {
    BLOCK_ENTRIES = 256, /* a block is full with this many entries, though it may have more */
    SMALL_BLOCK_ENTRIES = BLOCK_ENTRIES / 2, /* one with fewer may be merged with its neighbours */
};

#define BLOCK_BYTES MIB /* a block is also full with this many bytes of groups */

/* The first three have a piece for every entry. */
enum block_column {
    BLOCK_KEYS,   /* a struct keys */
    BLOCK_ROWS,   /* the marks as a number, then row_bytes.h as a text: absent for no request */
    BLOCK_GROUPS, /* group_bytes.h as a text */
    /* The requests' ids and errors as plain text, which is all that a search looks at besides the
     * labels in the rows. It is empty in the blocks that 45e7c7e wrote. */
    BLOCK_SEARCHED,
    BLOCK_COLUMN_COUNT,
};

/* Sets of columns. */
enum {
    WITH_KEYS = 1 << BLOCK_KEYS,
    WITH_ROWS = 1 << BLOCK_ROWS,
    WITH_GROUPS = 1 << BLOCK_GROUPS,
    WITH_SEARCHED = 1 << BLOCK_SEARCHED,
    WITH_ALL_COLUMNS = (1 << BLOCK_COLUMN_COUNT) - 1,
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
/* Adds nothing to the times in the head, or to the searched text. */
void block_add_entry(struct block *block, const struct block_entry *entry);
void block_add_block(struct block *block, const struct block *other);

/* False only if no request in it can have the part that the filter searches for. It needs the rows
 * and the searched text. */
bool block_may_pass_search(const struct block *block, const struct filter *filter);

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

/* Lists of any number and length, in a fixed amount of memory. What does not fit goes to a file.
 * A list is only appended to and read in order, and its room is freed with the whole spill. */
#pragma once

#include <sys/queue.h>

#include "base/pack.h"
#include "base/work_meter.h"

/* Both return NULL, or why they failed. */
struct spill_file {
    const char *(*write)(struct spill_file *file, uint64_t offset, struct text bytes);
    const char *(*read)(struct spill_file *file, uint64_t offset, char *bytes, size_t len);
};

/* Where a run of one list's items is stored. */
struct spill_chunk {
    uint64_t offset;
    uint64_t len; /* 0 for none */
};

/* Zeroed, it is empty. It may be moved, copied or dropped only after spill_list_flush. */
struct spill_list {
    struct spill *spill;
    size_t count;
    struct spill_chunk first;
    uint64_t last_offset;
    struct buf newest; /* the items that are not yet in a chunk */
    LIST_ENTRY(spill_list) link;
};

struct spill {
    struct spill_file *file;  /* NULL if it must all fit in memory */
    struct work_meter *meter; /* told of what is read; may be NULL */
    size_t memory_bytes;      /* how much is stored in memory before the file is used */
    size_t chunk_bytes;
    size_t max_buffered_bytes; /* the newest items of all the lists */

    const char *problem; /* the first failure, after which every call fails */
    struct buf scratch;  /* in which a caller may put an item together */
    char *memory;
    uint64_t stored_bytes;
    size_t buffered_bytes;
    LIST_HEAD(, spill_list) buffering;
};

/* Every spill starts as this, which takes at most 18 MiB. It borrows the file and the meter. */
#define SPILL(spill_file, work_meter)               \
    ((struct spill){.file = (spill_file),           \
                    .meter = (work_meter),          \
                    .memory_bytes = 8 * MIB,        \
                    .chunk_bytes = 32 * KIB,        \
                    .max_buffered_bytes = 10 * MIB, \
                    .scratch = BUF(GIB)})

/* After spill_list_fini of each list that has not been flushed. */
void spill_fini(struct spill *spill);
/* Why a call that used the spill failed. If the spill itself did not, memory ran out. */
const char *spill_problem(const struct spill *spill);

/* Copies the item. */
MUST_CHECK bool spill_list_add(struct spill_list *list, struct spill *spill, struct text item);
/* Stores the newest items, so that the list has no memory of its own. */
MUST_CHECK bool spill_list_flush(struct spill_list *list);
void spill_list_fini(struct spill_list *list);

/* Zeroed, it is at its end. */
struct spill_cursor {
    struct spill *spill;
    struct spill_chunk next;
    struct unpacker unread;
    struct buf chunk;
    bool failed;
};

/* Puts a zeroed or used cursor before the first item. Nothing may be added to the list meanwhile.
 */
void spill_cursor_begin(struct spill_cursor *cursor, struct spill_list *list);
/* Returns false if any reading failed. */
bool spill_cursor_end(struct spill_cursor *cursor);
/* For spill_cursor_next. */
bool spill_cursor_load(struct spill_cursor *cursor);

/* False at the end, and on failure. The item lives until the next call. */
static inline bool spill_cursor_next(struct spill_cursor *cursor, struct text *item)
{
    if (!cursor->unread.rest.len && !spill_cursor_load(cursor))
        return false;
    *item = unpack_run(&cursor->unread, unpack_number(&cursor->unread));
    return true;
}

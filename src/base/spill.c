/* A stored chunk is the place of its list's next chunk, then items, each after its length. Offsets
 * below `memory_bytes` are in memory, and the rest are in the file. */
#include "base/spill.h"

#include <stdlib.h>

static const char no_memory[] = "out of memory";

static bool fail(struct spill *spill, const char *problem)
{
    if (!spill->problem)
        spill->problem = problem;
    return false;
}

const char *spill_problem(const struct spill *spill)
{
    return spill->problem ? spill->problem : no_memory;
}

void spill_fini(struct spill *spill)
{
    free(spill->memory);
    buf_fini(&spill->scratch);
}

static bool write_at(struct spill *spill, uint64_t offset, struct text bytes)
{
    if (offset < spill->memory_bytes) {
        if (!spill->memory)
            spill->memory = malloc(spill->memory_bytes);
        if (!spill->memory)
            return fail(spill, no_memory);
        memcpy(spill->memory + offset, bytes.data, bytes.len);
        return true;
    }
    if (!spill->file)
        return fail(spill, no_memory);
    const char *problem = spill->file->write(spill->file, offset - spill->memory_bytes, bytes);
    return problem ? fail(spill, problem) : true;
}

/* Leaves the list's buffer empty, to be used again. */
static bool store_newest(struct spill_list *list)
{
    struct spill *spill = list->spill;
    struct spill_chunk chunk = {spill->stored_bytes, list->newest.len};
    if (spill->problem)
        return false;
    /* A chunk lies whole in memory or in the file. */
    if (chunk.offset < spill->memory_bytes && chunk.offset + chunk.len > spill->memory_bytes)
        chunk.offset = spill->memory_bytes;
    if (!write_at(spill, chunk.offset, buf_text(&list->newest)))
        return false;
    if (!list->first.len)
        list->first = chunk;
    else if (!write_at(spill, list->last_offset, (struct text){(char *)&chunk, sizeof(chunk)}))
        return false;
    list->last_offset = chunk.offset;
    spill->stored_bytes = chunk.offset + chunk.len;
    buf_clear(&list->newest);
    return true;
}

static void drop_buffer(struct spill_list *list)
{
    if (!list->newest.capacity)
        return;
    LIST_REMOVE(list, link);
    list->spill->buffered_bytes -= list->newest.capacity;
    buf_fini(&list->newest);
}

bool spill_list_flush(struct spill_list *list)
{
    bool ok = !list->newest.len || store_newest(list);
    drop_buffer(list);
    return ok;
}

void spill_list_fini(struct spill_list *list)
{
    drop_buffer(list);
    *list = (struct spill_list){0};
}

static bool flush_all(struct spill *spill)
{
    while (!LIST_EMPTY(&spill->buffering)) {
        if (!spill_list_flush(LIST_FIRST(&spill->buffering)))
            return false;
    }
    return true;
}

/* Makes sure that the list's buffer has begun a chunk, and can take that many more bytes. */
static bool make_room(struct spill_list *list, struct spill *spill, size_t bytes)
{
    struct buf *newest = &list->newest;
    list->spill = spill;
    if (spill->buffered_bytes > spill->max_buffered_bytes && !flush_all(spill))
        return false;
    if (newest->len && newest->len + bytes >= spill->chunk_bytes && !store_newest(list))
        return false;

    size_t had_bytes = newest->capacity;
    newest->max_bytes = GIB;
    if (!buf_reserve(newest, bytes + (newest->len ? 0 : sizeof(struct spill_chunk))))
        return fail(spill, no_memory);
    if (!had_bytes)
        LIST_INSERT_HEAD(&spill->buffering, list, link);
    spill->buffered_bytes += newest->capacity - had_bytes;
    if (!newest->len)
        pack_bytes(newest, &(struct spill_chunk){0}, sizeof(struct spill_chunk));
    return true;
}

bool spill_list_add(struct spill_list *list, struct spill *spill, struct text item)
{
    struct buf *newest = &list->newest;
    size_t bytes = MAX_PACKED_NUMBER_BYTES + item.len;
    if (newest->len + bytes >= newest->capacity && !make_room(list, spill, bytes))
        return false;
    pack_number(newest, item.len);
    buf_add(newest, item);
    list->count++;
    return true;
}

void spill_cursor_begin(struct spill_cursor *cursor, struct spill_list *list)
{
    cursor->failed |= !spill_list_flush(list);
    cursor->spill = list->spill;
    cursor->next = list->first;
    cursor->unread = (struct unpacker){0};
    cursor->chunk.max_bytes = GIB;
}

bool spill_cursor_end(struct spill_cursor *cursor)
{
    bool ok = !cursor->failed;
    buf_fini(&cursor->chunk);
    *cursor = (struct spill_cursor){0};
    return ok;
}

static bool read_chunk(struct spill_cursor *cursor)
{
    struct spill *spill = cursor->spill;
    struct spill_chunk chunk = cursor->next;
    if (spill->problem)
        return false;
    if (!work_meter_count(spill->meter, chunk.len))
        return fail(spill, WORK_STOPPED);
    if (chunk.offset < spill->memory_bytes) {
        cursor->unread.rest = (struct text){spill->memory + chunk.offset, chunk.len};
        return true;
    }
    if (!buf_reserve(&cursor->chunk, chunk.len))
        return fail(spill, no_memory);
    const char *problem = spill->file->read(spill->file, chunk.offset - spill->memory_bytes,
                                            cursor->chunk.data, chunk.len);
    if (problem)
        return fail(spill, problem);
    cursor->unread.rest = (struct text){cursor->chunk.data, chunk.len};
    return true;
}

bool spill_cursor_load(struct spill_cursor *cursor)
{
    if (cursor->failed || !cursor->next.len)
        return false;
    cursor->failed = !read_chunk(cursor);
    if (cursor->failed)
        return false;
    unpack_bytes(&cursor->unread, &cursor->next, sizeof(cursor->next));
    return true;
}

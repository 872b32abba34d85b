#include "batch.h"

#include "block_scan.h"
#include "history/disk/group_bytes.h"

struct batch_writing {
    struct block_scan scan;
    struct batch *batch;
    struct block_writer *writer;
    double now_s;
    struct key_map deletions;  /* by trace */
    struct key_map amendments; /* records, by span */
    struct buf touched;        /* the ids of the blocks that may hold any of those */
    struct block old, block;
};

/* `position` is that of a change in the batch, and before all of them is -1. */
static bool is_deleted(const struct batch_writing *writing, const struct trace_id *id,
                       ptrdiff_t position)
{
    const struct deletion *deletion;
    for (size_t at = 0; writing->batch->deletion_count &&
                        (deletion = key_map_next(&writing->deletions, KEY_OF(*id), &at));) {
        if (memcmp(&deletion->id, id, sizeof(*id)) == 0 &&
            position < (ptrdiff_t)deletion->changes_before)
            return true;
    }
    return false;
}

static unsigned marks_of(const struct archive_change *change)
{
    return change->spans && span_group_is_deleted(change->spans) ? ENTRY_DELETED : 0;
}

static void amend(const struct batch_writing *writing, struct span_group *group, unsigned *marks)
{
    const struct span_id *id = &group->record->engine_span_id;
    const struct archive_change *change;
    for (size_t at = 0; (change = key_map_next(&writing->amendments, KEY_OF(*id), &at));) {
        if (memcmp(&change->record->engine_span_id, id, sizeof(*id)) != 0)
            continue;
        group->record = change->record;
        *marks |= marks_of(change);
        if (change->spans)
            group->content = change->spans->content;
    }
}

/* Adds the group as it now stands. Of a deleted trace, only the requests' records stay. */
static void add_group(struct batch_writing *writing, struct span_group group, unsigned marks,
                      ptrdiff_t position)
{
    if (group.record)
        amend(writing, &group, &marks);
    if (marks & ENTRY_DELETED || is_deleted(writing, span_group_trace_id(&group), position)) {
        if (!group.record || group.record->type == REQUEST_OTHER)
            return;
        group.content = (struct content){0};
        marks |= ENTRY_DELETED;
    }
    if (data_dir_config(writing->writer->dir)->is_default) {
        group.content = (struct content){0};
        group.omits_engine_spans = true;
    }
    if (!group.record || group.record->kept)
        marks |= ENTRY_KEPT;
    block_add_group(&writing->block, &group, marks, writing->now_s);
}

static struct span_group shallow_copy(const struct span_group *group)
{
    return (struct span_group){
        .record = group->record, .content = group->content, .engine_span = group->engine_span};
}

static struct span_group group_of(const struct archive_change *change)
{
    return change->spans ? shallow_copy(change->spans)
                         : (struct span_group){.record = change->record};
}

static bool may_change(const struct batch_writing *writing, const struct keys *keys)
{
    return key_map_next(&writing->deletions, keys->of[KEY_TRACE], &(size_t){0}) ||
           key_map_next(&writing->amendments, keys->of[KEY_SPAN], &(size_t){0});
}

static enum scan_step note_if_touched(struct block_scan *scan, int64_t id,
                                      const struct block_head *head)
{
    struct batch_writing *writing = (struct batch_writing *)scan;
    (void)head;
    if (!block_file_read(&writing->writer->file, id, WITH_KEYS, &writing->old))
        return SCAN_FAILED;
    for (size_t i = 0, count = block_entries(&writing->old); i < count; i++) {
        struct keys keys = block_keys_at(&writing->old, i);
        if (may_change(writing, &keys)) {
            pack_number(&writing->touched, (uint64_t)id);
            break;
        }
    }
    return writing->touched.error ? SCAN_FAILED : SCAN_CONTINUE;
}

static bool rewrite(struct batch_writing *writing, int64_t id)
{
    struct block_file *file = &writing->writer->file;
    struct block_entry entry;
    if (!block_file_read(file, id, WITH_ALL_COLUMNS, &writing->old))
        return false;
    block_clear(&writing->block);
    for (struct block_cursor cursor = block_begin(&writing->old); block_next(&cursor, &entry);) {
        if (!may_change(writing, &entry.keys)) {
            block_add_entry(&writing->block, &entry);
            continue;
        }
        struct span_group *group;
        enum error error = group_bytes_read(&group, entry.group);
        if (error)
            return database_fail(&file->database,
                                 error == ERROR_CORRUPT ? SQLITE_CORRUPT : SQLITE_NOMEM, NULL);
        add_group(writing, shallow_copy(group), entry.marks, -1);
        span_group_release(group);
    }
    /* Neither a deletion nor an amendment changes a request's times, ids or error. */
    writing->block.head = writing->old.head;
    buf_clear(&writing->block.columns[BLOCK_SEARCHED]);
    buf_add(&writing->block.columns[BLOCK_SEARCHED],
            buf_text(&writing->old.columns[BLOCK_SEARCHED]));
    return block_writer_replace(writing->writer, id, &writing->block,
                                writing->batch->deletion_count);
}

static bool change_old_blocks(struct batch_writing *writing)
{
    const struct batch *batch = writing->batch;
    struct filter filter = FILTER_ALL;
    size_t amendment_count = 0;
    for (size_t i = 0; i < batch->change_count; i++)
        amendment_count += batch->changes[i].is_amendment;
    if (!amendment_count && !batch->deletion_count)
        return true;
    if (!key_map_init(&writing->deletions, batch->deletion_count))
        return database_fail(&writing->writer->file.database, SQLITE_NOMEM, NULL);
    if (!key_map_init(&writing->amendments, amendment_count))
        return database_fail(&writing->writer->file.database, SQLITE_NOMEM, NULL);

    for (size_t i = 0; i < batch->deletion_count; i++)
        key_map_add(&writing->deletions, KEY_OF(batch->deletions[i].id), &batch->deletions[i]);
    filter.since_s = batch->deletion_count ? -INFINITY : INFINITY;
    for (size_t i = 0; i < batch->change_count; i++) {
        const struct record *record = batch->changes[i].record;
        if (!batch->changes[i].is_amendment)
            continue;
        key_map_add(&writing->amendments, KEY_OF(record->engine_span_id), &batch->changes[i]);
        filter.since_s = fmin(filter.since_s, block_arrival_s(record));
    }
    writing->scan = (struct block_scan){.filter = &filter, .visit = note_if_touched};
    bool ok = block_scan_run(&writing->scan, &writing->writer->file);
    writing->scan.filter = NULL;
    for (struct unpacker ids = {buf_text(&writing->touched), false}; ok && ids.rest.len;)
        ok = rewrite(writing, (int64_t)unpack_number(&ids));
    return ok;
}

/* A few last changes join the block before them. A large group begins a block of its own, so that
 * no other request is lost if it is too large to store. */
static bool ends_block(const struct batch_writing *writing, size_t next)
{
    const struct batch *batch = writing->batch;
    size_t max_bytes = writing->writer->max_block_bytes;
    return next == batch->change_count || block_bytes(&writing->block) >= max_bytes ||
           (batch->changes[next].spans && batch->changes[next].spans->bytes >= max_bytes) ||
           (block_entries(&writing->block) >= BLOCK_ENTRIES &&
            batch->change_count - next >= SMALL_BLOCK_ENTRIES);
}

static bool add_new_blocks(struct batch_writing *writing)
{
    struct batch *batch = writing->batch;
    struct entry_counts counted = batch->written;
    bool ok = true;
    block_clear(&writing->block);
    for (size_t i = 0; i < batch->change_count; i++) {
        const struct archive_change *change = &batch->changes[i];
        if (!change->is_amendment)
            add_group(writing, group_of(change), marks_of(change), (ptrdiff_t)i);
        entry_counts_add(&counted, change);
        if (!ends_block(writing, i + 1))
            continue;
        bool is_empty = !block_entries(&writing->block) && !block_error(&writing->block);
        if (is_empty || block_writer_append(writing->writer, &writing->block, batch->stamp_ns))
            batch->written = counted;
        else if (writing->writer->file.database.failure == SQLITE_TOOBIG)
            ok = false;
        else
            return false;
        counted = batch->written;
        block_clear(&writing->block);
    }
    return ok;
}

bool batch_write(struct batch *batch, struct block_writer *writer, double now_s)
{
    struct batch_writing writing = {
        .batch = batch, .writer = writer, .now_s = now_s, .touched = BUF(GIB)};
    block_init(&writing.old);
    block_init(&writing.block);
    batch->has_deleted = change_old_blocks(&writing);
    bool ok = batch->has_deleted;
    if (ok)
        ok = add_new_blocks(&writing);
    key_map_fini(&writing.deletions);
    key_map_fini(&writing.amendments);
    buf_fini(&writing.touched);
    block_fini(&writing.old);
    block_fini(&writing.block);
    return ok;
}

#include "block_writer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "io/clock.h"
#include "io/log.h"

/* For the write-ahead log's index, the directory's small files, and partly used pages. */
#define OVERHEAD_BYTES (64 * KIB)

static const int64_t max_enforcing_ns = 200 * MILLISECOND_NS;
static const int64_t max_block_span_ns = 600 * SECOND_NS;
static const int64_t id_unit_ns = 1000;

size_t block_writer_bytes(const struct block_writer *writer)
{
    if (!writer->path)
        return 0;
    return database_total_bytes(writer->path);
}

/* Stop growing before the disk is full, because removing a block needs room too. Never delete
 * history because another program has filled the disk. */
static void measure_room(struct block_writer *writer)
{
    struct statvfs disk;
    size_t allowed = data_dir_allowance(writer->dir, DATA_HISTORY);
    size_t room = allowed;
    if (statvfs(writer->path, &disk) == 0 && disk.f_bavail * disk.f_frsize >= OVERHEAD_BYTES) {
        size_t reachable = block_writer_bytes(writer) + disk.f_bavail * disk.f_frsize;
        size_t left_free = MIN(reachable / 4, 64 * MIB);
        room = MIN(allowed, reachable - left_free);
    }
    writer->max_wal_bytes = MIN(room / 4, 16 * MIB);
    writer->max_block_bytes = MIN(room / 8, BLOCK_BYTES);

    size_t reserved = writer->max_wal_bytes + OVERHEAD_BYTES;
    size_t present = database_file_bytes(writer->path, "") + reserved;
    writer->max_file_bytes = MIN(MAX(room, present), allowed) - reserved;
}

static bool open_file(struct block_writer *writer)
{
    if (!writer->path)
        writer->path = data_dir_make_file(writer->dir, HISTORY_FILE);
    if (!writer->path)
        return database_fail(&writer->file.database,
                             errno == ENOSPC ? SQLITE_FULL : SQLITE_CANTOPEN, strerror(errno));
    /* The last writer may have been killed between a removal and its checkpoint. */
    writer->wal_has_removed_data = true;
    if (!block_file_open(&writer->file, writer->path, DATABASE_WRITTEN))
        return false;
    double last_id = 0;
    if (!database_ask(&writer->file.database, "SELECT max(id) FROM blocks", &last_id, 1)) {
        block_file_close(&writer->file);
        return false;
    }
    writer->last_id = (int64_t)last_id;
    return true;
}

int64_t block_writer_last_stamp(const struct block_writer *writer)
{
    return writer->last_id * id_unit_ns;
}

bool block_writer_prepare(struct block_writer *writer)
{
    if (!database_check_writable(&writer->file.database))
        return false;
    if (!writer->file.database.db && !open_file(writer))
        return false;
    measure_room(writer);
    return true;
}

/* Without `waits_for_readers`, a reader that prevents the checkpoint is not a failure. */
static bool checkpoint(struct block_writer *writer, bool waits_for_readers)
{
    if (!database_checkpoint(&writer->file.database, waits_for_readers))
        return !waits_for_readers && writer->file.database.failure == SQLITE_BUSY;
    writer->wal_has_removed_data = false;
    return true;
}

/* Call it before each change. A question leaves the log after each block, but a stopped process or
 * another program may stay in it. The log then grows into the room that the database has not used,
 * of which the checkpoint will need as much again. Only when that is full does the writer wait. */
static bool make_room_in_wal(struct block_writer *writer)
{
    size_t bytes = database_file_bytes(writer->path, "-wal");
    if (bytes < writer->max_wal_bytes / 4)
        return true;
    size_t unused =
        writer->max_file_bytes - MIN(database_file_bytes(writer->path, ""), writer->max_file_bytes);
    return checkpoint(writer, bytes > writer->max_wal_bytes / 4 * 3 + unused / 2);
}

struct file_usage {
    size_t file_bytes, used_bytes;
    int64_t oldest_id; /* 0 if there is no block */
    size_t oldest_requests;
};

static bool measure_usage(struct block_writer *writer, struct file_usage *usage)
{
    struct block_file *file = &writer->file;
    double pages = 0, free_pages = 0, oldest[2] = {0};
    if (!database_ask(&file->database, "PRAGMA page_count", &pages, 1))
        return false;
    if (!database_ask(&file->database, "PRAGMA freelist_count", &free_pages, 1))
        return false;
    if (!database_ask(&file->database, "SELECT id, requests FROM blocks ORDER BY id LIMIT 1",
                      oldest, 2))
        return false;
    *usage = (struct file_usage){.file_bytes = (size_t)pages * PAGE_BYTES,
                                 .used_bytes = (size_t)(pages - free_pages) * PAGE_BYTES,
                                 .oldest_id = (int64_t)oldest[0],
                                 .oldest_requests = (size_t)oldest[1]};
    return true;
}

static bool remove_block(struct block_writer *writer, int64_t id)
{
    if (!make_room_in_wal(writer))
        return false;
    writer->wal_has_removed_data = true;
    return block_file_remove(&writer->file, id, id);
}

static enum removal_reason reason_for_lack_of_room(const struct block_writer *writer)
{
    size_t room = writer->max_file_bytes + writer->max_wal_bytes + OVERHEAD_BYTES;
    return room < data_dir_allowance(writer->dir, DATA_HISTORY) ? REMOVED_FOR_DISK
                                                                : REMOVED_FOR_SIZE;
}

static void log_first_removal(const struct block_writer *writer, enum removal_reason reason)
{
    if (reason == REMOVED_FOR_DISK)
        log_line(
            "the disk of %s has no room for --max-data-size, so the oldest history goes sooner",
            writer->path);
    else if (reason == REMOVED_FOR_SIZE)
        log_line("%s has reached --max-data-size, so the oldest requests go before --retention",
                 data_dir_config(writer->dir)->path);
}

static bool remove_oldest(struct block_writer *writer, const struct file_usage *usage,
                          enum removal_reason reason)
{
    if (!remove_block(writer, usage->oldest_id))
        return false;
    if (usage->oldest_requests && !writer->removed_requests[reason])
        log_first_removal(writer, reason);
    writer->removed_requests[reason] += usage->oldest_requests;
    return true;
}

/* This only keeps the file from growing past its limit. One that is already too large is shrunk by
 * block_writer_enforce_limits. */
static bool make_room(struct block_writer *writer, size_t bytes)
{
    for (;;) {
        struct file_usage usage;
        if (!measure_usage(writer, &usage))
            return false;
        if (!usage.oldest_id ||
            usage.used_bytes + bytes <= MAX(writer->max_file_bytes, usage.file_bytes))
            return make_room_in_wal(writer);
        if (!remove_oldest(writer, &usage, reason_for_lack_of_room(writer)))
            return false;
    }
}

static bool read_unmerged(struct block_writer *writer, struct block *merged)
{
    struct block small;
    bool ok = true;
    block_init(&small);
    for (size_t i = 0; ok && i < writer->unmerged.count; i++) {
        ok = block_file_read(&writer->file, writer->unmerged.ids[i], WITH_ALL_COLUMNS, &small);
        block_add_block(merged, &small);
    }
    block_fini(&small);
    return ok;
}

/* The merged block takes the newest id, so that nothing in it expires early. A failure leaves the
 * transaction open. */
static bool replace_unmerged(struct block_writer *writer, const struct block *merged)
{
    struct block_file *file = &writer->file;
    int64_t id = writer->unmerged.ids[writer->unmerged.count - 1];
    size_t bytes;
    if (!block_file_pack(file, merged, &bytes))
        return false;
    if (!make_room_in_wal(writer))
        return false;
    if (!database_run(&file->database, "BEGIN IMMEDIATE"))
        return false;
    if (!block_file_remove(file, writer->unmerged.ids[0], id))
        return false;
    if (!block_file_put(file, &merged->head, &id))
        return false;
    return database_run(&file->database, "COMMIT");
}

/* If this fails, the small blocks stay as they are, which costs only room. */
static void merge_small_blocks(struct block_writer *writer)
{
    struct block merged;
    block_init(&merged);
    if (writer->unmerged.count > 1 && read_unmerged(writer, &merged) && block_entries(&merged)) {
        if (!replace_unmerged(writer, &merged))
            sqlite3_exec(writer->file.database.db, "ROLLBACK", NULL, NULL, NULL);
    }
    block_fini(&merged);
    memset(&writer->unmerged, 0, sizeof(writer->unmerged));
}

/* A block expires with its newest entry. So the time that a block spans is how long its oldest
 * entry can outlive --retention, and has to be limited as well as its size. */
static bool is_merge_due(const struct block_writer *writer, int64_t stamp_ns)
{
    int64_t retention_ns = data_dir_config(writer->dir)->retention_ns;
    int64_t max_span_ns = max_block_span_ns;
    if (retention_ns)
        max_span_ns = MIN(retention_ns / 10, max_span_ns);
    return writer->unmerged.entries >= BLOCK_ENTRIES ||
           writer->unmerged.bytes >= writer->max_block_bytes ||
           stamp_ns - writer->unmerged.ids[0] * id_unit_ns > max_span_ns;
}

bool block_writer_append(struct block_writer *writer, const struct block *block, int64_t stamp_ns)
{
    bool is_small = block_entries(block) < SMALL_BLOCK_ENTRIES &&
                    block_bytes(block) < writer->max_block_bytes / 2;
    if (!is_small || is_merge_due(writer, stamp_ns))
        merge_small_blocks(writer);

    size_t bytes;
    int64_t id = MAX(stamp_ns / id_unit_ns, writer->last_id + 1);
    if (!block_file_pack(&writer->file, block, &bytes))
        return false;
    if (bytes > writer->max_file_bytes / 2)
        return database_fail(&writer->file.database, SQLITE_TOOBIG,
                             "a request is too large for --max-data-size, or for the disk");
    if (!make_room(writer, bytes))
        return false;
    if (!block_file_put(&writer->file, &block->head, &id))
        return false;
    writer->last_id = id;
    if (!is_small)
        return true;
    writer->unmerged.ids[writer->unmerged.count++] = id;
    writer->unmerged.entries += block_entries(block);
    writer->unmerged.bytes += MAX(block_bytes(block), bytes);
    return true;
}

bool block_writer_replace(struct block_writer *writer, int64_t id, const struct block *block,
                          bool is_deletion)
{
    size_t bytes;
    if (!block_entries(block) && !block_error(block))
        return remove_block(writer, id);
    if (!block_file_pack(&writer->file, block, &bytes))
        return false;
    if (!make_room_in_wal(writer))
        return false;
    writer->wal_has_removed_data |= is_deletion;
    return block_file_put(&writer->file, &block->head, &id);
}

/* Free pages are kept for new blocks, unless the file is over its limit or mostly empty. */
static bool should_shrink(const struct block_writer *writer, const struct file_usage *usage)
{
    size_t free_bytes = usage->file_bytes - usage->used_bytes;
    return free_bytes && (usage->file_bytes > writer->max_file_bytes ||
                          free_bytes > usage->used_bytes + writer->max_block_bytes);
}

static bool shrink(struct block_writer *writer)
{
    if (!make_room_in_wal(writer))
        return false;
    /* The file itself shrinks only at the next checkpoint. */
    writer->wal_has_removed_data = true;
    return database_run(&writer->file.database, "PRAGMA incremental_vacuum(16)");
}

/* The date of the first block whose date is possible. No block before that one is younger.
 * INFINITY if the first few have none, so that a wrong date never removes anything. */
static double oldest_possible_date(struct block_writer *writer, double now_s)
{
    sqlite3_stmt *dates;
    double found_s = INFINITY;
    if (sqlite3_prepare_v2(writer->file.database.db,
                           "SELECT ended_s FROM blocks ORDER BY id LIMIT 64", -1, &dates,
                           NULL) != SQLITE_OK)
        return found_s;
    while (found_s == INFINITY && sqlite3_step(dates) == SQLITE_ROW) {
        double ended_s = sqlite3_column_double(dates, 0);
        if (ended_s >= seconds_of(AGE_CLOCK_EARLIEST_UNIX_NS) && ended_s <= now_s)
            found_s = ended_s;
    }
    sqlite3_finalize(dates);
    return found_s;
}

static bool has_oldest_expired(struct block_writer *writer, int64_t oldest_id,
                               const struct expiry *expiry)
{
    int64_t stamp_ns = oldest_id * id_unit_ns;
    if (stamp_ns <= expiry->written_by_ns)
        return true;
    if (stamp_ns > expiry->unknown_until_ns || !isfinite(expiry->dated_by_s))
        return false;
    return oldest_possible_date(writer, expiry->now_s) <= expiry->dated_by_s;
}

bool block_writer_enforce_limits(struct block_writer *writer, const struct expiry *expiry)
{
    int64_t deadline_ns = clock_now_ns() + max_enforcing_ns;
    while (clock_now_ns() < deadline_ns) {
        struct file_usage usage;
        if (!measure_usage(writer, &usage))
            return false;
        bool ok;
        if (usage.oldest_id && has_oldest_expired(writer, usage.oldest_id, expiry))
            ok = remove_oldest(writer, &usage, REMOVED_FOR_AGE);
        else if (usage.oldest_id && usage.used_bytes > writer->max_file_bytes)
            ok = remove_oldest(writer, &usage, reason_for_lack_of_room(writer));
        else if (should_shrink(writer, &usage))
            ok = shrink(writer);
        else
            break;
        if (!ok)
            return false;
    }
    return !writer->wal_has_removed_data || checkpoint(writer, false);
}

void block_writer_close(struct block_writer *writer)
{
    if (writer->file.database.db && !writer->file.database.is_damaged) {
        merge_small_blocks(writer);
        checkpoint(writer, false);
    }
    block_file_close(&writer->file);
    free(writer->path);
}

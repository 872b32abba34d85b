#include "block_writer.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "io/clock.h"
#include "io/log.h"

/* The log's index, the format file, and pages that are only partly used. */
#define SLACK_BYTES (64 * KIB)

static const int64_t max_tidy_ns = 200 * MILLISECOND_NS;
static const double max_block_span_s = 600;

static size_t file_bytes(const struct shelf *shelf, const char *suffix)
{
    char path[PATH_MAX];
    struct stat status;
    snprintf(path, sizeof(path), "%s%s", shelf->path, suffix);
    return stat(path, &status) == 0 ? (size_t)status.st_size : 0;
}

size_t shelf_bytes(const struct shelf *shelf)
{
    return shelf->path
               ? file_bytes(shelf, "") + file_bytes(shelf, "-wal") + file_bytes(shelf, "-shm")
               : 0;
}

/* Removing takes room too, so history that had filled its disk could never recover. It stops
 * growing short of that, but does not shrink for others, nor go for a disk that they have filled.
 */
static void measure_room(struct shelf *shelf)
{
    struct statvfs disk;
    size_t allowed = data_dir_allowance(shelf->dir, DATA_HISTORY), room = allowed;
    if (statvfs(shelf->path, &disk) == 0 && disk.f_bavail * disk.f_frsize >= SLACK_BYTES) {
        size_t on_disk = shelf_bytes(shelf) + disk.f_bavail * disk.f_frsize;
        room = MIN(allowed, on_disk - MIN(on_disk / 4, 64 * MIB));
    }
    shelf->max_log_bytes = MIN(room / 4, 16 * MIB);
    shelf->max_block_bytes = MIN(room / 8, BLOCK_BYTES);
    size_t apart = shelf->max_log_bytes + SLACK_BYTES;
    shelf->max_file_bytes = MIN(MAX(room, file_bytes(shelf, "") + apart), allowed) - apart;
}

bool shelf_prepare(struct shelf *shelf)
{
    if (shelf->file.is_damaged)
        return block_file_fail(&shelf->file, SQLITE_CORRUPT, NULL);
    if (!shelf->path && !(shelf->path = data_dir_make_file(shelf->dir, HISTORY_FILE)))
        return block_file_fail(&shelf->file, errno == ENOSPC ? SQLITE_FULL : SQLITE_CANTOPEN,
                               strerror(errno));
    if (!shelf->file.db) {
        if (!block_file_open(&shelf->file, shelf->path, FILE_WRITTEN))
            return false;
        shelf->log_holds_removed = true;
    }
    /* SQLite would go on writing where nobody will look. */
    int has_moved = 0;
    sqlite3_file_control(shelf->file.db, NULL, SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved)
        return block_file_fail(&shelf->file, SQLITE_IOERR,
                               "it was moved or removed; restart tracecar to begin another");
    measure_room(shelf);
    return true;
}

static bool empty_log(struct shelf *shelf, bool is_patient)
{
    bool ok = block_file_checkpoint(&shelf->file, is_patient);
    shelf->log_holds_removed &= !ok;
    return ok || (!is_patient && shelf->file.failure == SQLITE_BUSY);
}

/* Before each change. Readers hold the log up, and are waited for only at its limit. */
static bool make_room_in_log(struct shelf *shelf)
{
    size_t bytes = file_bytes(shelf, "-wal");
    return bytes < shelf->max_log_bytes / 4 ||
           empty_log(shelf, bytes > shelf->max_log_bytes / 4 * 3);
}

struct usage {
    size_t file_bytes, used_bytes;
    int64_t oldest_id; /* 0 if it is empty */
    double oldest_s;
};

static bool measure_usage(struct shelf *shelf, struct usage *usage)
{
    double pages = 0, free_pages = 0, oldest[2] = {0};
    bool ok = block_file_ask(&shelf->file, "PRAGMA page_count", &pages, 1) &&
              block_file_ask(&shelf->file, "PRAGMA freelist_count", &free_pages, 1) &&
              block_file_ask(&shelf->file,
                             "SELECT id, ended_s FROM blocks ORDER BY ended_s LIMIT 1", oldest, 2);
    *usage = (struct usage){(size_t)pages * PAGE_BYTES, (size_t)(pages - free_pages) * PAGE_BYTES,
                            (int64_t)oldest[0], oldest[1]};
    return ok;
}

static bool remove_block(struct shelf *shelf, int64_t id)
{
    bool ok = make_room_in_log(shelf) && block_file_remove(&shelf->file, id, id);
    shelf->log_holds_removed = true;
    return ok;
}

static void tell_of_small_disk(struct shelf *shelf)
{
    size_t allowed = data_dir_allowance(shelf->dir, DATA_HISTORY);
    if (shelf->told_of_small_disk ||
        shelf->max_file_bytes + shelf->max_log_bytes + SLACK_BYTES >= allowed)
        return;
    shelf->told_of_small_disk = true;
    log_line("the disk of %s has no room for --max-data-size, so the oldest history goes sooner",
             shelf->path);
}

/* A file that is over its limit is shelf_tidy's to shrink: here it only must not grow. */
static bool make_room(struct shelf *shelf, size_t bytes)
{
    struct usage usage;
    while (measure_usage(shelf, &usage)) {
        if (!usage.oldest_id ||
            usage.used_bytes + bytes <= MAX(shelf->max_file_bytes, usage.file_bytes))
            return make_room_in_log(shelf);
        tell_of_small_disk(shelf);
        if (!remove_block(shelf, usage.oldest_id))
            break;
    }
    return false;
}

/* They stay as they are if this fails, which costs only room. */
static void join_loose(struct shelf *shelf)
{
    struct block_file *file = &shelf->file;
    struct block joined, piece;
    int64_t first_id = shelf->loose.first_id, last_id = shelf->loose.last_id;
    size_t bytes;
    bool ok = first_id < last_id;
    memset(&shelf->loose, 0, sizeof(shelf->loose));
    block_init(&joined);
    block_init(&piece);
    for (int64_t id = first_id; ok && id <= last_id; id++) {
        ok = block_file_read(file, id, &piece);
        block_add_block(&joined, &piece);
    }
    if (ok && block_entries(&joined) && block_file_pack(file, &joined, &bytes) &&
        make_room_in_log(shelf) && block_file_run(file, "BEGIN IMMEDIATE") &&
        !(block_file_remove(file, first_id, last_id) &&
          block_file_put(file, &joined.head, &first_id) && block_file_run(file, "COMMIT")))
        sqlite3_exec(file->db, "ROLLBACK", NULL, NULL, NULL);
    block_fini(&joined);
    block_fini(&piece);
}

static double retention_s(const struct shelf *shelf)
{
    int64_t retention_ns = data_dir_config(shelf->dir)->retention_ns;
    return retention_ns ? seconds_of(retention_ns) : INFINITY;
}

bool shelf_append(struct shelf *shelf, const struct block *block, double now_s)
{
    bool is_loose =
        block_entries(block) < BLOCK_ENTRIES / 2 && block_bytes(block) < shelf->max_block_bytes / 2;
    /* A block goes with its newest entry, so its span is how long the oldest may overstay. */
    if (!is_loose || shelf->loose.entries >= BLOCK_ENTRIES ||
        shelf->loose.bytes >= shelf->max_block_bytes ||
        now_s - shelf->loose.began_s > fmin(retention_s(shelf) / 10, max_block_span_s))
        join_loose(shelf);

    size_t bytes;
    int64_t id = 0;
    if (!block_file_pack(&shelf->file, block, &bytes))
        return false;
    if (bytes > shelf->max_file_bytes / 2)
        return block_file_fail(&shelf->file, SQLITE_TOOBIG,
                               "a request is too large for --max-data-size, or for the disk");
    if (!make_room(shelf, bytes) || !block_file_put(&shelf->file, &block->head, &id))
        return false;
    if (!is_loose)
        return true;
    if (!shelf->loose.entries || id < shelf->loose.first_id) {
        shelf->loose.first_id = id;
        shelf->loose.began_s = now_s;
    }
    shelf->loose.last_id = id;
    shelf->loose.entries += block_entries(block);
    shelf->loose.bytes += MAX(block_bytes(block), bytes);
    return true;
}

bool shelf_replace(struct shelf *shelf, int64_t id, const struct block *block, bool is_deletion)
{
    size_t bytes;
    if (!block_entries(block) && !block_error(block))
        return remove_block(shelf, id);
    bool ok = block_file_pack(&shelf->file, block, &bytes) && make_room_in_log(shelf) &&
              block_file_put(&shelf->file, &block->head, &id);
    shelf->log_holds_removed |= is_deletion;
    return ok;
}

bool shelf_tidy(struct shelf *shelf, double now_s)
{
    int64_t deadline_ns = clock_now_ns() + max_tidy_ns;
    struct usage usage;
    bool ok = true;
    while (ok && clock_now_ns() < deadline_ns && (ok = measure_usage(shelf, &usage))) {
        size_t free_bytes = usage.file_bytes - usage.used_bytes;
        if (usage.oldest_id && (usage.oldest_s < now_s - retention_s(shelf) ||
                                usage.used_bytes > shelf->max_file_bytes))
            ok = remove_block(shelf, usage.oldest_id);
        else if (free_bytes && (usage.file_bytes > shelf->max_file_bytes ||
                                free_bytes > usage.used_bytes + shelf->max_block_bytes))
            ok = make_room_in_log(shelf) &&
                 block_file_run(&shelf->file, "PRAGMA incremental_vacuum(16)");
        else
            break;
        /* Only then does the file itself shrink. */
        shelf->log_holds_removed = true;
    }
    return ok && (!shelf->log_holds_removed || empty_log(shelf, false));
}

void shelf_close(struct shelf *shelf)
{
    if (shelf->file.db && !shelf->file.is_damaged) {
        join_loose(shelf);
        empty_log(shelf, false);
    }
    block_file_close(&shelf->file);
    free(shelf->path);
}

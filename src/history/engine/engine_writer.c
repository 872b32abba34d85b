#include "engine_writer.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "history/disk/retention.h"
#include "io/clock.h"

#define IN_MEMORY_BYTES MIB
#define WAL_INDEX_BYTES (32 * KIB)

static const int64_t max_enforcing_ns = 200 * MILLISECOND_NS;

static const struct expiry everything = {.written_by_ns = INT64_MAX, .dated_by_s = -INFINITY};

static bool open_in_memory(struct database *database)
{
    if (!database_open(database, ":memory:", DATABASE_TEMPORARY, &engine_tables_layout))
        return false;
    return database_run(database, "PRAGMA journal_mode = MEMORY; PRAGMA temp_store = MEMORY");
}

static bool open_database(struct engine_writer *writer)
{
    struct database *database = &writer->database;
    if (!writer->dir)
        return open_in_memory(database);
    if (!writer->path)
        writer->path = data_dir_make_file(writer->dir, ENGINE_FILE);
    if (!writer->path)
        return database_fail(database, SQLITE_CANTOPEN, strerror(errno));
    if (!database_open(database, writer->path, DATABASE_WRITTEN, &engine_tables_layout))
        return false;
    return database_run(database, "PRAGMA cache_size = 32");
}

/* On a small disk it stops growing early, and leaves the room to requests. It never shrinks because
 * something else has filled the disk. */
static void measure_room(struct engine_writer *writer)
{
    size_t allowed = data_dir_allowance(writer->dir, DATA_ENGINE);
    size_t present = database_file_bytes(writer->path, "");
    size_t room = allowed;
    struct statvfs disk;
    if (statvfs(writer->path, &disk) == 0)
        room = MIN(allowed, data_dir_engine_share(present + disk.f_bavail * disk.f_frsize));
    writer->max_wal_bytes = MIN(room / 4, MIB);

    size_t reserved = writer->max_wal_bytes + WAL_INDEX_BYTES;
    writer->max_database_bytes = MIN(MAX(room, present + reserved), allowed) - reserved;
}

static bool prepare(struct engine_writer *writer)
{
    if (!database_check_writable(&writer->database))
        return false;
    if (!writer->database.db && !open_database(writer))
        return false;
    if (writer->dir)
        measure_room(writer);
    else
        writer->max_database_bytes = IN_MEMORY_BYTES;
    return true;
}

static void account(const struct engine_writer *writer)
{
    if (writer->path)
        data_dir_account(writer->dir, DATA_ENGINE, database_total_bytes(writer->path));
}

/* A reader may prevent the checkpoint, which is a failure only once the log is half full. */
static bool checkpoint(struct engine_writer *writer)
{
    bool is_needed = database_file_bytes(writer->path, "-wal") >= writer->max_wal_bytes / 2;
    if (!database_checkpoint(&writer->database, is_needed))
        return !is_needed && writer->database.failure == SQLITE_BUSY;
    writer->wal_has_removed_data = false;
    return true;
}

/* Call it before each change. */
static bool make_room_in_wal(struct engine_writer *writer)
{
    if (!writer->dir || database_file_bytes(writer->path, "-wal") < writer->max_wal_bytes / 4)
        return true;
    return checkpoint(writer);
}

struct database_usage {
    size_t used_bytes, free_bytes;
};

static bool measure_usage(struct engine_writer *writer, struct database_usage *usage)
{
    double bytes[2] = {0};
    if (!database_ask(&writer->database,
                      "SELECT (page_count - freelist_count) * page_size, freelist_count * page_size"
                      " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                      bytes, 2))
        return false;
    *usage = (struct database_usage){(size_t)bytes[0], (size_t)bytes[1]};
    return true;
}

/* Few enough samples at a time for the pages that change to fit in the write-ahead log. */
static bool remove_oldest(struct engine_writer *writer, struct expiry expiry, bool *has_removed)
{
    struct engine_removal removal = {expiry, writer->live_run,
                                     (int)MAX(writer->max_wal_bytes / KIB, 32)};
    if (!make_room_in_wal(writer))
        return false;
    return engine_tables_remove_oldest(&writer->database, &removal, has_removed);
}

/* This only keeps the database from growing past its limit. One that is already too large is shrunk
 * by engine_writer_enforce_limits. */
static bool make_room(struct engine_writer *writer, size_t bytes)
{
    for (bool has_removed = true; has_removed;) {
        struct database_usage usage;
        if (!measure_usage(writer, &usage))
            return false;
        if (bytes <= usage.free_bytes || usage.used_bytes + bytes <= writer->max_database_bytes)
            break;
        if (!remove_oldest(writer, everything, &has_removed))
            return false;
    }
    return make_room_in_wal(writer);
}

/* A failure leaves the transaction open. */
static bool write_changes(struct engine_writer *writer, struct engine_change *const *changes,
                          size_t count)
{
    int64_t stamp_ns = writer->dir ? retention_stamp(data_dir_retention(writer->dir)) : 0;
    if (!database_run(&writer->database, "BEGIN IMMEDIATE"))
        return false;
    for (size_t i = 0; i < count; i++) {
        /* In memory, a change may have been queued for days. */
        if (!writer->dir)
            stamp_ns = changes[i]->made_uptime_ns;
        if (!engine_tables_apply(&writer->database, changes[i], stamp_ns))
            return false;
    }
    return database_run(&writer->database, "COMMIT");
}

static void note_live_run(struct engine_writer *writer, const struct engine_run *run)
{
    if (run->ending == RUN_UNENDED)
        writer->live_run = run->id;
    else if (span_id_equals(&writer->live_run, &run->id))
        writer->live_run = (struct span_id){0};
}

bool engine_writer_write(struct engine_writer *writer, struct engine_change *const *changes,
                         size_t count)
{
    size_t bytes = 4 * (size_t)engine_tables_layout.page_bytes; /* for pages that split */
    for (size_t i = 0; i < count; i++)
        bytes += changes[i]->bytes;
    bool ok = prepare(writer);
    if (ok)
        ok = make_room(writer, bytes);
    if (ok)
        ok = write_changes(writer, changes, count);
    if (!ok && writer->database.db)
        sqlite3_exec(writer->database.db, "ROLLBACK", NULL, NULL, NULL);
    for (size_t i = 0; ok && i < count; i++) {
        if (changes[i]->type == ENGINE_CHANGE_RUN)
            note_live_run(writer, &changes[i]->run);
    }
    account(writer);
    return ok;
}

/* Free pages are kept for new samples, unless the file is over its limit or mostly empty. */
static bool should_shrink(const struct engine_writer *writer, const struct database_usage *usage)
{
    return writer->dir && usage->free_bytes &&
           (usage->used_bytes + usage->free_bytes > writer->max_database_bytes ||
            usage->free_bytes > usage->used_bytes);
}

static bool enforce_step(struct engine_writer *writer, struct expiry expiry, bool *has_changed)
{
    struct database_usage usage;
    if (!measure_usage(writer, &usage))
        return false;
    if (!should_shrink(writer, &usage)) {
        bool is_too_large = usage.used_bytes > writer->max_database_bytes;
        return remove_oldest(writer, is_too_large ? everything : expiry, has_changed);
    }
    *has_changed = true;
    if (!make_room_in_wal(writer))
        return false;
    return database_run(&writer->database, "PRAGMA incremental_vacuum(4)");
}

static bool has_database(const struct engine_writer *writer)
{
    if (!writer->dir)
        return writer->database.db != NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/" ENGINE_FILE, data_dir_config(writer->dir)->path);
    return writer->path || access(path, F_OK) == 0;
}

static struct expiry find_expiry(const struct engine_writer *writer)
{
    if (writer->dir)
        return retention_expiry(data_dir_retention(writer->dir));
    int64_t retention_ns = writer->retention_ns;
    return (struct expiry){.written_by_ns =
                               retention_ns ? clock_uptime_ns() - retention_ns : INT64_MIN,
                           .dated_by_s = -INFINITY};
}

static bool enforce_limits(struct engine_writer *writer, bool *is_done)
{
    if (!prepare(writer))
        return false;
    struct expiry expiry = find_expiry(writer);
    int64_t deadline_ns = clock_now_ns() + max_enforcing_ns;
    bool has_changed = true;
    while (has_changed && clock_now_ns() < deadline_ns) {
        if (!enforce_step(writer, expiry, &has_changed))
            return false;
        writer->wal_has_removed_data |= has_changed && writer->dir;
    }
    *is_done = !has_changed;
    return !writer->wal_has_removed_data || checkpoint(writer);
}

bool engine_writer_enforce_limits(struct engine_writer *writer, bool *is_done)
{
    *is_done = true;
    if (!has_database(writer))
        return true;
    bool ok = enforce_limits(writer, is_done);
    account(writer);
    return ok;
}

void engine_writer_close(struct engine_writer *writer)
{
    struct database *database = &writer->database;
    if (database->db && writer->dir && !database->is_damaged)
        (void)!database_checkpoint(database, false);
    database_close(database);
    free(writer->path);
}

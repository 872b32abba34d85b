#include "spool_table.h"

#include "history/disk/age_clock.h"
#include "history/disk/group_bytes.h"

/* A row is a group, keyed by its lane and the position of its end. `start` is of its first span
 * that was still to be sent, and `bytes` is null once it has been erased. As in block_file.c,
 * `padding` keeps content out of the pages that rows share; small pages make that cheap. */
static const char set_up[] =
    "PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;";
static const char schema[] =
    "PRAGMA page_size = 1024; PRAGMA auto_vacuum = FULL; BEGIN;"
    "CREATE TABLE groups (key INTEGER PRIMARY KEY, start INTEGER, unix_ns INTEGER, trace_id BLOB,"
    "  padding BLOB, bytes BLOB);"
    "CREATE INDEX by_trace ON groups (trace_id); COMMIT;";

enum {
    PAGE_BYTES = 1024,
    ROW_OVERHEAD_BYTES = 64,
    BUSY_TIMEOUT_MS = 1000, /* for someone who is looking at the file */
};

static const size_t max_group_bytes = 512 * MIB;

static int64_t key_of(enum span_lane_kind lane, int64_t position)
{
    return lane * (MAX_SPOOL_POSITION + 1) + position;
}

/* The first two parameters are the keys of the positions `after` and `until`. */
static int prepare(struct spool_table *table, sqlite3_stmt **statement, const char *sql,
                   enum span_lane_kind lane, int64_t after, int64_t until)
{
    int status = sqlite3_prepare_v2(table->db, sql, -1, statement, NULL);
    if (status == SQLITE_OK) {
        sqlite3_bind_int64(*statement, 1, key_of(lane, after));
        sqlite3_bind_int64(*statement, 2, key_of(lane, until));
    }
    return status;
}

#define BETWEEN " WHERE key > ?1 AND key <= ?2"

/* The column `unix_ns` holds a reading of the directory's age clock. A row from before there was
 * such a clock has a Unix time, and counts as written when the clock started. */
static int64_t stamp_in(sqlite3_stmt *row, int column)
{
    int64_t stamp_ns = sqlite3_column_int64(row, column);
    return stamp_ns < AGE_CLOCK_EARLIEST_UNIX_NS ? stamp_ns : 0;
}

static struct text text_of_value(sqlite3_value *value)
{
    const char *data = sqlite3_value_blob(value);
    return (struct text){data, (size_t)sqlite3_value_bytes(value)};
}

/* Writes nothing for an engine's span, any of which may be content. */
static void write_erased(struct buf *out, const struct span_group *group)
{
    if (group->record)
        group_bytes_write(out, &(struct span_group){.record = group->record});
}

/* The SQL function erased(bytes). */
static void erased(sqlite3_context *context, int count, sqlite3_value **values)
{
    struct span_group *group;
    struct buf bytes = BUF(max_group_bytes);
    (void)count;
    enum error error = group_bytes_read(&group, text_of_value(values[0]));
    if (!error)
        write_erased(&bytes, group);
    if (error == ERROR_NO_MEMORY || bytes.error)
        sqlite3_result_error_nomem(context);
    else if (bytes.len)
        sqlite3_result_blob64(context, bytes.data, bytes.len, SQLITE_TRANSIENT);
    buf_fini(&bytes);
    span_group_release(group);
}

void spool_table_close(struct spool_table *table)
{
    sqlite3_close(table->db);
    table->db = NULL;
}

static int open_db(struct spool_table *table, const char *path, bool is_new)
{
    int status =
        sqlite3_open_v2(path, &table->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_busy_timeout(table->db, BUSY_TIMEOUT_MS);
    if (status == SQLITE_OK)
        status =
            sqlite3_create_function(table->db, "erased", 1, SQLITE_UTF8, NULL, erased, NULL, NULL);
    if (status == SQLITE_OK && is_new)
        status = sqlite3_exec(table->db, schema, NULL, NULL, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_exec(table->db, set_up, NULL, NULL, NULL);
    if (status != SQLITE_OK)
        spool_table_close(table);
    return status;
}

int spool_table_create(struct spool_table *table, const char *path)
{
    return open_db(table, path, true);
}

static int find_extent(struct spool_table *table, enum span_lane_kind lane, int64_t *sent)
{
    sqlite3_stmt *last;
    int status = prepare(table, &last,
                         "SELECT key, unix_ns, (SELECT start FROM groups" BETWEEN
                         " ORDER BY key LIMIT 1) FROM groups" BETWEEN " ORDER BY key DESC LIMIT 1",
                         lane, *sent, MAX_SPOOL_POSITION);
    if (status == SQLITE_OK)
        status = sqlite3_step(last);
    if (status == SQLITE_ROW) {
        int64_t stamp_ns = stamp_in(last, 1), start = sqlite3_column_int64(last, 2);
        table->end[lane] = sqlite3_column_int64(last, 0) & MAX_SPOOL_POSITION;
        if (stamp_ns > table->newest_stamp_ns)
            table->newest_stamp_ns = stamp_ns;
        if (start > *sent)
            *sent = start;
        status = start < table->end[lane] ? SQLITE_DONE : SQLITE_CORRUPT;
    }
    sqlite3_finalize(last);
    return status == SQLITE_DONE ? SQLITE_OK : status;
}

int spool_table_open(struct spool_table *table, const char *path, int64_t sent[SPAN_LANE_COUNT])
{
    sqlite3_stmt *any = NULL;
    int status = open_db(table, path, false);
    if (status == SQLITE_OK)
        status = sqlite3_prepare_v2(table->db, "SELECT 1 FROM sqlite_schema", -1, &any, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_step(any);
    sqlite3_finalize(any);
    if (status == SQLITE_ROW)
        status = SQLITE_OK;
    for (enum span_lane_kind lane = 0; status == SQLITE_OK && lane < SPAN_LANE_COUNT; lane++)
        status = find_extent(table, lane, &sent[lane]);
    return status;
}

static int end_transaction(struct spool_table *table, int status)
{
    if (status == SQLITE_OK)
        status = sqlite3_exec(table->db, "COMMIT", NULL, NULL, NULL);
    if (status != SQLITE_OK)
        sqlite3_exec(table->db, "ROLLBACK", NULL, NULL, NULL);
    return status;
}

static bool may_hold_content(const struct span_group *group)
{
    return !group->record || content_bytes(&group->content);
}

static int insert_groups(struct spool_table *table, const struct span_batch *batch,
                         size_t room_bytes, int64_t stamp_ns, size_t *written, int64_t *end)
{
    size_t taken = 0;
    struct buf bytes = BUF(max_group_bytes);
    sqlite3_stmt *insert;
    int status = sqlite3_prepare_v2(
        table->db, "INSERT OR REPLACE INTO groups VALUES (?, ?, ?, ?, zeroblob(?), ?)", -1, &insert,
        NULL);
    for (; status == SQLITE_OK && *written < batch->group_count; ++*written) {
        const struct span_group *group = batch->groups[*written];
        buf_clear(&bytes);
        if (span_group_is_deleted(group))
            write_erased(&bytes, group);
        else
            group_bytes_write(&bytes, group);
        size_t padding = bytes.len && may_hold_content(group) ? PAGE_BYTES : 0;
        /* At worst, a row leaves half of its pages empty. */
        taken += 2 * (padding + bytes.len + ROW_OVERHEAD_BYTES);
        if (bytes.error || taken > room_bytes)
            break;
        sqlite3_bind_int64(insert, 2, *end);
        *end += (int64_t)(group->span_count - (*written ? 0 : batch->skipped_spans));
        sqlite3_bind_int64(insert, 1, key_of(batch->lane, *end));
        sqlite3_bind_int64(insert, 3, stamp_ns);
        sqlite3_bind_blob(insert, 4, span_group_trace_id(group), sizeof(struct trace_id),
                          SQLITE_STATIC);
        sqlite3_bind_int64(insert, 5, (int64_t)padding);
        sqlite3_bind_blob64(insert, 6, bytes.len ? bytes.data : NULL, bytes.len, SQLITE_STATIC);
        sqlite3_step(insert);
        status = sqlite3_reset(insert);
    }
    sqlite3_finalize(insert);
    if (bytes.error && status == SQLITE_OK)
        status = SQLITE_NOMEM;
    buf_fini(&bytes);
    return status;
}

int spool_table_insert(struct spool_table *table, const struct span_batch *batch, int64_t stamp_ns,
                       size_t room_bytes, size_t *written)
{
    int64_t end = batch->start;
    *written = 0;
    int status = sqlite3_exec(table->db, "BEGIN", NULL, NULL, NULL);
    if (status == SQLITE_OK)
        status = insert_groups(table, batch, room_bytes, stamp_ns, written, &end);
    status = end_transaction(table, status);
    if (status != SQLITE_OK)
        *written = 0;
    if (*written) {
        table->end[batch->lane] = end;
        table->newest_stamp_ns = stamp_ns;
    }
    return status;
}

/* Takes a batch's worth at most, since the journal needs as much room again. */
int spool_table_trim(struct spool_table *table, enum span_lane_kind lane, int64_t sent,
                     int64_t expiry_ns, bool *has_more)
{
    int64_t until = 0, bytes = 0;
    sqlite3_stmt *statement;
    int status = prepare(
        table, &statement,
        "SELECT key, unix_ns, length(padding) + ifnull(length(bytes), 0) FROM groups" BETWEEN
        " ORDER BY key",
        lane, 0, MAX_SPOOL_POSITION);
    while (status == SQLITE_OK && bytes < MAX_BATCH_BYTES &&
           sqlite3_step(statement) == SQLITE_ROW) {
        int64_t end = sqlite3_column_int64(statement, 0) & MAX_SPOOL_POSITION;
        if (end > sent && stamp_in(statement, 1) > expiry_ns)
            break;
        until = end;
        bytes += sqlite3_column_int64(statement, 2) + ROW_OVERHEAD_BYTES;
    }
    if (status == SQLITE_OK)
        status = sqlite3_finalize(statement);
    if (status != SQLITE_OK || !until)
        return status;
    status = prepare(table, &statement, "DELETE FROM groups" BETWEEN, lane, 0, until);
    if (status == SQLITE_OK) {
        sqlite3_step(statement);
        status = sqlite3_finalize(statement);
    }
    if (until > sent)
        table->expired[lane] = until;
    *has_more |= status == SQLITE_OK && bytes >= MAX_BATCH_BYTES;
    return status;
}

int spool_table_erase(struct spool_table *table, const struct trace_id *ids, size_t count)
{
    sqlite3_stmt *update = NULL;
    int status = sqlite3_exec(table->db, "BEGIN", NULL, NULL, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_prepare_v2(
            table->db, "UPDATE groups SET padding = x'', bytes = erased(bytes) WHERE trace_id = ?",
            -1, &update, NULL);
    for (size_t i = 0; status == SQLITE_OK && i < count; i++) {
        sqlite3_bind_blob(update, 1, &ids[i], sizeof(*ids), SQLITE_STATIC);
        sqlite3_step(update);
        status = sqlite3_reset(update);
    }
    sqlite3_finalize(update);
    return end_transaction(table, status);
}

/* A batch holds either groups, or spans that were all lost for one reason. False if this loss has
 * to wait for the next batch. */
static bool add_loss(struct span_batch *batch, int64_t end, enum drop_reason reason)
{
    if (batch->group_count || (batch->span_count && batch->loss != reason))
        return false;
    batch->loss = reason;
    batch->span_count = (size_t)(end - batch->start);
    return true;
}

/* For positions that have no row. */
static void add_gap(struct spool_table *table, struct span_batch *batch, int64_t end)
{
    int64_t expired = table->expired[batch->lane];
    if (span_batch_end(batch) < expired)
        add_loss(batch, end < expired ? end : expired, DROP_EXPIRED);
    else
        add_loss(batch, end, DROP_UNREADABLE);
}

/* False once the batch is complete. */
static bool add_row(struct spool_table *table, struct span_batch *batch, sqlite3_stmt *row,
                    int64_t expiry_ns)
{
    int64_t end = sqlite3_column_int64(row, 0) & MAX_SPOOL_POSITION,
            start = sqlite3_column_int64(row, 1);
    struct text bytes = text_of_value(sqlite3_column_value(row, 3));
    if (start > span_batch_end(batch)) {
        add_gap(table, batch, start < end ? start : end);
        return false;
    }
    if (stamp_in(row, 2) <= expiry_ns)
        return add_loss(batch, end, DROP_EXPIRED);
    if (!bytes.len)
        return add_loss(batch, end, DROP_DELETED);
    if (batch->span_count && !batch->group_count)
        return false;

    struct span_group *group;
    enum error error = group_bytes_read(&group, bytes);
    if (error == ERROR_NO_MEMORY)
        return false;
    if (error)
        return add_loss(batch, end, DROP_UNREADABLE);
    /* Only a batch's first group can have spans that lie before the batch. */
    int64_t skipped = (int64_t)group->span_count - (end - span_batch_end(batch));
    if (skipped == 0 || (skipped > 0 && !batch->group_count)) {
        span_batch_add(batch, group, end);
        return true;
    }
    span_group_release(group);
    return add_loss(batch, end, DROP_UNREADABLE);
}

int spool_table_read(struct spool_table *table, struct span_batch *batch, int64_t until,
                     int64_t expiry_ns)
{
    int status = SQLITE_DONE;
    if (table->db) {
        sqlite3_stmt *rows;
        status = prepare(table, &rows,
                         "SELECT key, start, unix_ns, bytes FROM groups" BETWEEN " ORDER BY key",
                         batch->lane, batch->start, until);
        if (status == SQLITE_OK)
            status = sqlite3_step(rows);
        while (status == SQLITE_ROW) {
            bool may_continue = add_row(table, batch, rows, expiry_ns);
            if (!may_continue || !span_batch_has_room(batch))
                break;
            status = sqlite3_step(rows);
        }
        sqlite3_finalize(rows);
    }
    if (status == SQLITE_DONE && !batch->span_count)
        add_gap(table, batch, until);
    return status == SQLITE_DONE || status == SQLITE_ROW ? SQLITE_OK : status;
}

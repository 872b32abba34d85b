#include "block_file.h"

/* Columns that are read without the others come first, and the index has all of the head. */
static const char schema[] =
    "CREATE TABLE blocks (id INTEGER PRIMARY KEY, requests INTEGER, first_s REAL, last_s REAL,"
    " ended_s REAL, keys BLOB, rows BLOB, padding BLOB, groups BLOB);"
    "CREATE INDEX heads ON blocks (ended_s, id, first_s, last_s, requests);";

static const struct database_layout layout = {
    .application_id = 0x74726372, /* "trcr" */
    .page_bytes = PAGE_BYTES,
    .busy_timeout_ms = 5000,
    .schema = schema,
};

bool block_file_open(struct block_file *file, const char *path, enum database_use use)
{
    return database_open(&file->database, path, use, &layout);
}

void block_file_close(struct block_file *file)
{
    database_close(&file->database);
    ZSTD_freeCCtx(file->compressor);
    ZSTD_freeDCtx(file->decompressor);
    file->compressor = NULL;
    file->decompressor = NULL;
    for (enum block_column column = 0; column < BLOCK_COLUMN_COUNT; column++)
        buf_fini(&file->packed[column]);
}

#define SELECT_HEADS "SELECT requests, first_s, last_s, ended_s, id FROM blocks "
#define SCAN_HEADS \
    SELECT_HEADS "INDEXED BY heads WHERE ended_s >= ? AND last_s >= ? AND first_s <= ? "

static struct block_head head_in(sqlite3_stmt *statement)
{
    return (struct block_head){
        sqlite3_column_int64(statement, 0), sqlite3_column_double(statement, 1),
        sqlite3_column_double(statement, 2), sqlite3_column_double(statement, 3)};
}

bool block_file_scan(struct block_file *file, struct block_scan *scan)
{
    if (!file->database.db)
        return true;
    sqlite3_stmt *heads = database_prepare(
        &file->database, scan->newest_first ? SCAN_HEADS "ORDER BY ended_s DESC, id DESC"
                                            : SCAN_HEADS "ORDER BY id");
    if (!heads)
        return false;
    sqlite3_bind_double(heads, 1, fmax(scan->filter->ended_since_s, scan->filter->since_s));
    sqlite3_bind_double(heads, 2, scan->filter->since_s);
    sqlite3_bind_double(heads, 3, scan->filter->until_s);
    /* A visitor that gives no reason could not allocate. */
    database_fail(&file->database, SQLITE_NOMEM, NULL);
    bool ok = true;
    while (ok && database_has_row(heads)) {
        struct block_head head = head_in(heads);
        ok = scan->visit(scan, sqlite3_column_int64(heads, 4), &head);
    }
    return database_finish(&file->database, heads) && (ok || scan->is_done);
}

static bool check_memory(struct block_file *file, enum error error)
{
    return !error || database_fail(&file->database,
                                   error == ERROR_NO_MEMORY ? SQLITE_NOMEM : SQLITE_TOOBIG, NULL);
}

static bool unpack_column(struct block_file *file, struct text packed, struct buf *out)
{
    unsigned long long bytes = ZSTD_getFrameContentSize(packed.data, packed.len);
    if (bytes >= out->max_bytes)
        return database_fail(&file->database, SQLITE_CORRUPT, NULL);
    if (!file->decompressor)
        file->decompressor = ZSTD_createDCtx();
    if (!file->decompressor || !buf_reserve(out, bytes))
        return check_memory(file, ERROR_NO_MEMORY);
    if (ZSTD_decompressDCtx(file->decompressor, out->data, bytes, packed.data, packed.len) != bytes)
        return database_fail(&file->database, SQLITE_CORRUPT, NULL);
    out->len = bytes;
    return true;
}

bool block_file_read_column(struct block_file *file, int64_t id, enum block_column column,
                            struct block *block)
{
    static const char *const queries[BLOCK_COLUMN_COUNT] = {
        [BLOCK_KEYS] = "SELECT keys FROM blocks WHERE id = ?",
        [BLOCK_ROWS] = "SELECT rows FROM blocks WHERE id = ?",
        [BLOCK_GROUPS] = "SELECT groups FROM blocks WHERE id = ?",
    };
    struct buf *out = &block->columns[column];
    sqlite3_stmt *statement = database_prepare(&file->database, queries[column]);
    if (!statement)
        return false;
    bool ok = true;
    buf_clear(out);
    sqlite3_bind_int64(statement, 1, id);
    if (database_has_row(statement)) {
        const char *data = sqlite3_column_blob(statement, 0);
        struct text stored = {data, data ? (size_t)sqlite3_column_bytes(statement, 0) : 0};
        if (column == BLOCK_KEYS)
            buf_add(out, stored);
        ok = column == BLOCK_KEYS ? check_memory(file, out->error)
                                  : unpack_column(file, stored, out);
    }
    return database_finish(&file->database, statement) && ok;
}

bool block_file_read(struct block_file *file, int64_t id, struct block *block)
{
    sqlite3_stmt *statement = database_prepare(&file->database, SELECT_HEADS "WHERE id = ?");
    if (!statement)
        return false;
    block_clear(block);
    sqlite3_bind_int64(statement, 1, id);
    if (database_has_row(statement))
        block->head = head_in(statement);
    bool ok = database_finish(&file->database, statement);
    for (enum block_column column = 0; ok && column < BLOCK_COLUMN_COUNT; column++)
        ok = block_file_read_column(file, id, column, block);
    return ok;
}

static enum error pack_column(ZSTD_CCtx *compressor, struct text plain, struct buf *out)
{
    size_t room = ZSTD_compressBound(plain.len);
    if (!buf_reserve(out, room))
        return out->error;
    size_t bytes = ZSTD_compress2(compressor, out->data, room, plain.data, plain.len);
    if (ZSTD_isError(bytes))
        return ERROR_NO_MEMORY;
    out->len = bytes;
    return NO_ERROR;
}

/* A row begins in a page that it shares, and even with secure_delete SQLite leaves copies behind
 * when it rearranges those. The pages that a row overflows into are its own, so content goes there.
 */
static size_t padding_bytes(const struct block_file *file)
{
    size_t before = file->packed[BLOCK_KEYS].len + file->packed[BLOCK_ROWS].len;
    return before < PAGE_BYTES ? PAGE_BYTES - before : 0;
}

bool block_file_pack(struct block_file *file, const struct block *block, size_t *bytes)
{
    if (!file->compressor && (file->compressor = ZSTD_createCCtx())) {
        ZSTD_CCtx_setParameter(file->compressor, ZSTD_c_compressionLevel, 1);
        ZSTD_CCtx_setParameter(file->compressor, ZSTD_c_checksumFlag, 1);
    }
    enum error error = file->compressor ? block_error(block) : ERROR_NO_MEMORY;
    *bytes = 0;
    for (enum block_column column = 0; !error && column < BLOCK_COLUMN_COUNT; column++) {
        struct buf *out = &file->packed[column];
        struct text plain = buf_text(&block->columns[column]);
        out->max_bytes = GIB;
        buf_clear(out);
        if (column == BLOCK_KEYS)
            buf_add(out, plain);
        error = column == BLOCK_KEYS ? out->error : pack_column(file->compressor, plain, out);
        *bytes += out->len;
    }
    *bytes += padding_bytes(file);
    return check_memory(file, error);
}

bool block_file_put(struct block_file *file, const struct block_head *head, int64_t *id)
{
    sqlite3_stmt *statement = database_prepare(
        &file->database,
        "REPLACE INTO blocks VALUES (nullif(?1, 0), ?2, ?3, ?4, ?5, ?6, ?7, zeroblob(?9), ?8)");
    if (!statement)
        return false;
    sqlite3_bind_int64(statement, 1, *id);
    sqlite3_bind_int64(statement, 2, head->requests);
    sqlite3_bind_double(statement, 3, head->first_s);
    sqlite3_bind_double(statement, 4, head->last_s);
    sqlite3_bind_double(statement, 5, head->ended_s);
    for (int column = 0; column < BLOCK_COLUMN_COUNT; column++) {
        struct text packed = buf_text(&file->packed[column]);
        sqlite3_bind_blob64(statement, 6 + column, packed.data, packed.len, SQLITE_STATIC);
    }
    sqlite3_bind_int64(statement, 9, (int64_t)padding_bytes(file));
    sqlite3_step(statement);
    *id = sqlite3_last_insert_rowid(file->database.db);
    return database_finish(&file->database, statement);
}

bool block_file_remove(struct block_file *file, int64_t first_id, int64_t last_id)
{
    sqlite3_stmt *statement =
        database_prepare(&file->database, "DELETE FROM blocks WHERE id BETWEEN ? AND ?");
    if (!statement)
        return false;
    sqlite3_bind_int64(statement, 1, first_id);
    sqlite3_bind_int64(statement, 2, last_id);
    sqlite3_step(statement);
    return database_finish(&file->database, statement);
}

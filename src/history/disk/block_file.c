#include "block_file.h"

/* Columns that are read without the others come first, and the index has all of the head.
 * `padding` holds the searched text, then any zeros that block_file_pack adds. */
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

struct block_head block_file_head_in(sqlite3_stmt *statement)
{
    return (struct block_head){
        sqlite3_column_int64(statement, 0), sqlite3_column_double(statement, 1),
        sqlite3_column_double(statement, 2), sqlite3_column_double(statement, 3)};
}

static bool check_memory(struct block_file *file, enum error error)
{
    if (!error)
        return true;
    return database_fail(&file->database, error == ERROR_NO_MEMORY ? SQLITE_NOMEM : SQLITE_TOOBIG,
                         NULL);
}

static bool decompress(struct block_file *file, struct text packed, struct buf *out)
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

static bool read_column(struct block_file *file, enum block_column column, struct text stored,
                        struct buf *out)
{
    if (column == BLOCK_KEYS) {
        buf_add(out, stored);
        return check_memory(file, out->error);
    }
    if (column == BLOCK_SEARCHED) {
        if (!stored.len || !stored.data[0]) /* it is only padding */
            return true;
        stored.len = ZSTD_findFrameCompressedSize(stored.data, stored.len);
        if (ZSTD_isError(stored.len))
            return database_fail(&file->database, SQLITE_CORRUPT, NULL);
    }
    return decompress(file, stored, out);
}

bool block_file_read(struct block_file *file, int64_t id, unsigned columns, struct block *block)
{
    enum {
        FIRST_COLUMN = 4
    };
    /* In the order of enum block_column. SQLite does not read the columns that are not chosen. */
    sqlite3_stmt *statement = database_prepare(
        &file->database, "SELECT " BLOCK_HEAD_SQL ", CASE WHEN ?2 & 1 THEN keys END,"
                         " CASE WHEN ?2 & 2 THEN rows END, CASE WHEN ?2 & 4 THEN groups END,"
                         " CASE WHEN ?2 & 8 THEN padding END FROM blocks WHERE id = ?1");
    if (!statement)
        return false;
    block_clear(block);
    sqlite3_bind_int64(statement, 1, id);
    sqlite3_bind_int64(statement, 2, columns);
    if (!database_has_row(statement))
        return database_finish(&file->database, statement);
    block->head = block_file_head_in(statement);
    bool ok = true;
    for (int column = 0; ok && column < BLOCK_COLUMN_COUNT; column++) {
        if (!(columns & 1U << column))
            continue;
        struct text stored = {sqlite3_column_blob(statement, FIRST_COLUMN + column), 0};
        if (stored.data)
            stored.len = (size_t)sqlite3_column_bytes(statement, FIRST_COLUMN + column);
        ok = read_column(file, (enum block_column)column, stored, &block->columns[column]);
    }
    return database_finish(&file->database, statement) && ok;
}

static void compress(ZSTD_CCtx *compressor, enum block_column column, struct text plain,
                     struct buf *out)
{
    /* Every summary reads the rows. At -1 they take a tenth more room, and half the time to read.
     */
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, column == BLOCK_ROWS ? -1 : 1);
    size_t room = ZSTD_compressBound(plain.len);
    if (!buf_reserve(out, room))
        return;
    size_t bytes = ZSTD_compress2(compressor, out->data, room, plain.data, plain.len);
    if (ZSTD_isError(bytes))
        buf_fail(out, ERROR_NO_MEMORY);
    else
        out->len = bytes;
}

/* A row begins in a page that it shares, and even with secure_delete SQLite leaves copies behind
 * when it rearranges those. The pages that a row overflows into are its own, so content goes there.
 */
static void add_padding(struct block_file *file)
{
    static const char zeros[PAGE_BYTES];
    struct buf *last = &file->packed[BLOCK_SEARCHED];
    size_t before = file->packed[BLOCK_KEYS].len + file->packed[BLOCK_ROWS].len + last->len;
    if (before < PAGE_BYTES)
        pack_bytes(last, zeros, PAGE_BYTES - before);
}

static bool make_compressor(struct block_file *file)
{
    file->compressor = ZSTD_createCCtx();
    if (!file->compressor)
        return check_memory(file, ERROR_NO_MEMORY);
    ZSTD_CCtx_setParameter(file->compressor, ZSTD_c_checksumFlag, 1);
    return true;
}

bool block_file_pack(struct block_file *file, const struct block *block, size_t *bytes)
{
    if (!file->compressor && !make_compressor(file))
        return false;
    if (!check_memory(file, block_error(block)))
        return false;
    *bytes = 0;
    for (enum block_column column = 0; column < BLOCK_COLUMN_COUNT; column++) {
        struct buf *out = &file->packed[column];
        struct text plain = buf_text(&block->columns[column]);
        out->max_bytes = GIB;
        buf_clear(out);
        if (column == BLOCK_KEYS)
            buf_add(out, plain);
        else
            compress(file->compressor, column, plain, out);
        if (column == BLOCK_SEARCHED)
            add_padding(file);
        if (!check_memory(file, out->error))
            return false;
        *bytes += out->len;
    }
    return true;
}

bool block_file_put(struct block_file *file, const struct block_head *head, int64_t *id)
{
    sqlite3_stmt *statement = database_prepare(
        &file->database,
        "REPLACE INTO blocks VALUES (nullif(?1, 0), ?2, ?3, ?4, ?5, ?6, ?7, ?9, ?8)");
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

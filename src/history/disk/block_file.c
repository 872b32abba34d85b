#include "block_file.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "history/disk/data_dir.h"

#define APPLICATION_ID 0x74726372 /* "trcr" */
#define SPELLED(number) #number
#define PRAGMA(name, number) "PRAGMA " name " = " SPELLED(number) ";"

enum {
    PATIENT_MS = 5000,
    HASTY_MS = 20,
};

/* Columns that are read without the others come first, and the index has all of the head. */
static const char schema[] =
    "BEGIN;"
    "CREATE TABLE blocks (id INTEGER PRIMARY KEY, requests INTEGER, first_s REAL, last_s REAL,"
    " ended_s REAL, keys BLOB, rows BLOB, padding BLOB, groups BLOB);"
    "CREATE INDEX heads ON blocks (ended_s, id, first_s, last_s, requests);" //
    PRAGMA("application_id", APPLICATION_ID) PRAGMA("user_version", DATA_FORMAT) "COMMIT";

bool block_file_fail(struct block_file *file, int failure, const char *problem)
{
    file->failure = failure;
    file->is_damaged |= failure == SQLITE_CORRUPT;
    if (!problem)
        problem = failure == SQLITE_CORRUPT || failure == SQLITE_NOTADB ? "the file is damaged"
                  : failure == SQLITE_FULL                              ? "the disk is full"
                  : failure == SQLITE_BUSY ? "another program is holding it"
                                           : sqlite3_errstr(failure);
    snprintf(file->problem, sizeof(file->problem), "%s", problem);
    return false;
}

static bool check(struct block_file *file, int result)
{
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return true;
    int cause =
        result == SQLITE_IOERR || result == SQLITE_CANTOPEN ? sqlite3_system_errno(file->db) : 0;
    return block_file_fail(file, result, cause ? strerror(cause) : NULL);
}

bool block_file_run(struct block_file *file, const char *sql)
{
    return check(file, sqlite3_exec(file->db, sql, NULL, NULL, NULL));
}

/* Prepared once, and known again by the address of its text. NULL on failure. */
static sqlite3_stmt *prepare(struct block_file *file, const char *sql)
{
    size_t i = 0;
    while (file->prepared[i].sql && file->prepared[i].sql != sql)
        i++;
    assert(i + 1 < MAX_STATEMENTS);
    if (file->prepared[i].sql ||
        check(file, sqlite3_prepare_v2(file->db, sql, -1, &file->prepared[i].statement, NULL)))
        file->prepared[i].sql = sql;
    return file->prepared[i].statement;
}

static bool has_row(sqlite3_stmt *statement)
{
    return sqlite3_step(statement) == SQLITE_ROW;
}

/* Whether its last step went well. */
static bool finish(struct block_file *file, sqlite3_stmt *statement)
{
    return check(file, sqlite3_reset(statement));
}

bool block_file_ask(struct block_file *file, const char *sql, double *values, int count)
{
    sqlite3_stmt *statement = prepare(file, sql);
    if (statement && has_row(statement)) {
        for (int i = 0; i < count; i++)
            values[i] = sqlite3_column_double(statement, i);
    }
    return statement && finish(file, statement);
}

bool block_file_checkpoint(struct block_file *file, bool is_patient)
{
    sqlite3_busy_timeout(file->db, is_patient ? PATIENT_MS : HASTY_MS);
    int result = sqlite3_wal_checkpoint_v2(file->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(file->db, PATIENT_MS);
    return check(file, result);
}

static bool check_origin(struct block_file *file, bool *is_empty)
{
    double found[3] = {0};
    if (!block_file_ask(file,
                        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                        " FROM pragma_application_id, pragma_user_version",
                        found, 3))
        return false;
    *is_empty = found[0] == 0 && found[2] == 0;
    if (!*is_empty && found[0] != APPLICATION_ID)
        return block_file_fail(file, SQLITE_NOTADB, "the file is not tracecar's");
    if (found[1] > DATA_FORMAT)
        return block_file_fail(file, SQLITE_NOTADB, "it was written by a newer tracecar");
    return true;
}

static bool begin_writing(struct block_file *file, bool is_empty)
{
    /* With its log's files left in place, it can be read from a disk that is full or read-only. */
    sqlite3_file_control(file->db, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    return (!is_empty ||
            block_file_run(file, "PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL")) &&
           block_file_run(file, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                                "PRAGMA wal_autocheckpoint = 0; PRAGMA secure_delete = ON") &&
           (!is_empty || block_file_run(file, schema));
}

bool block_file_open(struct block_file *file, const char *path, enum file_use use)
{
    bool is_empty = false;
    if (use == FILE_READ && access(path, F_OK) != 0 && errno == ENOENT)
        return true;
    int flags = use == FILE_READ ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
    bool ok = check(file, sqlite3_open_v2(path, &file->db, flags | SQLITE_OPEN_NOMUTEX, NULL)) &&
              check(file, sqlite3_busy_timeout(file->db, PATIENT_MS)) &&
              check(file, sqlite3_db_config(file->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL)) &&
              check_origin(file, &is_empty);
    if (!ok && use == FILE_READ && file->failure == SQLITE_READONLY)
        block_file_fail(file, SQLITE_READONLY,
                        "its -wal and -shm files are missing and cannot be made here; copy the "
                        "directory to where they can");
    /* A scan reads each page once, and a cache that fits in the processor's makes that quicker. */
    if (ok && use == FILE_READ)
        ok = block_file_run(file, "PRAGMA cache_size = 32");
    /* Only the heads are ever sorted, and a container may have nowhere to spill them. */
    if (ok && use != FILE_TEMPORARY)
        ok = block_file_run(file, "PRAGMA temp_store = MEMORY");
    if (ok && use == FILE_WRITTEN)
        ok = begin_writing(file, is_empty);
    if (ok && use == FILE_TEMPORARY)
        ok = block_file_run(file, "PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF") &&
             block_file_run(file, schema);
    if (!ok || (is_empty && use == FILE_READ))
        block_file_close(file);
    return ok;
}

void block_file_close(struct block_file *file)
{
    for (size_t i = 0; i < MAX_STATEMENTS; i++)
        sqlite3_finalize(file->prepared[i].statement);
    memset(file->prepared, 0, sizeof(file->prepared));
    sqlite3_close(file->db);
    ZSTD_freeCCtx(file->compressor);
    ZSTD_freeDCtx(file->decompressor);
    file->db = NULL;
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
    if (!file->db)
        return true;
    sqlite3_stmt *heads =
        prepare(file, scan->newest_first ? SCAN_HEADS "ORDER BY ended_s DESC, id DESC"
                                         : SCAN_HEADS "ORDER BY id");
    if (!heads)
        return false;
    sqlite3_bind_double(heads, 1, fmax(scan->filter->ended_since_s, scan->filter->since_s));
    sqlite3_bind_double(heads, 2, scan->filter->since_s);
    sqlite3_bind_double(heads, 3, scan->filter->until_s);
    /* A visitor that gives no reason could not allocate. */
    block_file_fail(file, SQLITE_NOMEM, NULL);
    bool ok = true;
    while (ok && has_row(heads)) {
        struct block_head head = head_in(heads);
        ok = scan->visit(scan, sqlite3_column_int64(heads, 4), &head);
    }
    return finish(file, heads) && (ok || scan->is_done);
}

static bool check_memory(struct block_file *file, enum error error)
{
    return !error ||
           block_file_fail(file, error == ERROR_NO_MEMORY ? SQLITE_NOMEM : SQLITE_TOOBIG, NULL);
}

static bool unpack_column(struct block_file *file, struct text packed, struct buf *out)
{
    unsigned long long bytes = ZSTD_getFrameContentSize(packed.data, packed.len);
    if (bytes >= out->max_bytes)
        return block_file_fail(file, SQLITE_CORRUPT, NULL);
    if (!file->decompressor)
        file->decompressor = ZSTD_createDCtx();
    if (!file->decompressor || !buf_reserve(out, bytes))
        return check_memory(file, ERROR_NO_MEMORY);
    if (ZSTD_decompressDCtx(file->decompressor, out->data, bytes, packed.data, packed.len) != bytes)
        return block_file_fail(file, SQLITE_CORRUPT, NULL);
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
    sqlite3_stmt *statement = prepare(file, queries[column]);
    if (!statement)
        return false;
    bool ok = true;
    buf_clear(out);
    sqlite3_bind_int64(statement, 1, id);
    if (has_row(statement)) {
        const char *data = sqlite3_column_blob(statement, 0);
        struct text stored = {data, data ? (size_t)sqlite3_column_bytes(statement, 0) : 0};
        if (column == BLOCK_KEYS)
            buf_add(out, stored);
        ok = column == BLOCK_KEYS ? check_memory(file, out->error)
                                  : unpack_column(file, stored, out);
    }
    return finish(file, statement) && ok;
}

bool block_file_read(struct block_file *file, int64_t id, struct block *block)
{
    sqlite3_stmt *statement = prepare(file, SELECT_HEADS "WHERE id = ?");
    if (!statement)
        return false;
    block_clear(block);
    sqlite3_bind_int64(statement, 1, id);
    if (has_row(statement))
        block->head = head_in(statement);
    bool ok = finish(file, statement);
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
    sqlite3_stmt *statement = prepare(
        file,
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
    *id = sqlite3_last_insert_rowid(file->db);
    return finish(file, statement);
}

bool block_file_remove(struct block_file *file, int64_t first_id, int64_t last_id)
{
    sqlite3_stmt *statement = prepare(file, "DELETE FROM blocks WHERE id BETWEEN ? AND ?");
    if (!statement)
        return false;
    sqlite3_bind_int64(statement, 1, first_id);
    sqlite3_bind_int64(statement, 2, last_id);
    sqlite3_step(statement);
    return finish(file, statement);
}

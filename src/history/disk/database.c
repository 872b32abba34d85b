#include "database.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "history/disk/data_dir.h"

static const char *describe(int failure)
{
    switch (failure) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return "the file is damaged";
    case SQLITE_FULL:
        return "the disk is full";
    case SQLITE_BUSY:
        return "another program is holding it";
    default:
        return sqlite3_errstr(failure);
    }
}

bool database_fail(struct database *database, int failure, const char *problem)
{
    database->failure = failure;
    database->is_damaged |= failure == SQLITE_CORRUPT;
    snprintf(database->problem, sizeof(database->problem), "%s",
             problem ? problem : describe(failure));
    return false;
}

static bool check(struct database *database, int result)
{
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return true;
    bool has_errno = result == SQLITE_IOERR || result == SQLITE_CANTOPEN;
    int cause = has_errno ? sqlite3_system_errno(database->db) : 0;
    return database_fail(database, result, cause ? strerror(cause) : NULL);
}

bool database_check_writable(struct database *database)
{
    if (database->is_damaged)
        return database_fail(database, SQLITE_CORRUPT, NULL);
    /* SQLite would go on writing to a file that no reader can find. */
    int has_moved = 0;
    if (database->db)
        sqlite3_file_control(database->db, NULL, SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved)
        return database_fail(database, SQLITE_IOERR,
                             "it was moved or removed; restart tracecar to begin another");
    return true;
}

bool database_run(struct database *database, const char *sql)
{
    return check(database, sqlite3_exec(database->db, sql, NULL, NULL, NULL));
}

sqlite3_stmt *database_prepare(struct database *database, const char *sql)
{
    size_t i = 0;
    while (database->prepared[i].sql && database->prepared[i].sql != sql)
        i++;
    assert(i + 1 < DATABASE_MAX_STATEMENTS);
    sqlite3_stmt **statement = &database->prepared[i].statement;
    if (!*statement && check(database, sqlite3_prepare_v2(database->db, sql, -1, statement, NULL)))
        database->prepared[i].sql = sql;
    return *statement;
}

bool database_finish(struct database *database, sqlite3_stmt *statement)
{
    return check(database, sqlite3_reset(statement));
}

bool database_ask(struct database *database, const char *sql, double *values, int count)
{
    sqlite3_stmt *statement = database_prepare(database, sql);
    if (!statement)
        return false;
    if (database_has_row(statement)) {
        for (int i = 0; i < count; i++)
            values[i] = sqlite3_column_double(statement, i);
    }
    return database_finish(database, statement);
}

bool database_checkpoint(struct database *database, bool waits_for_readers)
{
    sqlite3 *db = database->db;
    if (!waits_for_readers)
        sqlite3_busy_timeout(db, 0);
    int result = sqlite3_wal_checkpoint_v2(db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(db, database->layout->busy_timeout_ms);
    return check(database, result);
}

static bool check_origin(struct database *database, bool *is_empty)
{
    double found[3] = {0};
    if (!database_ask(database,
                      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                      " FROM pragma_application_id, pragma_user_version",
                      found, 3))
        return false;
    *is_empty = found[0] == 0 && found[2] == 0;
    if (!*is_empty && found[0] != database->layout->application_id)
        return database_fail(database, SQLITE_NOTADB, "the file is not tracecar's");
    if (found[1] > DATA_FORMAT)
        return database_fail(database, SQLITE_NOTADB, "it was written by a newer tracecar");
    return true;
}

static bool set_pragma(struct database *database, const char *name, int value)
{
    char sql[64];
    snprintf(sql, sizeof(sql), "PRAGMA %s = %d", name, value);
    return database_run(database, sql);
}

static bool create_schema(struct database *database)
{
    if (!database_run(database, "BEGIN"))
        return false;
    if (!database_run(database, database->layout->schema))
        return false;
    if (!set_pragma(database, "application_id", database->layout->application_id))
        return false;
    if (!set_pragma(database, "user_version", DATA_FORMAT))
        return false;
    return database_run(database, "COMMIT");
}

static bool begin_reading(struct database *database)
{
    /* A scan reads each page once, and a cache that fits in the processor's makes that quicker.
     * Little is ever sorted, and a container may have nowhere to spill it. */
    return database_run(database, "PRAGMA cache_size = 32; PRAGMA temp_store = MEMORY");
}

static bool begin_writing(struct database *database, bool is_empty)
{
    /* With its log's files left in place, it can be read from a disk that is full or read-only. */
    sqlite3_file_control(database->db, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    if (is_empty && !set_pragma(database, "page_size", database->layout->page_bytes))
        return false;
    if (is_empty && !database_run(database, "PRAGMA auto_vacuum = INCREMENTAL"))
        return false;
    if (!database_run(database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                                "PRAGMA wal_autocheckpoint = 0; PRAGMA secure_delete = ON;"
                                "PRAGMA temp_store = MEMORY"))
        return false;
    return !is_empty || create_schema(database);
}

static bool begin_temporary(struct database *database)
{
    if (!database_run(database, "PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF"))
        return false;
    return create_schema(database);
}

static bool connect_to(struct database *database, const char *path, int flags)
{
    flags |= database->use == DATABASE_TEMPORARY ? SQLITE_OPEN_FULLMUTEX : SQLITE_OPEN_NOMUTEX;
    if (!check(database, sqlite3_open_v2(path, &database->db, flags, NULL)))
        return false;
    sqlite3_busy_timeout(database->db, database->layout->busy_timeout_ms);
    return check(database,
                 sqlite3_db_config(database->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL));
}

static bool begin(struct database *database, enum database_use use, bool is_empty)
{
    switch (use) {
    case DATABASE_READ:
        return begin_reading(database);
    case DATABASE_WRITTEN:
        return begin_writing(database, is_empty);
    default:
        return begin_temporary(database);
    }
}

bool database_open(struct database *database, const char *path, enum database_use use,
                   const struct database_layout *layout)
{
    bool is_reader = use == DATABASE_READ, is_empty = false;
    database->layout = layout;
    database->use = use;
    if (is_reader && access(path, F_OK) != 0 && errno == ENOENT)
        return true;
    /* Opening a pipe would wait for its other end. */
    struct stat status;
    if (use != DATABASE_TEMPORARY && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return database_fail(database, SQLITE_CANTOPEN, "it is not a regular file");
    bool ok = connect_to(database, path, is_reader ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE);
    if (ok)
        ok = check_origin(database, &is_empty);
    if (!ok && is_reader && database->failure == SQLITE_READONLY)
        database_fail(database, SQLITE_READONLY,
                      "its -wal and -shm files are missing and cannot be made here; copy the "
                      "directory to where they can");
    if (ok)
        ok = begin(database, use, is_empty);
    if (!ok || (is_empty && is_reader))
        database_close(database);
    return ok;
}

void database_share(struct database *database, const struct database *original)
{
    *database = (struct database){
        .db = original->db, .layout = original->layout, .use = original->use, .borrows_db = true};
}

void database_close(struct database *database)
{
    for (size_t i = 0; i < DATABASE_MAX_STATEMENTS; i++)
        sqlite3_finalize(database->prepared[i].statement);
    memset(database->prepared, 0, sizeof(database->prepared));
    if (!database->borrows_db)
        sqlite3_close(database->db);
    database->db = NULL;
}

size_t database_file_bytes(const char *path, const char *suffix)
{
    char name[PATH_MAX];
    struct stat status;
    snprintf(name, sizeof(name), "%s%s", path, suffix);
    return stat(name, &status) == 0 ? (size_t)status.st_size : 0;
}

size_t database_total_bytes(const char *path)
{
    return database_file_bytes(path, "") + database_file_bytes(path, "-wal") +
           database_file_bytes(path, "-shm");
}

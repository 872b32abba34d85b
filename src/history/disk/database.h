/* A connection to one of history's SQLite databases, for one thread at a time. After a false or a
 * NULL, `problem` says why. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum {
    DATABASE_MAX_STATEMENTS = 16
};

enum database_use {
    DATABASE_READ,
    DATABASE_WRITTEN,
    DATABASE_TEMPORARY, /* no other connection sees it, and it goes when it is closed */
};

struct database_layout {
    int application_id;
    int page_bytes;
    int busy_timeout_ms;
    const char *schema;
};

struct database {
    sqlite3 *db; /* NULL until it is open, and for a reader while the file holds nothing */
    const struct database_layout *layout;
    enum database_use use;
    bool borrows_db; /* see database_share */
    int failure;     /* SQLite's code for it */
    char problem[128];
    bool is_damaged; /* any failure so far has shown that */
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[DATABASE_MAX_STATEMENTS];
};

/* For a zeroed or closed one. A file that is damaged, newer or another program's is left alone. */
MUST_CHECK bool database_open(struct database *database, const char *path, enum database_use use,
                              const struct database_layout *layout);
/* A second reader of a temporary database, for another thread. Nothing more is written to the
 * original, which must outlive it. */
void database_share(struct database *database, const struct database *original);
void database_close(struct database *database);
/* Always false. With no `problem`, it is SQLite's own for that code. */
bool database_fail(struct database *database, int failure, const char *problem);
/* For a writer, before each round of changes. It fails if the file has shown damage or has moved.
 */
MUST_CHECK bool database_check_writable(struct database *database);

MUST_CHECK bool database_run(struct database *database, const char *sql);
/* `sql` is a literal: it is prepared once, and known again by its address. */
sqlite3_stmt *database_prepare(struct database *database, const char *sql);
/* Resets the statement, and says whether its last step went well. */
MUST_CHECK bool database_finish(struct database *database, sqlite3_stmt *statement);
/* The first row's `count` values, which stay as they are if there is none. `sql` is a literal. */
MUST_CHECK bool database_ask(struct database *database, const char *sql, double *values, int count);
/* Empties the write-ahead log into the database. While a reader is using the log, that fails with
 * SQLITE_BUSY: at once, or after the layout's timeout. */
MUST_CHECK bool database_checkpoint(struct database *database, bool waits_for_readers);

/* The size of the file whose name is `path` and then `suffix`, or 0. */
size_t database_file_bytes(const char *path, const char *suffix);
/* The size of the database with its write-ahead log and that log's index. */
size_t database_total_bytes(const char *path);

static inline bool database_has_row(sqlite3_stmt *statement)
{
    return sqlite3_step(statement) == SQLITE_ROW;
}

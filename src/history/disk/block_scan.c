/* The writer moves entries between blocks only when it merges the small ones at the end of the
 * file. So that tail is read in one transaction. The blocks before it keep their entries and their
 * heads, and are listed a page at a time. */
#include "block_scan.h"

#include <signal.h>

enum {
    PAGE_HEADS = 256
};

#define SELECT_HEADS "SELECT " BLOCK_HEAD_SQL ", id FROM blocks "
#define IN_TIME " ended_s >= ?1 AND last_s >= ?2 AND first_s <= ?3 "
#define OLDEST_FIRST " ORDER BY ended_s, id"
#define NEWEST_FIRST " ORDER BY ended_s DESC, id DESC"

struct listed_block {
    int64_t id;
    struct block_head head;
};

struct scanning {
    struct block_scan *scan;
    struct block_file *file;
    int64_t tail_id, last_id; /* the tail's first and last block when the scan began */
    sigset_t suspension, usual_mask;
};

static struct listed_block listed_in(sqlite3_stmt *statement)
{
    return (struct listed_block){sqlite3_column_int64(statement, 4), block_file_head_in(statement)};
}

static double earliest_end_s(const struct filter *filter)
{
    return fmax(filter->ended_since_s, filter->since_s);
}

/* For a statement with IN_TIME. NULL on failure. */
static sqlite3_stmt *prepare_listing(const struct scanning *scanning, const char *sql)
{
    const struct filter *filter = scanning->scan->filter;
    sqlite3_stmt *statement = database_prepare(&scanning->file->database, sql);
    if (!statement)
        return NULL;
    sqlite3_bind_double(statement, 1, earliest_end_s(filter));
    sqlite3_bind_double(statement, 2, filter->since_s);
    sqlite3_bind_double(statement, 3, filter->until_s);
    sqlite3_bind_int64(statement, 4, scanning->tail_id);
    return statement;
}

/* The tail has every block that the writer may yet merge: see block_writer_append. */
static bool find_tail(struct scanning *scanning)
{
    sqlite3_stmt *statement = database_prepare(
        &scanning->file->database, "SELECT id, length(keys) FROM blocks ORDER BY id DESC");
    if (!statement)
        return false;
    size_t tail_entries = 0;
    scanning->tail_id = scanning->last_id = 0;
    while (database_has_row(statement)) {
        int64_t id = sqlite3_column_int64(statement, 0);
        size_t entries = (size_t)sqlite3_column_int64(statement, 1) / sizeof(struct keys);
        if (!scanning->last_id) {
            scanning->last_id = id;
            scanning->tail_id = id + 1;
        }
        if (entries >= SMALL_BLOCK_ENTRIES || tail_entries >= BLOCK_ENTRIES + SMALL_BLOCK_ENTRIES)
            break;
        tail_entries += entries;
        scanning->tail_id = id;
    }
    return database_finish(&scanning->file->database, statement);
}

/* Entries of the tail may by now be in a merged block, which is the first from `last_id` on. */
#define SELECT_TAIL                               \
    SELECT_HEADS "NOT INDEXED WHERE id >= ?4 AND" \
                 " id <= coalesce((SELECT min(id) FROM blocks WHERE id >= ?5), ?5) AND" IN_TIME

static enum scan_step visit_listed_tail(const struct scanning *scanning)
{
    struct block_scan *scan = scanning->scan;
    sqlite3_stmt *statement = prepare_listing(
        scanning, scan->newest_first ? SELECT_TAIL NEWEST_FIRST : SELECT_TAIL "ORDER BY id");
    if (!statement)
        return SCAN_FAILED;
    sqlite3_bind_int64(statement, 5, scanning->last_id);
    enum scan_step step = SCAN_CONTINUE;
    while (step == SCAN_CONTINUE && database_has_row(statement)) {
        struct listed_block listed = listed_in(statement);
        step = scan->visit(scan, listed.id, &listed.head);
    }
    return database_finish(&scanning->file->database, statement) ? step : SCAN_FAILED;
}

static enum scan_step visit_tail(const struct scanning *scanning)
{
    if (scanning->tail_id > scanning->last_id)
        return SCAN_CONTINUE;
    if (!database_run(&scanning->file->database, "BEGIN"))
        return SCAN_FAILED;
    enum scan_step step = visit_listed_tail(scanning);
    sqlite3_exec(scanning->file->database.db, "ROLLBACK", NULL, NULL, NULL);
    return step;
}

/* The blocks that follow `after` in the scan's order. */
static bool list_page(const struct scanning *scanning, struct listed_block after,
                      struct listed_block page[PAGE_HEADS], size_t *count)
{
    /* The plus sign has the search of the index start from `after`, and not from ?1. */
    sqlite3_stmt *statement = prepare_listing(
        scanning, scanning->scan->newest_first
                      ? SELECT_HEADS "INDEXED BY heads WHERE (ended_s, id) < (?5, ?6) AND"
                                     " id < ?4 AND" IN_TIME NEWEST_FIRST
                      : SELECT_HEADS "INDEXED BY heads WHERE (ended_s, id) > (?5, ?6) AND"
                                     " id < ?4 AND +" IN_TIME OLDEST_FIRST);
    if (!statement)
        return false;
    sqlite3_bind_double(statement, 5, after.head.ended_s);
    sqlite3_bind_int64(statement, 6, after.id);
    for (*count = 0; *count < PAGE_HEADS && database_has_row(statement); ++*count)
        page[*count] = listed_in(statement);
    return database_finish(&scanning->file->database, statement);
}

/* Ctrl-Z takes effect only here, so that a suspended command is not in a transaction. */
static void allow_suspension(const struct scanning *scanning)
{
    pthread_sigmask(SIG_SETMASK, &scanning->usual_mask, NULL);
    pthread_sigmask(SIG_BLOCK, &scanning->suspension, NULL);
}

static enum scan_step visit_before_tail(const struct scanning *scanning)
{
    struct block_scan *scan = scanning->scan;
    struct listed_block page[PAGE_HEADS], after = {INT64_MAX, {.ended_s = INFINITY}};
    if (!scan->newest_first)
        after = (struct listed_block){INT64_MIN, {.ended_s = earliest_end_s(scan->filter)}};
    for (size_t count = PAGE_HEADS; count == PAGE_HEADS;) {
        allow_suspension(scanning);
        if (!list_page(scanning, after, page, &count))
            return SCAN_FAILED;
        for (size_t i = 0; i < count; i++) {
            enum scan_step step = scan->visit(scan, page[i].id, &page[i].head);
            if (step != SCAN_CONTINUE)
                return step;
            after = page[i];
        }
    }
    return SCAN_CONTINUE;
}

static bool visit_all(struct scanning *scanning)
{
    /* Only a file that another connection writes has a tail. */
    if (scanning->file->database.use == DATABASE_READ && !find_tail(scanning))
        return false;
    if (scanning->scan->newest_first) {
        if (visit_tail(scanning) == SCAN_FAILED)
            return false;
        return visit_before_tail(scanning) != SCAN_FAILED;
    }
    enum scan_step step = visit_before_tail(scanning);
    if (step == SCAN_CONTINUE)
        step = visit_tail(scanning);
    return step != SCAN_FAILED;
}

bool block_scan_run(struct block_scan *scan, struct block_file *file)
{
    if (!file->database.db)
        return true;
    struct scanning scanning = {.scan = scan, .file = file, .tail_id = INT64_MAX};
    database_fail(&file->database, SQLITE_NOMEM, NULL); /* for a visitor that gives no reason */
    sigemptyset(&scanning.suspension);
    sigaddset(&scanning.suspension, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &scanning.suspension, &scanning.usual_mask);
    bool ok = visit_all(&scanning);
    pthread_sigmask(SIG_SETMASK, &scanning.usual_mask, NULL);
    return ok;
}

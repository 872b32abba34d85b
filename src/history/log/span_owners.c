#include "history/log/span_owners.h"

#include <pthread.h>
#include <sqlite3.h>
#include <stdlib.h>

#include "base/queue.h"

/* The transaction is never committed, so pages are written only when the cache of 16 MiB is full.
 */
static const char setup_sql[] = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; BEGIN;"
                                "CREATE TABLE owners (span INTEGER PRIMARY KEY, source INTEGER)";
/* It changes a row exactly if the span is new, or is already this source's. */
static const char claim_sql[] = "INSERT INTO owners VALUES (?1, ?2) "
                                "ON CONFLICT (span) DO UPDATE SET source = ?2 WHERE source = ?2";

struct span_owners {
    unsigned references;
    pthread_mutex_t lock;
    sqlite3 *db;
    sqlite3_stmt *claim;
    struct queue sources; /* a source is stored as its place here, which takes one byte */
};

struct span_owners *span_owners_new(void)
{
    struct span_owners *owners = calloc(1, sizeof(*owners));
    if (!owners)
        return NULL;
    owners->references = 1;
    pthread_mutex_init(&owners->lock, NULL);
    int result =
        sqlite3_open_v2("", &owners->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_exec(owners->db, setup_sql, NULL, NULL, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_prepare_v2(owners->db, claim_sql, -1, &owners->claim, NULL);
    if (result == SQLITE_OK)
        return owners;
    span_owners_release(owners);
    return NULL;
}

struct span_owners *span_owners_retain(struct span_owners *owners)
{
    if (owners)
        owners->references++;
    return owners;
}

void span_owners_release(struct span_owners *owners)
{
    if (!owners || --owners->references)
        return;
    sqlite3_finalize(owners->claim);
    sqlite3_close(owners->db);
    queue_fini(&owners->sources);
    free(owners);
}

/* -1 if memory ran out. The search starts with the last, which is usually the one being read. */
static int number_of(struct span_owners *owners, const struct source *source)
{
    for (size_t i = owners->sources.count; i-- > 0;) {
        if (queue_at(&owners->sources, i) == source)
            return (int)i;
    }
    return queue_push(&owners->sources, (void *)source) ? (int)owners->sources.count - 1 : -1;
}

static enum span_claim claim(struct span_owners *owners, const struct source *owner,
                             struct source *asker, const struct span_id *id)
{
    int number = number_of(owners, owner);
    if (number < 0) {
        source_fail(asker, "out of memory");
        return SPAN_CLAIM_FAILED;
    }
    int64_t key;
    memcpy(&key, id->bytes, sizeof(key));
    sqlite3_bind_int64(owners->claim, 1, key);
    sqlite3_bind_int(owners->claim, 2, number);
    int result = sqlite3_step(owners->claim);
    sqlite3_reset(owners->claim);
    if (result == SQLITE_DONE)
        return sqlite3_changes(owners->db) ? SPAN_OWNED : SPAN_DUPLICATE;
    source_fail(asker, "cannot keep the files' span ids in a temporary file (TMPDIR): %s",
                sqlite3_errstr(result));
    return SPAN_CLAIM_FAILED;
}

enum span_claim span_owners_claim(struct span_owners *owners, const struct source *owner,
                                  struct source *asker, const struct span_id *id)
{
    if (span_id_is_zero(id))
        return SPAN_OWNED;
    pthread_mutex_lock(&owners->lock);
    enum span_claim result = claim(owners, owner, asker, id);
    pthread_mutex_unlock(&owners->lock);
    return result;
}

#include "history/deletions.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/map.h"
#include "io/clock.h"

enum {
    MAX_LISTED = 65536
};

struct deleted_trace {
    struct trace_id id;
    int64_t at_ns;
    int64_t at_unix_ns;
    UT_hash_handle hh;
};

struct deletions {
    struct stash *stash;
    pthread_rwlock_t lock;
    struct deleted_trace *traces; /* oldest first */
    /* The latest deletion that did not fit in the table. Its trace id is forgotten, so it applies
     * to every trace. */
    struct deleted_trace unlisted;
};

struct deletions *deletions_new(struct stash *stash)
{
    struct deletions *deletions = malloc(sizeof(*deletions));
    if (deletions)
        *deletions = (struct deletions){.stash = stash,
                                        .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    return deletions;
}

static void remove_trace(struct deletions *deletions, struct deleted_trace *trace)
{
    MAP_DELETE(deletions->traces, trace);
    free(trace);
}

void deletions_free(struct deletions *deletions)
{
    while (deletions && deletions->traces)
        remove_trace(deletions, deletions->traces);
    free(deletions);
}

static struct deleted_trace *find(const struct deletions *deletions, const struct trace_id *id)
{
    struct deleted_trace *trace;
    HASH_FIND(hh, deletions->traces, id, sizeof(*id), trace);
    return trace;
}

/* False if memory ran out. */
static bool add_trace(struct deletions *deletions, const struct deleted_trace *deletion)
{
    struct deleted_trace *trace = malloc(sizeof(*trace));
    if (!trace)
        return false;
    *trace = *deletion;
    HASH_ADD(hh, deletions->traces, id, sizeof(trace->id), trace);
    if (MAP_ADDED(trace->hh))
        return true;
    free(trace);
    return false;
}

void deletions_lock_and_add(struct deletions *deletions, const struct trace_id *id)
{
    pthread_rwlock_wrlock(&deletions->lock);
    struct deleted_trace *earlier = find(deletions, id);
    if (earlier) {
        remove_trace(deletions, earlier);
    } else if (HASH_COUNT(deletions->traces) == MAX_LISTED) {
        if (deletions->traces->at_ns > deletions->unlisted.at_ns)
            deletions->unlisted = *deletions->traces;
        remove_trace(deletions, deletions->traces);
    }
    struct deleted_trace deletion = {*id, clock_now_ns(), clock_unix_ns(), {0}};
    if (!add_trace(deletions, &deletion))
        deletions->unlisted = deletion;
}

static bool is_deleted(const struct deletions *deletions, const struct span_group *group)
{
    const struct trace_id *id = span_group_trace_id(group);
    const struct deleted_trace *deletion = find(deletions, id);
    if (group->record) {
        int64_t deleted_at_ns = deletion ? deletion->at_ns : deletions->unlisted.at_ns;
        return group->record->arrival_ns <= deleted_at_ns;
    }
    if (!deletion)
        return false;

    /* An engine's span does not name its request, and the engine's clock may differ from ours. So
     * the span is kept only if both it and some request of its trace began after the deletion. */
    return stash_latest_arrival_ns(deletions->stash, id) <= deletion->at_ns ||
           group->engine_span->start_unix_ns <= deletion->at_unix_ns;
}

void deletions_lock_and_check(struct deletions *deletions, struct span_group *group)
{
    pthread_rwlock_rdlock(&deletions->lock);
    if (group && is_deleted(deletions, group))
        span_group_mark_deleted(group);
}

void deletions_unlock(struct deletions *deletions)
{
    pthread_rwlock_unlock(&deletions->lock);
}

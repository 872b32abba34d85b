#include "history/memory/store.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/map.h"
#include "base/pool.h"
#include "io/clock.h"

enum {
    /* For each group: the allocator's headers, and the unused capacity of its trace's list. */
    GROUP_OVERHEAD_BYTES = 96
};

struct stored_trace {
    struct trace_id id;
    struct queue groups;
    size_t span_count;
    size_t bytes;
    int64_t began_at_uptime_ns;
    bool lost_spans;
    TAILQ_ENTRY(stored_trace) age;
    UT_hash_handle hh;
};

TAILQ_HEAD(trace_list, stored_trace);

static struct pool trace_pool = POOL_OF(struct stored_trace);

struct store {
    struct store_config config;
    pthread_mutex_t lock;
    struct stored_trace *by_id; /* it iterates in the order in which the traces began */
    struct trace_list by_age;
    struct store_stats stats;
};

struct store *store_new(const struct store_config *config)
{
    struct store *store = calloc(1, sizeof(*store));
    if (!store)
        return NULL;
    store->config = *config;
    pthread_mutex_init(&store->lock, NULL);
    TAILQ_INIT(&store->by_age);
    return store;
}

/* The caller frees `removed` after it has released the lock. */
static void move_out(struct store *store, struct stored_trace *trace, struct trace_list *removed)
{
    MAP_DELETE(store->by_id, trace);
    TAILQ_REMOVE(&store->by_age, trace, age);
    TAILQ_INSERT_TAIL(removed, trace, age);
    store->stats.traces--;
    store->stats.bytes -= trace->bytes;
}

static void free_traces(struct trace_list *traces)
{
    for (struct stored_trace *trace = TAILQ_FIRST(traces), *next; trace; trace = next) {
        next = TAILQ_NEXT(trace, age);
        span_groups_release(&trace->groups);
        pool_return(&trace_pool, trace);
    }
}

void store_free(struct store *store)
{
    if (!store)
        return;
    HASH_CLEAR(hh, store->by_id);
    free_traces(&store->by_age);
    pthread_mutex_destroy(&store->lock);
    free(store);
}

static struct stored_trace *find(struct store *store, const struct trace_id *id)
{
    struct stored_trace *trace;
    HASH_FIND(hh, store->by_id, id, sizeof(*id), trace);
    return trace;
}

static struct stored_trace *find_or_add(struct store *store, const struct trace_id *id,
                                        int64_t uptime_ns)
{
    struct stored_trace *trace = find(store, id);
    if (trace)
        return trace;
    trace = pool_take(&trace_pool);
    if (!trace)
        return NULL;
    *trace =
        (struct stored_trace){.id = *id, .bytes = sizeof(*trace), .began_at_uptime_ns = uptime_ns};
    HASH_ADD(hh, store->by_id, id, sizeof(*id), trace);
    if (!MAP_ADDED(trace->hh)) {
        pool_return(&trace_pool, trace);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&store->by_age, trace, age);
    store->stats.traces++;
    store->stats.bytes += trace->bytes;
    return trace;
}

static bool append(struct store *store, struct stored_trace *trace, struct span_group *group)
{
    size_t bytes = group->bytes + GROUP_OVERHEAD_BYTES;
    if (trace->span_count + group->span_count > store->config.max_trace_spans ||
        trace->bytes + bytes > store->config.max_bytes)
        return false;
    if (!queue_push(&trace->groups, group))
        return false;
    span_group_retain(group);
    trace->span_count += group->span_count;
    trace->bytes += bytes;
    store->stats.bytes += bytes;
    TAILQ_REMOVE(&store->by_age, trace, age);
    TAILQ_INSERT_TAIL(&store->by_age, trace, age);
    return true;
}

static void evict(struct store *store, struct trace_list *removed)
{
    while (store->stats.bytes > store->config.max_bytes) {
        move_out(store, TAILQ_FIRST(&store->by_age), removed);
        store->stats.evicted_traces++;
    }
}

void store_add(struct store *store, struct span_group *group)
{
    struct trace_list removed = TAILQ_HEAD_INITIALIZER(removed);
    if (!store->config.max_bytes || span_group_is_deleted(group))
        return;
    pthread_mutex_lock(&store->lock);
    group->stored_at_uptime_ns = clock_uptime_ns();
    struct stored_trace *trace =
        find_or_add(store, span_group_trace_id(group), group->stored_at_uptime_ns);
    if (!trace || !append(store, trace, group)) {
        store->stats.dropped_spans += group->span_count;
        if (trace)
            trace->lost_spans = true;
    }
    if (trace && !trace->groups.count)
        move_out(store, trace, &removed);
    evict(store, &removed);
    pthread_mutex_unlock(&store->lock);
    free_traces(&removed);
}

/* Returns the group that was replaced, or NULL. */
static struct span_group *replace(struct store *store, struct stored_trace *trace, size_t position,
                                  struct record *amended, size_t span_count)
{
    struct span_group *old = queue_at(&trace->groups, position);
    if (trace->span_count - old->span_count + span_count > store->config.max_trace_spans) {
        store->stats.dropped_spans += span_count - old->span_count;
        trace->lost_spans = true;
        return NULL;
    }
    struct span_group *group = span_group_amended(old, amended, span_count);
    if (!group)
        return NULL;
    group->stored_at_uptime_ns = old->stored_at_uptime_ns;
    queue_replace(&trace->groups, position, group);
    trace->span_count += group->span_count - old->span_count;
    trace->bytes += group->bytes - old->bytes;
    store->stats.bytes += group->bytes - old->bytes;
    return old;
}

void store_amend(struct store *store, const struct record *record, struct record *amended,
                 size_t span_count)
{
    struct trace_list removed = TAILQ_HEAD_INITIALIZER(removed);
    struct span_group *replaced = NULL;
    pthread_mutex_lock(&store->lock);
    struct stored_trace *trace = find(store, &record->trace_id);
    for (size_t i = trace ? trace->groups.count : 0; i-- > 0;) {
        const struct span_group *group = queue_at(&trace->groups, i);
        if (group->record == record) {
            replaced = replace(store, trace, i, amended, span_count);
            break;
        }
    }
    evict(store, &removed);
    pthread_mutex_unlock(&store->lock);
    span_group_release(replaced);
    free_traces(&removed);
}

bool store_get(struct store *store, const struct trace_id *id, struct queue *groups)
{
    bool ok = true;
    pthread_mutex_lock(&store->lock);
    struct stored_trace *trace = find(store, id);
    for (size_t i = 0; ok && trace && i < trace->groups.count; i++) {
        ok = queue_push(groups, queue_at(&trace->groups, i));
        if (ok)
            span_group_retain(queue_at(&trace->groups, i));
    }
    pthread_mutex_unlock(&store->lock);
    return ok;
}

bool store_lost_spans(struct store *store, const struct trace_id *id)
{
    pthread_mutex_lock(&store->lock);
    struct stored_trace *trace = find(store, id);
    bool lost = trace && trace->lost_spans;
    pthread_mutex_unlock(&store->lock);
    return lost;
}

void store_delete(struct store *store, const struct trace_id *id)
{
    struct trace_list removed = TAILQ_HEAD_INITIALIZER(removed);
    pthread_mutex_lock(&store->lock);
    struct stored_trace *trace = find(store, id);
    for (size_t i = 0; trace && i < trace->groups.count; i++)
        span_group_mark_deleted(queue_at(&trace->groups, i));
    if (trace)
        move_out(store, trace, &removed);
    pthread_mutex_unlock(&store->lock);
    free_traces(&removed);
}

static int64_t stored_at(const struct stored_trace *trace, size_t position)
{
    const struct span_group *group = queue_at(&trace->groups, position);
    return group->stored_at_uptime_ns;
}

/* For a trace that also has newer groups. If memory runs out, a later call takes the rest. */
static void take_expired_groups(struct store *store, struct stored_trace *trace,
                                int64_t added_by_uptime_ns, struct queue *expired)
{
    while (stored_at(trace, 0) <= added_by_uptime_ns) {
        if (!queue_push(expired, queue_at(&trace->groups, 0)))
            return;
        const struct span_group *group = queue_pop(&trace->groups);
        trace->span_count -= group->span_count;
        trace->bytes -= group->bytes + GROUP_OVERHEAD_BYTES;
        store->stats.bytes -= group->bytes + GROUP_OVERHEAD_BYTES;
    }
}

void store_expire(struct store *store, int64_t added_by_uptime_ns)
{
    struct trace_list removed = TAILQ_HEAD_INITIALIZER(removed);
    struct queue expired = {0};
    pthread_mutex_lock(&store->lock);
    struct stored_trace *trace = store->by_id;
    while (trace && trace->began_at_uptime_ns <= added_by_uptime_ns) {
        struct stored_trace *next = trace->hh.next;
        if (stored_at(trace, trace->groups.count - 1) <= added_by_uptime_ns)
            move_out(store, trace, &removed);
        else
            take_expired_groups(store, trace, added_by_uptime_ns, &expired);
        trace = next;
    }
    pthread_mutex_unlock(&store->lock);
    span_groups_release(&expired);
    free_traces(&removed);
}

struct store_stats store_stats(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    struct store_stats stats = store->stats;
    pthread_mutex_unlock(&store->lock);
    return stats;
}

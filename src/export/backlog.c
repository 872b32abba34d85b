#include "export/backlog.h"

#include <stdlib.h>

#include "io/condition.h"
#include "io/log.h"
#include "spool.h"
#include "spooler.h"

enum {
    MAX_ERASURES = 65536
};

/* Whether to send without waiting for more. Needs the lock. */
static bool is_due(const struct backlog *backlog)
{
    size_t queued = backlog->counts.queued;
    return queued >= backlog->config->max_batch_spans ||
           backlog_memory_bytes(backlog) >= MAX_BATCH_BYTES || backlog_is_half_full(backlog) ||
           queued > backlog_spans_in_memory(backlog);
}

struct backlog *backlog_new(const struct exporter_config *config, struct data_dir *dir)
{
    struct backlog *backlog = malloc(sizeof(*backlog));
    if (!backlog)
        return NULL;
    *backlog = (struct backlog){.config = config, .lock = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&backlog->sender_has_work);
    condition_init(&backlog->spooler_has_work);
    if (!dir || spooler_start(backlog, dir))
        return backlog;
    spool_close(backlog->spool);
    free(backlog);
    return NULL;
}

static void set_and_wake(struct backlog *backlog, bool *flag)
{
    pthread_mutex_lock(&backlog->lock);
    *flag = true;
    pthread_mutex_unlock(&backlog->lock);
    pthread_cond_signal(&backlog->sender_has_work);
    pthread_cond_signal(&backlog->spooler_has_work);
}

void backlog_begin_stop(struct backlog *backlog)
{
    if (backlog)
        set_and_wake(backlog, &backlog->is_stopping);
}

bool backlog_free(struct backlog *backlog, int64_t deadline_ns)
{
    if (!backlog)
        return true;
    set_and_wake(backlog, &backlog->has_stopped_sending);
    if (backlog->spool && !thread_join_until(backlog->spooler, deadline_ns))
        return false;
    size_t spooled = backlog_spans_in_spool(backlog);
    size_t lost = backlog->counts.queued - spooled;
    if (spooled)
        log_line("%zu spans wait in the spool for the next start", spooled);
    if (backlog->erasures.count)
        log_line("%zu deleted traces could not be removed from the spool; delete them again",
                 backlog->erasures.count);
    if (lost)
        log_line("%zu spans were dropped: the collector had not taken them by --flush-timeout",
                 lost);
    for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT; kind++)
        span_groups_release(&backlog->lanes[kind].groups);
    while (backlog->erasures.count)
        free(queue_pop(&backlog->erasures));
    queue_fini(&backlog->erasures);
    spool_close(backlog->spool);
    free(backlog);
    return true;
}

void backlog_expect(struct backlog *backlog, size_t span_count)
{
    pthread_mutex_lock(&backlog->lock);
    backlog->counts.expected += span_count;
    pthread_mutex_unlock(&backlog->lock);
}

/* Needs the lock. */
static bool has_room_for(const struct backlog *backlog, const struct span_group *group)
{
    const struct exporter_config *config = backlog->config;
    if (backlog_memory_bytes(backlog) + group->bytes > config->max_queue_bytes)
        return false;
    return !config->max_queue_spans ||
           backlog_spans_in_memory(backlog) + group->span_count <= config->max_queue_spans;
}

void backlog_add(struct backlog *backlog, struct span_group *group, size_t expected_spans)
{
    struct span_counts *counts = &backlog->counts;
    struct span_lane *lane = &backlog->lanes[group->record ? SPAN_LANE_OWN : SPAN_LANE_ENGINE];
    bool wakes_sender = false, wakes_spooler = false, starts_overflowing = false;

    pthread_mutex_lock(&backlog->lock);
    bool was_due = is_due(backlog);
    bool was_half_full = backlog_is_half_full(backlog);
    counts->expected -= expected_spans;
    counts->made += group->span_count;
    if (!has_room_for(backlog, group)) {
        counts->dropped[DROP_QUEUE_FULL] += group->span_count;
        starts_overflowing = !backlog->is_overflowing;
        backlog->is_overflowing = true;
    } else if (!span_lane_push(lane, group)) {
        counts->dropped[DROP_NO_MEMORY] += group->span_count;
    } else {
        bool was_empty = !counts->queued;
        counts->queued += group->span_count;
        wakes_sender = was_empty || (!was_due && is_due(backlog));
        wakes_spooler = !was_half_full && backlog_is_half_full(backlog);
    }
    pthread_mutex_unlock(&backlog->lock);

    if (wakes_sender)
        pthread_cond_signal(&backlog->sender_has_work);
    if (wakes_spooler)
        pthread_cond_signal(&backlog->spooler_has_work);
    if (starts_overflowing)
        log_line("the export queue is full (--max-export-queue-size): new spans are dropped");
}

void backlog_count_unmade(struct backlog *backlog, size_t span_count, size_t expected_spans)
{
    pthread_mutex_lock(&backlog->lock);
    backlog->counts.expected -= expected_spans;
    backlog->counts.made += span_count;
    backlog->counts.dropped[DROP_NO_MEMORY] += span_count;
    pthread_mutex_unlock(&backlog->lock);
}

bool backlog_erase(struct backlog *backlog, const struct trace_id *id)
{
    struct trace_id *copy = backlog->spool ? malloc(sizeof(*copy)) : NULL;
    if (copy)
        *copy = *id;
    bool is_listed = false;
    pthread_mutex_lock(&backlog->lock);
    for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT; kind++)
        span_lane_mark_deleted(&backlog->lanes[kind], id);
    if (copy && backlog->erasures.count < MAX_ERASURES)
        is_listed = queue_push(&backlog->erasures, copy);
    pthread_mutex_unlock(&backlog->lock);
    pthread_cond_signal(&backlog->spooler_has_work);
    if (!is_listed)
        free(copy);
    return is_listed || !backlog->spool;
}

bool backlog_await_batch(struct backlog *backlog, int64_t delay_ns, int64_t wake_ns)
{
    pthread_mutex_lock(&backlog->lock);
    while (!backlog->counts.queued && !backlog->is_stopping) {
        if (!wake_ns)
            pthread_cond_wait(&backlog->sender_has_work, &backlog->lock);
        else if (!condition_wait_until(&backlog->sender_has_work, &backlog->lock, wake_ns))
            break;
    }
    int64_t until_ns = clock_now_ns() + delay_ns;
    while (delay_ns && backlog->counts.queued && !is_due(backlog) && !backlog->is_stopping) {
        if (!condition_wait_until(&backlog->sender_has_work, &backlog->lock, until_ns))
            break;
    }
    bool goes_on = backlog->counts.queued || !backlog->is_stopping;
    pthread_mutex_unlock(&backlog->lock);
    return goes_on;
}

void backlog_sleep_until(struct backlog *backlog, int64_t until_ns)
{
    pthread_mutex_lock(&backlog->lock);
    while (!backlog->is_stopping) {
        if (!condition_wait_until(&backlog->sender_has_work, &backlog->lock, until_ns))
            break;
    }
    pthread_mutex_unlock(&backlog->lock);
}

/* Releases the lock while it reads. The file may still have what is waiting to be erased. */
static void fill_from_spool(struct backlog *backlog, struct span_batch *batch, int64_t until)
{
    backlog->is_reading_spool = true;
    pthread_mutex_unlock(&backlog->lock);
    spool_read(backlog->spool, batch, until);
    pthread_mutex_lock(&backlog->lock);
    backlog->is_reading_spool = false;
    for (size_t i = 0; i < backlog->erasures.count; i++) {
        const struct trace_id *id = queue_at(&backlog->erasures, i);
        for (size_t j = 0; j < batch->group_count; j++) {
            if (memcmp(span_group_trace_id(batch->groups[j]), id, sizeof(*id)) == 0)
                span_group_mark_deleted(batch->groups[j]);
        }
    }
}

struct span_lane_extent backlog_extent(struct backlog *backlog, enum span_lane_kind kind)
{
    pthread_mutex_lock(&backlog->lock);
    struct span_lane_extent extent = {backlog->lanes[kind].sent, backlog->lanes[kind].end};
    pthread_mutex_unlock(&backlog->lock);
    return extent;
}

int64_t backlog_safe_end(struct backlog *backlog, enum span_lane_kind kind)
{
    pthread_mutex_lock(&backlog->lock);
    int64_t end = span_lane_first_unspooled(&backlog->lanes[kind]);
    pthread_mutex_unlock(&backlog->lock);
    return end;
}

bool backlog_peek(struct backlog *backlog, struct span_batch *batch)
{
    const struct span_lane *lane = &backlog->lanes[batch->lane];
    pthread_mutex_lock(&backlog->lock);
    bool is_in_memory = batch->start >= lane->memory_start;
    if (is_in_memory)
        span_lane_fill(lane, batch);
    else
        fill_from_spool(backlog, batch, lane->memory_start);
    pthread_mutex_unlock(&backlog->lock);
    return is_in_memory || batch->span_count;
}

void backlog_settle(struct backlog *backlog, const struct span_batch *batch, size_t dropped,
                    enum drop_reason reason)
{
    struct span_counts *counts = &backlog->counts;
    struct span_lane *lane = &backlog->lanes[batch->lane];
    int64_t sent = span_batch_end(batch);
    pthread_mutex_lock(&backlog->lock);
    /* The disk is told first, so that what is counted as exported is never sent again. */
    if (batch->start < lane->claimed_end) {
        pthread_mutex_unlock(&backlog->lock);
        spool_mark_sent(backlog->spool, batch->lane, sent);
        pthread_mutex_lock(&backlog->lock);
    }
    /* The batch still holds its groups, so they are not freed under the lock. */
    span_lane_mark_sent(lane, sent);
    counts->queued -= batch->span_count;
    counts->exported += batch->span_count - batch->deleted_spans - dropped;
    counts->dropped[DROP_DELETED] += batch->deleted_spans;
    counts->dropped[reason] += dropped;
    if (!counts->queued)
        backlog->is_overflowing = false;
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_get_dropped(struct backlog *backlog, size_t dropped[DROP_COUNT])
{
    pthread_mutex_lock(&backlog->lock);
    memcpy(dropped, backlog->counts.dropped, sizeof(backlog->counts.dropped));
    pthread_mutex_unlock(&backlog->lock);
}

bool backlog_is_all_spooled(struct backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    bool is_all = backlog_spans_in_spool(backlog) == backlog->counts.queued;
    pthread_mutex_unlock(&backlog->lock);
    return is_all;
}

#include "spooler.h"

#include <stdlib.h>
#include <sys/param.h>

#include "io/condition.h"
#include "io/log.h"
#include "spool.h"

enum {
    /* A span is spooled after 600 to 750 ms, which is more than --otlp-delay then is by default. */
    TICKS_BEFORE_SPOOLING = 4,
    ERASURES_AT_ONCE = 64, /* each transaction waits for the disk several times */
};

static const int64_t tick_ns = 150 * MILLISECOND_NS;
static const int64_t write_retry_ns = SECOND_NS;

/* The thread holds the backlog's lock, except while it waits, uses the disk or frees spans. */
struct spooler {
    struct backlog *backlog;
    int64_t next_write_ns;
    /* Each lane's end at the last ticks, oldest first. */
    int64_t earlier_ends[SPAN_LANE_COUNT][TICKS_BEFORE_SPOOLING];
};

/* False if nothing could be written. */
static bool write_batch(struct backlog *backlog, enum span_lane_kind kind)
{
    struct span_lane *lane = &backlog->lanes[kind];
    struct span_batch batch;
    size_t groups_before = span_lane_fill_unspooled(lane, kind, &batch);
    lane->claimed_end = MAX(lane->claimed_end, span_batch_end(&batch));

    pthread_mutex_unlock(&backlog->lock);
    int64_t end;
    size_t written = spool_write(backlog->spool, &batch, &end);
    span_batch_release(&batch);
    pthread_mutex_lock(&backlog->lock);
    if (!written)
        return false;
    lane->spooled_groups = groups_before + written;
    lane->spooled_end = end;
    return true;
}

static void write_lane(struct spooler *spooler, enum span_lane_kind kind)
{
    const struct span_lane *lane = &spooler->backlog->lanes[kind];
    int64_t end = lane->end;
    while (span_lane_first_unspooled(lane) < end) {
        if (!write_batch(spooler->backlog, kind)) {
            spooler->next_write_ns = clock_now_ns() + write_retry_ns;
            return;
        }
    }
}

static void free_spooled_groups(struct backlog *backlog, struct span_lane *lane)
{
    while (span_lane_groups_in_both(lane)) {
        struct span_group *group = span_lane_pop(lane);
        pthread_mutex_unlock(&backlog->lock);
        span_group_release(group);
        pthread_mutex_lock(&backlog->lock);
    }
}

/* Notes the lane's end at a tick. True if it has a span that has waited long enough to be spooled.
 */
static bool note_tick(struct spooler *spooler, enum span_lane_kind kind)
{
    const struct span_lane *lane = &spooler->backlog->lanes[kind];
    int64_t *ends = spooler->earlier_ends[kind];
    bool has_old_span = ends[0] > span_lane_first_unspooled(lane);
    memmove(ends, ends + 1, sizeof(int64_t[TICKS_BEFORE_SPOOLING - 1]));
    ends[TICKS_BEFORE_SPOOLING - 1] = lane->end;
    return has_old_span;
}

static void write_lanes(struct spooler *spooler, bool is_tick)
{
    struct backlog *backlog = spooler->backlog;
    bool is_short_of_memory = backlog_is_half_full(backlog);
    bool may_write = backlog->is_stopping || clock_now_ns() >= spooler->next_write_ns;
    for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT; kind++) {
        if (!spool_takes(backlog->spool, kind))
            continue;
        bool has_old_span = false;
        if (is_tick)
            has_old_span = note_tick(spooler, kind);
        if (may_write && (has_old_span || is_short_of_memory || backlog->is_stopping))
            write_lane(spooler, kind);
        if (is_short_of_memory)
            free_spooled_groups(backlog, &backlog->lanes[kind]);
    }
}

static bool can_free_memory(const struct backlog *backlog)
{
    for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT; kind++) {
        if (spool_takes(backlog->spool, kind) && backlog->lanes[kind].groups.count)
            return true;
    }
    return false;
}

static bool is_spool_needed(const struct spooler *spooler)
{
    const struct backlog *backlog = spooler->backlog;
    for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT; kind++) {
        const struct span_lane *lane = &backlog->lanes[kind];
        if (lane->claimed_end > lane->sent || spooler->earlier_ends[kind][0] > lane->sent)
            return true;
    }
    return backlog->erasures.count || backlog_spans_in_spool(backlog) ||
           backlog_is_half_full(backlog);
}

/* Removes from the spool some of what was sent, has expired or was deleted. True if there is more.
 */
static bool clean_spool(struct spooler *spooler)
{
    struct backlog *backlog = spooler->backlog;
    struct trace_id ids[ERASURES_AT_ONCE];
    size_t count = MIN(backlog->erasures.count, (size_t)ERASURES_AT_ONCE);
    for (size_t i = 0; i < count; i++)
        memcpy(&ids[i], queue_at(&backlog->erasures, i), sizeof(*ids));
    bool is_needed = is_spool_needed(spooler);

    pthread_mutex_unlock(&backlog->lock);
    bool has_more = spool_trim(backlog->spool);
    bool is_erased = false;
    if (count)
        is_erased = spool_erase(backlog->spool, ids, count);
    if (!is_needed && !spool_bytes(backlog->spool))
        spool_stop_failing(backlog->spool);
    pthread_mutex_lock(&backlog->lock);

    if (!is_erased || backlog->is_reading_spool)
        return has_more;
    for (size_t i = 0; i < count; i++)
        free(queue_pop(&backlog->erasures));
    return has_more || backlog->erasures.count;
}

static void *run(void *argument)
{
    struct backlog *backlog = argument;
    struct spooler spooler = {.backlog = backlog};
    int64_t next_tick_ns = 0;
    pthread_setname_np(pthread_self(), "spool");
    pthread_mutex_lock(&backlog->lock);
    for (;;) {
        int64_t now_ns = clock_now_ns();
        bool is_tick = now_ns >= next_tick_ns;
        bool is_last_turn = backlog->has_stopped_sending;
        if (is_tick)
            next_tick_ns = now_ns + tick_ns;
        write_lanes(&spooler, is_tick);
        bool has_more_to_clean = clean_spool(&spooler);
        bool has_more_to_erase = has_more_to_clean && backlog->erasures.count;
        if (is_last_turn && !has_more_to_erase)
            break;
        bool has_more_to_write = backlog_is_half_full(backlog) && can_free_memory(backlog) &&
                                 now_ns >= spooler.next_write_ns;
        if (!has_more_to_clean && !has_more_to_write && !backlog->has_stopped_sending)
            condition_wait_until(&backlog->spooler_has_work, &backlog->lock, next_tick_ns);
    }
    pthread_mutex_unlock(&backlog->lock);
    return NULL;
}

bool spooler_start(struct backlog *backlog, struct data_dir *dir)
{
    struct span_lane_extent extents[SPAN_LANE_COUNT];
    backlog->spool = spool_open(dir, extents);
    if (!backlog->spool) {
        log_line("going on without the spool; spans wait for the collector in memory");
        backlog->lacks_spool = true;
        return true;
    }
    for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT; kind++) {
        int64_t end = extents[kind].end;
        backlog->lanes[kind] = (struct span_lane){.sent = extents[kind].sent,
                                                  .memory_start = end,
                                                  .end = end,
                                                  .spooled_end = end,
                                                  .claimed_end = end};
    }
    size_t left = backlog_spans_in_spool(backlog);
    backlog->counts = (struct span_counts){.made = left, .queued = left};
    if (left)
        log_line("%zu spans from an earlier run wait in the spool%s", left,
                 backlog->config->url ? "" : ", and stay there without --otlp-endpoint");
    return pthread_create(&backlog->spooler, NULL, run, backlog) == 0;
}

#include "export/backlog.h"

#include <stdlib.h>

#include "io/condition.h"
#include "io/log.h"
#include "spool.h"

enum {
    /* A span is spooled after 600 to 750 ms, which is more than --otlp-delay then is by default. */
    PATIENT_TICKS = 4,
    MAX_ERASURES = 65536,
    ERASURES_AT_ONCE = 64, /* each transaction waits for the disk several times */
};

static const int64_t tick_ns = 150 * MILLISECOND_NS;
static const int64_t write_retry_ns = SECOND_NS;

/* Those from `sent` to `memory_start` are only in the spool. */
struct lane {
    int64_t sent;
    int64_t memory_start; /* of the first group, some of which may have been sent */
    int64_t end;
    struct queue groups;

    size_t popped_groups;
    size_t spooled_groups; /* counted from the same origin */
    int64_t spooled_end;
    int64_t claimed_end; /* nothing after this is in the spool, or on its way there */
    int64_t earlier_ends[PATIENT_TICKS]; /* `end` at the last ticks, oldest first */
};

struct accounts {
    size_t made;
    size_t exported;
    size_t dropped[DROP_COUNT];
    size_t queued;
    size_t expected; /* neither in `made` nor in `queued` yet */
    size_t memory_bytes;
};

struct backlog {
    const struct exporter_config *config;
    struct spool *spool; /* or NULL, and then there is no thread */
    bool lacks_spool;    /* one was wanted, but its file cannot be read */
    pthread_t spooler;
    int64_t next_write_ns;

    pthread_mutex_t lock;
    pthread_cond_t sender_has_work;
    pthread_cond_t spooler_has_work;
    struct lane lanes[LANE_COUNT];
    struct accounts accounts;
    struct queue erasures; /* of trace ids */
    bool is_reading_spool; /* so the erasures stay listed, for what is being read */
    bool is_overflowing;
    bool is_stopping;
    bool has_stopped_sending;
};

static int64_t later_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* This needs the lock, as does every function that is not in the header. */
static size_t spans_in_memory(const struct backlog *backlog)
{
    int64_t count = 0;
    for (const struct lane *lane = backlog->lanes; lane < backlog->lanes + LANE_COUNT; lane++)
        count += lane->end - later_of(lane->sent, lane->memory_start);
    return (size_t)count;
}

static size_t spans_in_spool(const struct backlog *backlog)
{
    int64_t count = 0;
    for (const struct lane *lane = backlog->lanes; lane < backlog->lanes + LANE_COUNT; lane++)
        count += later_of(lane->spooled_end - lane->sent, 0);
    return (size_t)count;
}

static bool is_half_full(const struct backlog *backlog)
{
    const struct exporter_config *config = backlog->config;
    return backlog->accounts.memory_bytes >= config->max_queue_bytes / 2 ||
           (config->max_queue_spans && spans_in_memory(backlog) >= config->max_queue_spans / 2);
}

/* Whether to send without waiting for more. */
static bool is_due(const struct backlog *backlog)
{
    return backlog->accounts.queued >= backlog->config->max_batch_spans ||
           backlog->accounts.memory_bytes >= MAX_BATCH_BYTES || is_half_full(backlog) ||
           backlog->accounts.queued > spans_in_memory(backlog);
}

/* The caller releases the group. */
static struct span_group *pop(struct backlog *backlog, struct lane *lane)
{
    struct span_group *group = queue_pop(&lane->groups);
    lane->memory_start += (int64_t)group->span_count;
    lane->popped_groups++;
    backlog->accounts.memory_bytes -= group->bytes;
    return group;
}

/* `position` is where the group at `index` starts. */
static void fill_from_memory(const struct lane *lane, struct span_batch *batch, size_t index,
                             int64_t position)
{
    for (; index < lane->groups.count && span_batch_has_room(batch); index++) {
        struct span_group *group = queue_at(&lane->groups, index);
        position += (int64_t)group->span_count;
        span_batch_add(batch, span_group_retain(group), position);
    }
}

static size_t count_spooled_groups(const struct lane *lane)
{
    return lane->spooled_groups > lane->popped_groups ? lane->spooled_groups - lane->popped_groups
                                                      : 0;
}

/* The next four are the spooler's, and let go of the lock while they work. */
static bool write_some(struct backlog *backlog, enum lane_kind kind)
{
    struct lane *lane = &backlog->lanes[kind];
    struct span_batch batch;
    int64_t position = later_of(lane->spooled_end, lane->memory_start), end;
    size_t index = count_spooled_groups(lane), origin = lane->popped_groups + index;
    span_batch_begin(&batch, kind, later_of(position, lane->sent), SIZE_MAX);
    fill_from_memory(lane, &batch, index, position);
    lane->claimed_end = later_of(lane->claimed_end, span_batch_end(&batch));

    pthread_mutex_unlock(&backlog->lock);
    size_t written = spool_write(backlog->spool, &batch, &end);
    span_batch_release(&batch);
    pthread_mutex_lock(&backlog->lock);
    if (written) {
        lane->spooled_groups = origin + written;
        lane->spooled_end = end;
    }
    return written;
}

static void free_spooled(struct backlog *backlog, struct lane *lane)
{
    while (count_spooled_groups(lane)) {
        struct span_group *group = pop(backlog, lane);
        pthread_mutex_unlock(&backlog->lock);
        span_group_release(group);
        pthread_mutex_lock(&backlog->lock);
    }
}

static void write_lanes(struct backlog *backlog, bool is_tick)
{
    bool is_short_of_memory = is_half_full(backlog);
    bool may_write = backlog->is_stopping || clock_now_ns() >= backlog->next_write_ns;
    for (enum lane_kind kind = 0; kind < LANE_COUNT; kind++) {
        struct lane *lane = &backlog->lanes[kind];
        bool is_stale = is_tick && lane->earlier_ends[0] > later_of(lane->spooled_end, lane->sent);
        int64_t until = is_stale || is_short_of_memory || backlog->is_stopping ? lane->end : 0;
        if (is_tick) {
            memmove(lane->earlier_ends, lane->earlier_ends + 1, sizeof(int64_t[PATIENT_TICKS - 1]));
            lane->earlier_ends[PATIENT_TICKS - 1] = lane->end;
        }
        while (may_write && later_of(lane->spooled_end, lane->sent) < until) {
            if (!write_some(backlog, kind)) {
                backlog->next_write_ns = clock_now_ns() + write_retry_ns;
                break;
            }
        }
        if (is_short_of_memory)
            free_spooled(backlog, lane);
    }
}

/* True if there is more to do. */
static bool tidy(struct backlog *backlog)
{
    struct trace_id ids[ERASURES_AT_ONCE];
    size_t count = 0;
    for (; count < backlog->erasures.count && count < ERASURES_AT_ONCE; count++)
        memcpy(&ids[count], queue_at(&backlog->erasures, count), sizeof(*ids));
    bool is_needed = count || spans_in_spool(backlog) || is_half_full(backlog);
    for (const struct lane *lane = backlog->lanes; lane < backlog->lanes + LANE_COUNT; lane++)
        is_needed |= lane->claimed_end > lane->sent || lane->earlier_ends[0] > lane->sent;
    pthread_mutex_unlock(&backlog->lock);
    bool has_more = spool_trim(backlog->spool);
    bool is_erased = count && spool_erase(backlog->spool, ids, count);
    if (!is_needed && !spool_bytes(backlog->spool))
        spool_stop_failing(backlog->spool);
    pthread_mutex_lock(&backlog->lock);
    is_erased &= !backlog->is_reading_spool;
    for (; is_erased && count; count--)
        free(queue_pop(&backlog->erasures));
    return has_more || (is_erased && backlog->erasures.count);
}

static void *run_spooler(void *argument)
{
    struct backlog *backlog = argument;
    int64_t next_tick_ns = 0;
    pthread_setname_np(pthread_self(), "spool");
    pthread_mutex_lock(&backlog->lock);
    for (;;) {
        int64_t now_ns = clock_now_ns();
        bool is_tick = now_ns >= next_tick_ns, is_last = backlog->has_stopped_sending;
        if (is_tick)
            next_tick_ns = now_ns + tick_ns;
        write_lanes(backlog, is_tick);
        bool has_more = tidy(backlog);
        if (is_last && !(has_more && backlog->erasures.count))
            break;
        has_more |= is_half_full(backlog) && backlog->accounts.memory_bytes &&
                    now_ns >= backlog->next_write_ns;
        if (!has_more && !backlog->has_stopped_sending)
            condition_wait_until(&backlog->spooler_has_work, &backlog->lock, next_tick_ns);
    }
    pthread_mutex_unlock(&backlog->lock);
    return NULL;
}

/* False if threads ran out. */
static bool start_spooler(struct backlog *backlog, struct data_dir *dir)
{
    struct spool_extent extents[LANE_COUNT];
    backlog->spool = spool_open(dir, extents);
    if (!backlog->spool) {
        log_line("going on without the spool; spans wait for the collector in memory");
        backlog->lacks_spool = true;
        return true;
    }
    for (enum lane_kind kind = 0; kind < LANE_COUNT; kind++) {
        struct lane *lane = &backlog->lanes[kind];
        lane->sent = extents[kind].sent;
        lane->memory_start = lane->end = lane->spooled_end = lane->claimed_end = extents[kind].end;
    }
    size_t left = backlog->accounts.made = backlog->accounts.queued = spans_in_spool(backlog);
    if (left)
        log_line("%zu spans from an earlier run wait in the spool%s", left,
                 backlog->config->url ? "" : ", and stay there without --otlp-endpoint");
    return pthread_create(&backlog->spooler, NULL, run_spooler, backlog) == 0;
}

struct backlog *backlog_new(const struct exporter_config *config, struct data_dir *dir)
{
    struct backlog *backlog = malloc(sizeof(*backlog));
    if (!backlog)
        return NULL;
    *backlog = (struct backlog){.config = config, .lock = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&backlog->sender_has_work);
    condition_init(&backlog->spooler_has_work);
    if (!dir || start_spooler(backlog, dir))
        return backlog;
    spool_close(backlog->spool);
    free(backlog);
    return NULL;
}

static void announce(struct backlog *backlog, bool *flag)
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
        announce(backlog, &backlog->is_stopping);
}

bool backlog_free(struct backlog *backlog, int64_t deadline_ns)
{
    if (!backlog)
        return true;
    announce(backlog, &backlog->has_stopped_sending);
    if (backlog->spool && !thread_join_until(backlog->spooler, deadline_ns))
        return false;
    size_t spooled = spans_in_spool(backlog), lost = backlog->accounts.queued - spooled;
    if (spooled)
        log_line("%zu spans wait in the spool for the next start", spooled);
    if (backlog->erasures.count)
        log_line("%zu deleted traces could not be removed from the spool; delete them again",
                 backlog->erasures.count);
    if (lost)
        log_line("%zu spans were dropped: the collector had not taken them by --flush-timeout",
                 lost);
    for (enum lane_kind kind = 0; kind < LANE_COUNT; kind++)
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
    backlog->accounts.expected += span_count;
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_add(struct backlog *backlog, struct span_group *group, size_t expected_spans)
{
    const struct exporter_config *config = backlog->config;
    struct accounts *accounts = &backlog->accounts;
    struct lane *lane = &backlog->lanes[group->record ? LANE_OWN : LANE_ENGINE];
    bool wakes_sender = false, wakes_spooler = false, starts_overflowing = false;

    pthread_mutex_lock(&backlog->lock);
    accounts->expected -= expected_spans;
    accounts->made += group->span_count;
    if (accounts->memory_bytes + group->bytes > config->max_queue_bytes ||
        (config->max_queue_spans &&
         spans_in_memory(backlog) + group->span_count > config->max_queue_spans)) {
        accounts->dropped[DROP_QUEUE_FULL] += group->span_count;
        starts_overflowing = !backlog->is_overflowing;
        backlog->is_overflowing = true;
    } else if (!queue_push(&lane->groups, group)) {
        accounts->dropped[DROP_NO_MEMORY] += group->span_count;
    } else {
        bool was_empty = !accounts->queued, was_due = is_due(backlog);
        bool was_half_full = is_half_full(backlog);
        span_group_retain(group);
        lane->end += (int64_t)group->span_count;
        accounts->queued += group->span_count;
        accounts->memory_bytes += group->bytes;
        wakes_sender = was_empty || (!was_due && is_due(backlog));
        wakes_spooler = !was_half_full && is_half_full(backlog);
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
    backlog->accounts.expected -= expected_spans;
    backlog->accounts.made += span_count;
    backlog->accounts.dropped[DROP_NO_MEMORY] += span_count;
    pthread_mutex_unlock(&backlog->lock);
}

static void mark_if_of_trace(struct span_group *group, const struct trace_id *id)
{
    if (memcmp(span_group_trace_id(group), id, sizeof(*id)) == 0)
        span_group_mark_deleted(group);
}

bool backlog_erase(struct backlog *backlog, const struct trace_id *id)
{
    struct trace_id *copy = backlog->spool ? malloc(sizeof(*copy)) : NULL;
    pthread_mutex_lock(&backlog->lock);
    for (const struct lane *lane = backlog->lanes; lane < backlog->lanes + LANE_COUNT; lane++) {
        for (size_t i = 0; i < lane->groups.count; i++)
            mark_if_of_trace(queue_at(&lane->groups, i), id);
    }
    bool is_listed = copy && backlog->erasures.count < MAX_ERASURES &&
                     queue_push(&backlog->erasures, memcpy(copy, id, sizeof(*id)));
    pthread_mutex_unlock(&backlog->lock);
    pthread_cond_signal(&backlog->spooler_has_work);
    if (!is_listed)
        free(copy);
    return is_listed || !backlog->spool;
}

bool backlog_await_batch(struct backlog *backlog, int64_t delay_ns)
{
    pthread_mutex_lock(&backlog->lock);
    while (!backlog->accounts.queued && !backlog->is_stopping)
        pthread_cond_wait(&backlog->sender_has_work, &backlog->lock);
    int64_t until_ns = clock_now_ns() + delay_ns;
    while (delay_ns && !is_due(backlog) && !backlog->is_stopping &&
           condition_wait_until(&backlog->sender_has_work, &backlog->lock, until_ns))
        continue;
    bool has_spans = backlog->accounts.queued;
    pthread_mutex_unlock(&backlog->lock);
    return has_spans;
}

void backlog_sleep_until(struct backlog *backlog, int64_t until_ns)
{
    pthread_mutex_lock(&backlog->lock);
    while (!backlog->is_stopping &&
           condition_wait_until(&backlog->sender_has_work, &backlog->lock, until_ns))
        continue;
    pthread_mutex_unlock(&backlog->lock);
}

/* Lets go of the lock while it reads. The file may still have what is waiting to be erased. */
static void fill_from_spool(struct backlog *backlog, struct span_batch *batch, int64_t until)
{
    backlog->is_reading_spool = true;
    pthread_mutex_unlock(&backlog->lock);
    spool_read(backlog->spool, batch, until);
    pthread_mutex_lock(&backlog->lock);
    backlog->is_reading_spool = false;
    for (size_t i = 0; i < backlog->erasures.count; i++) {
        for (size_t j = 0; j < batch->group_count; j++)
            mark_if_of_trace(batch->groups[j], queue_at(&backlog->erasures, i));
    }
}

bool backlog_peek(struct backlog *backlog, enum lane_kind kind, struct span_batch *batch)
{
    const struct lane *lane = &backlog->lanes[kind];
    pthread_mutex_lock(&backlog->lock);
    int64_t memory_start = lane->memory_start;
    span_batch_begin(batch, kind, lane->sent, backlog->config->max_batch_spans);
    bool is_in_memory = batch->start >= memory_start;
    if (is_in_memory)
        fill_from_memory(lane, batch, 0, memory_start);
    else
        fill_from_spool(backlog, batch, memory_start);
    pthread_mutex_unlock(&backlog->lock);
    return is_in_memory || batch->span_count;
}

void backlog_settle(struct backlog *backlog, const struct span_batch *batch, size_t dropped,
                    enum drop_reason reason)
{
    struct accounts *accounts = &backlog->accounts;
    struct lane *lane = &backlog->lanes[batch->lane];
    int64_t sent = span_batch_end(batch);
    pthread_mutex_lock(&backlog->lock);
    /* First, so that whatever is counted as exported is never sent again. */
    if (batch->start < lane->claimed_end) {
        pthread_mutex_unlock(&backlog->lock);
        spool_mark_sent(backlog->spool, batch->lane, sent);
        pthread_mutex_lock(&backlog->lock);
    }
    lane->sent = sent;
    while (lane->groups.count) {
        const struct span_group *first = queue_at(&lane->groups, 0);
        if (lane->memory_start + (int64_t)first->span_count > sent)
            break;
        span_group_release(pop(backlog, lane)); /* the batch has the last reference */
    }
    accounts->queued -= batch->span_count;
    accounts->exported += batch->span_count - batch->deleted_spans - dropped;
    accounts->dropped[DROP_DELETED] += batch->deleted_spans;
    accounts->dropped[reason] += dropped;
    if (!accounts->queued)
        backlog->is_overflowing = false;
    pthread_mutex_unlock(&backlog->lock);
}

bool backlog_is_all_spooled(struct backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    bool is_all = spans_in_spool(backlog) == backlog->accounts.queued;
    pthread_mutex_unlock(&backlog->lock);
    return is_all;
}

void backlog_expose(struct backlog *backlog, struct exposition *exposition)
{
    static const char *const reasons[DROP_COUNT] = {
        [DROP_QUEUE_FULL] = "reason=\"queue_full\"",   [DROP_REJECTED] = "reason=\"rejected\"",
        [DROP_NO_MEMORY] = "reason=\"out_of_memory\"", [DROP_EXPIRED] = "reason=\"expired\"",
        [DROP_DELETED] = "reason=\"deleted\"",         [DROP_UNREADABLE] = "reason=\"unreadable\"",
    };
    const struct spool *spool = backlog->spool;
    pthread_mutex_lock(&backlog->lock);
    struct accounts accounts = backlog->accounts;
    size_t spooled = spans_in_spool(backlog), erasures = backlog->erasures.count;
    pthread_mutex_unlock(&backlog->lock);
    exposition_counter(exposition, "tracecar_spans_made_total",
                       "Spans handed to the exporter, or found in the spool at the start.",
                       (double)(accounts.made + accounts.expected));
    exposition_counter(exposition, "tracecar_spans_exported_total",
                       "Spans that the collector accepted.", (double)accounts.exported);
    exposition_family(exposition, "tracecar_spans_dropped_total", "counter",
                      "Spans that will never be exported.");
    for (enum drop_reason reason = 0; reason < DROP_COUNT; reason++)
        exposition_sample(exposition, "tracecar_spans_dropped_total", reasons[reason],
                          (double)accounts.dropped[reason]);
    exposition_gauge(exposition, "tracecar_spans_queued", "Spans waiting, or on their way.",
                     (double)(accounts.queued + accounts.expected));
    exposition_gauge(exposition, "tracecar_export_queue_bytes",
                     "Memory that the queued spans hold.", (double)accounts.memory_bytes);
    exposition_gauge(exposition, "tracecar_spool_spans", "Queued spans that are in the spool.",
                     (double)spooled);
    exposition_gauge(exposition, "tracecar_spool_bytes", "The size of the spool on the disk.",
                     spool ? (double)spool_bytes(spool) : 0);
    exposition_gauge(exposition, "tracecar_spool_queued_deletions",
                     "Deleted traces that may still be in the spool.", (double)erasures);
    exposition_gauge(exposition, "tracecar_spool_failing",
                     "1 while the spool is full, or cannot be written.",
                     spool ? spool_is_failing(spool) : backlog->lacks_spool);
}

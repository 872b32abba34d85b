#include "join/joiner.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/map.h"
#include "io/clock.h"
#include "io/condition.h"
#include "io/log.h"
#include "join/amender.h"
#include "otlp/engine_span.h"

enum {
    MAX_ATTRIBUTE_NAME_BYTES = 64,
    MAX_LINKS = 128, /* of one span, as in OpenTelemetry's SDKs */
};

static const int64_t tick_ns = 100 * MILLISECOND_NS;

enum join_result {
    JOIN_JOINED,
    JOIN_IN_PLACE, /* it was in the right trace already */
    JOIN_UNMATCHED,
    JOIN_DROPPED, /* the caller was not sampled; the amender may yet keep it */
    JOIN_REJECTED,
    JOIN_RESULT_COUNT,
};

/* One of the engine's traces. */
struct engine_trace {
    struct trace_id id;
    struct trace_list *list;
    TAILQ_ENTRY(engine_trace) order;
    int64_t expires_ns;

    /* Until the root comes. */
    struct queue held;
    struct queue linking;        /* other traces' spans that link to it */
    uint64_t owner_serial_limit; /* any attempt that could own it has a lower serial */

    /* Once the root has come, for the spans that follow it. */
    enum join_result result;
    struct stash_correlation target;
    UT_hash_handle hh;
};

TAILQ_HEAD(trace_list, engine_trace);

struct joiner {
    const struct join_config *config;
    struct stash *stash;
    struct span_sink sink;
    struct amender *amender;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock;
    pthread_cond_t stop_asked;
    bool stopping;
    struct engine_trace *by_id;
    /* Each oldest first. */
    struct trace_list awaiting_owners;  /* held while a possible owner is in flight */
    struct trace_list awaiting_timeout; /* held for --hold-timeout after that */
    struct trace_list decided;
    bool is_in_batch;
    struct queue linking; /* spans with links, until the end of their batch */
    size_t bytes;
    size_t held_spans;
    size_t counts[JOIN_RESULT_COUNT];
};

struct joiner *joiner_new(const struct join_config *config, struct stash *stash,
                          struct span_sink sink, struct amender *amender)
{
    struct joiner *joiner = malloc(sizeof(*joiner));
    if (!joiner)
        return NULL;
    *joiner = (struct joiner){.config = config, .stash = stash, .sink = sink, .amender = amender};
    pthread_mutex_init(&joiner->lock, NULL);
    condition_init(&joiner->stop_asked);
    TAILQ_INIT(&joiner->awaiting_owners);
    TAILQ_INIT(&joiner->awaiting_timeout);
    TAILQ_INIT(&joiner->decided);
    return joiner;
}

static struct engine_trace *find(struct joiner *joiner, const struct trace_id *id)
{
    struct engine_trace *trace;
    HASH_FIND(hh, joiner->by_id, id, sizeof(*id), trace);
    return trace;
}

static bool is_same_trace(const struct trace_id *a, const struct trace_id *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* Takes `group`, unless it fails. */
static bool hold(struct joiner *joiner, struct queue *queue, struct span_group *group)
{
    if (!group || !queue_push(queue, group))
        return false;
    joiner->bytes += group->bytes;
    joiner->held_spans++;
    return true;
}

static struct span_group *take_held(struct joiner *joiner, struct queue *queue)
{
    struct span_group *group = queue_pop(queue);
    if (!group) {
        queue_fini(queue);
        return NULL;
    }
    joiner->bytes -= group->bytes;
    joiner->held_spans--;
    return group;
}

/* Takes `group`, and returns it with its links rewritten to the traces that have moved. If
 * `can_wait` and a linked trace is still undecided, the span is queued there and the result is
 * NULL. */
static struct span_group *follow_links(struct joiner *joiner, struct span_group *group,
                                       bool can_wait)
{
    struct span_link links[MAX_LINKS];
    struct trace_move moves[MAX_LINKS];
    struct engine_span span = *group->engine_span;
    span.relinks = moves;
    for (size_t i = 0, count = engine_span_links(&span, links, MAX_LINKS); i < count; i++) {
        struct engine_trace *trace = find(joiner, &links[i].trace_id);
        if (!trace)
            continue;
        if (can_wait && trace->list != &joiner->decided) {
            if (hold(joiner, &trace->linking, group))
                return NULL;
        }
        if (trace->result == JOIN_JOINED || is_same_trace(&trace->target.trace_id, &span.trace_id))
            moves[span.relink_count++] = (struct trace_move){trace->id, trace->target.trace_id};
    }
    struct span_group *relinked = span.relink_count ? span_group_of_engine_span(&span) : NULL;
    if (relinked)
        span_group_release(group);
    return relinked ? relinked : group;
}

/* Takes `group`. */
static void relink(struct joiner *joiner, struct span_group *group)
{
    group = follow_links(joiner, group, true);
    if (group)
        joiner->sink.add(joiner->sink.context, group);
    span_group_release(group);
}

static void relink_held(struct joiner *joiner, struct queue *queue)
{
    for (struct span_group *group; (group = take_held(joiner, queue));)
        relink(joiner, group);
}

/* Takes `group`, which is NULL if there was no memory for it. `target` is its new parent, or NULL
 * to keep the one that it has. */
static void pass_on(struct joiner *joiner, struct span_group *group, enum join_result result,
                    const struct stash_correlation *target, int64_t now_ns)
{
    joiner->counts[group ? result : JOIN_REJECTED]++;
    if (!group)
        return;
    struct engine_span *span = group->engine_span;
    struct span_link parent = {span->trace_id, span->parent_id}, link;
    if (target)
        parent = (struct span_link){target->trace_id, target->parent_id};
    bool is_undecided = result == JOIN_DROPPED && joiner->config->holds_unsampled;
    if (result == JOIN_JOINED ||
        (is_undecided && !is_same_trace(&parent.trace_id, &span->trace_id))) {
        span->moved = true;
        span->trace_id = parent.trace_id;
        span->parent_id = parent.span_id;
    }
    if (is_undecided)
        group = follow_links(joiner, group, false);
    if (joiner->amender && result != JOIN_UNMATCHED)
        amender_add(joiner->amender, group->engine_span, &parent, is_undecided ? group : NULL,
                    now_ns);
    if (result == JOIN_DROPPED) {
        span_group_release(group);
        return;
    }
    /* The trace that a link points to may come later in the same batch. */
    bool should_wait = joiner->is_in_batch && engine_span_links(group->engine_span, &link, 1);
    if (should_wait && hold(joiner, &joiner->linking, group))
        return;
    relink(joiner, group);
}

static void pass_on_from(struct joiner *joiner, const struct engine_trace *trace,
                         struct span_group *group, int64_t now_ns)
{
    struct stash_correlation target = trace->target;
    if (group && !span_id_is_zero(&group->engine_span->parent_id))
        target.parent_id = group->engine_span->parent_id;
    pass_on(joiner, group, trace->result, &target, now_ns);
}

static void release_held(struct joiner *joiner, struct engine_trace *trace, int64_t now_ns)
{
    for (struct span_group *group; (group = take_held(joiner, &trace->held));)
        pass_on_from(joiner, trace, group, now_ns);
    relink_held(joiner, &trace->linking);
}

static void move_to(struct engine_trace *trace, struct trace_list *list, int64_t expires_ns)
{
    if (trace->list)
        TAILQ_REMOVE(trace->list, trace, order);
    TAILQ_INSERT_TAIL(list, trace, order);
    trace->list = list;
    trace->expires_ns = expires_ns;
}

static void forget(struct joiner *joiner, struct engine_trace *trace, int64_t now_ns)
{
    TAILQ_REMOVE(trace->list, trace, order);
    MAP_DELETE(joiner->by_id, trace);
    release_held(joiner, trace, now_ns);
    joiner->bytes -= sizeof(*trace);
    free(trace);
}

static struct engine_trace *find_or_add(struct joiner *joiner, const struct trace_id *id)
{
    struct engine_trace *trace = find(joiner, id);
    if (trace)
        return trace;
    trace = calloc(1, sizeof(*trace));
    if (!trace)
        return NULL;
    trace->id = *id;
    HASH_ADD(hh, joiner->by_id, id, sizeof(*id), trace);
    if (!MAP_ADDED(trace->hh)) {
        free(trace);
        return NULL;
    }
    trace->result = JOIN_UNMATCHED;
    trace->owner_serial_limit = stash_next_serial(joiner->stash);
    move_to(trace, &joiner->awaiting_owners, INT64_MAX);
    joiner->bytes += sizeof(*trace);
    return trace;
}

static bool find_named_request(struct joiner *joiner, const struct engine_span *span,
                               int64_t now_ns, struct stash_correlation *target)
{
    struct buf key = BUF(MAX_ENGINE_SPAN_BYTES);
    bool found = false;
    for (struct text names = text_of(joiner->config->id_attributes); names.data && !found;) {
        struct text listed = text_trim(text_split(&names, ','));
        char name[MAX_ATTRIBUTE_NAME_BYTES];
        snprintf(name, sizeof(name), "%.*s", (int)listed.len, listed.data);
        buf_clear(&key);
        found = engine_span_text(span, name, &key) &&
                stash_find_key(joiner->stash, buf_text(&key), now_ns, target);
    }
    buf_fini(&key);
    return found;
}

/* Forgets a list's oldest traces while they have expired, or while the joiner holds too much. */
static void trim(struct joiner *joiner, struct trace_list *list, int64_t now_ns)
{
    for (struct engine_trace *trace = TAILQ_FIRST(list), *next;
         trace && (trace->expires_ns <= now_ns || joiner->bytes > joiner->config->max_held_bytes);
         trace = next) {
        next = TAILQ_NEXT(trace, order);
        forget(joiner, trace, now_ns);
    }
}

/* Drops first what is least likely to be needed. */
static void trim_all(struct joiner *joiner, int64_t now_ns)
{
    if (joiner->bytes > joiner->config->max_held_bytes)
        relink_held(joiner, &joiner->linking);
    trim(joiner, &joiner->decided, now_ns);
    trim(joiner, &joiner->awaiting_timeout, now_ns);
    trim(joiner, &joiner->awaiting_owners, now_ns);
}

/* The span's parent normally identifies its request. A router in between sends its own spans
 * elsewhere and so breaks that chain, which is why a request id on the span is preferred. */
static void add_in_place(struct joiner *joiner, const struct engine_span *span, bool sampled,
                         int64_t now_ns)
{
    struct stash_correlation named;
    stash_note_traceparent(joiner->stash, true);
    bool is_named = find_named_request(joiner, span, now_ns, &named) &&
                    is_same_trace(&named.trace_id, &span->trace_id);
    pass_on(joiner, span_group_of_engine_span(span), sampled ? JOIN_IN_PLACE : JOIN_DROPPED,
            is_named ? &named : NULL, now_ns);
}

static void add_to_trace(struct joiner *joiner, const struct engine_span *span, int64_t now_ns)
{
    struct span_group *group = span_group_of_engine_span(span);
    struct engine_trace *trace = find_or_add(joiner, &span->trace_id);
    if (!trace) {
        pass_on(joiner, group, JOIN_UNMATCHED, NULL, now_ns);
        return;
    }
    if (span_id_is_zero(&span->parent_id)) {
        bool found = find_named_request(joiner, span, now_ns, &trace->target);
        if (found)
            stash_note_traceparent(joiner->stash, false);
        if (!found)
            trace->result = JOIN_UNMATCHED;
        else
            trace->result = trace->target.sampled ? JOIN_JOINED : JOIN_DROPPED;
        move_to(trace, &joiner->decided, now_ns + joiner->config->hold_ns);
        release_held(joiner, trace, now_ns);
    }
    bool awaits_root = trace->list != &joiner->decided;
    if (awaits_root && hold(joiner, &trace->held, group))
        return;
    pass_on_from(joiner, trace, group, now_ns);
}

void joiner_add(struct joiner *joiner, const struct engine_span *span, int64_t now_ns)
{
    bool sampled;
    pthread_mutex_lock(&joiner->lock);
    joiner->is_in_batch = true;
    if (stash_find_trace(joiner->stash, &span->trace_id, &sampled))
        add_in_place(joiner, span, sampled, now_ns);
    else
        add_to_trace(joiner, span, now_ns);
    trim_all(joiner, now_ns);
    pthread_mutex_unlock(&joiner->lock);
}

void joiner_end_batch(struct joiner *joiner, size_t rejected_spans)
{
    pthread_mutex_lock(&joiner->lock);
    joiner->counts[JOIN_REJECTED] += rejected_spans;
    joiner->is_in_batch = false;
    relink_held(joiner, &joiner->linking);
    pthread_mutex_unlock(&joiner->lock);
}

static void tick(struct joiner *joiner, int64_t now_ns)
{
    uint64_t ended_below = stash_oldest_live_serial(joiner->stash);
    struct engine_trace *trace;
    while ((trace = TAILQ_FIRST(&joiner->awaiting_owners)) &&
           trace->owner_serial_limit <= ended_below)
        move_to(trace, &joiner->awaiting_timeout, now_ns + joiner->config->hold_ns);
    trim_all(joiner, now_ns);
    stash_expire(joiner->stash, now_ns);
    if (joiner->amender)
        amender_tick(joiner->amender, now_ns);
}

void joiner_tick(struct joiner *joiner, int64_t now_ns)
{
    pthread_mutex_lock(&joiner->lock);
    tick(joiner, now_ns);
    pthread_mutex_unlock(&joiner->lock);
}

static void *run(void *argument)
{
    struct joiner *joiner = argument;
    pthread_setname_np(pthread_self(), "joiner");
    pthread_mutex_lock(&joiner->lock);
    while (!joiner->stopping) {
        int64_t now_ns = clock_now_ns();
        tick(joiner, now_ns);
        condition_wait_until(&joiner->stop_asked, &joiner->lock, now_ns + tick_ns);
    }
    pthread_mutex_unlock(&joiner->lock);
    return NULL;
}

bool joiner_start(struct joiner *joiner)
{
    joiner->has_thread = pthread_create(&joiner->thread, NULL, run, joiner) == 0;
    if (!joiner->has_thread)
        log_line("cannot start: out of memory or threads");
    return joiner->has_thread;
}

void joiner_free(struct joiner *joiner)
{
    if (!joiner)
        return;
    pthread_mutex_lock(&joiner->lock);
    joiner->stopping = true;
    pthread_cond_signal(&joiner->stop_asked);
    pthread_mutex_unlock(&joiner->lock);
    if (joiner->has_thread)
        pthread_join(joiner->thread, NULL);
    trim_all(joiner, INT64_MAX);
    relink_held(joiner, &joiner->linking);
    pthread_cond_destroy(&joiner->stop_asked);
    pthread_mutex_destroy(&joiner->lock);
    free(joiner);
}

void joiner_expose(struct joiner *joiner, struct exposition *exposition)
{
    static const char *const results[JOIN_RESULT_COUNT] = {
        [JOIN_JOINED] = "result=\"joined\"",       [JOIN_IN_PLACE] = "result=\"in_place\"",
        [JOIN_UNMATCHED] = "result=\"unmatched\"", [JOIN_DROPPED] = "result=\"dropped\"",
        [JOIN_REJECTED] = "result=\"rejected\"",
    };
    size_t counts[JOIN_RESULT_COUNT] = {0}, held_spans = 0;
    if (joiner) {
        pthread_mutex_lock(&joiner->lock);
        memcpy(counts, joiner->counts, sizeof(counts));
        struct undecided_counts undecided = amender_count_undecided(joiner->amender);
        held_spans = joiner->held_spans + undecided.held;
        pthread_mutex_unlock(&joiner->lock);
        counts[JOIN_JOINED] += undecided.kept_moved;
        counts[JOIN_IN_PLACE] += undecided.kept_in_place;
        counts[JOIN_DROPPED] -= undecided.held + undecided.kept_moved + undecided.kept_in_place;
    }
    exposition_family(exposition, "tracecar_engine_spans_total", "counter",
                      "Spans received from the engine, by what became of them.");
    for (enum join_result result = 0; result < JOIN_RESULT_COUNT; result++)
        exposition_sample(exposition, "tracecar_engine_spans_total", results[result],
                          (double)counts[result]);
    exposition_gauge(exposition, "tracecar_engine_spans_held",
                     "Engine spans waiting for their root, or for the verdict of --keep.",
                     (double)held_spans);
    amender_expose(joiner ? joiner->amender : NULL, exposition);
}

#include "join/amender.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/pool.h"
#include "span_tree.h"

/* How long a request still waits once its spans look complete. Spans of a batch's other prompts may
 * follow, and would show that the figures cover only a part of it. */
static const int64_t quiet_ns = 50 * MILLISECOND_NS;

enum hold_state {
    STATE_WAITING,  /* for its spans */
    STATE_COMPLETE, /* it waits out `quiet_ns` */
    STATE_SETTLED,  /* late spans still amend what the API shows */
    STATE_COUNT,
};

/* Whether the engine sends spans for one kind of request. Engines differ on routes, on
 * cancellations and on unsampled callers, so this is learned. */
struct span_expectation {
    int64_t last_spans_ns;
    bool is_silent;
};

struct held_request {
    struct record *original;
    struct record *record;    /* as it now stands */
    struct span_group *spans; /* until it is settled */
    struct journal_entry *wait;
    struct subtree_figures *subtree;
    struct span_expectation *expectation;
    enum hold_state state;
    int64_t expires_ns;
    size_t bytes;
    TAILQ_ENTRY(held_request) order;
};

TAILQ_HEAD(held_request_list, held_request);

static struct pool request_pool = POOL_OF(struct held_request);

struct amender {
    const struct join_config *config;
    struct pipeline *pipeline;
    pthread_mutex_t lock;
    struct span_tree *tree;
    struct held_request_list lists[STATE_COUNT]; /* each oldest first */
    size_t counts[STATE_COUNT];
    size_t bytes;
    size_t given_up;
    struct undecided_counts undecided;
    struct span_expectation expectations[2][REQUEST_TYPE_COUNT]
                                        [OUTCOME_COUNT]; /* by whether it is sampled */
    bool engine_shows_stages;
    bool engine_omits_cancelled;
};

struct amender *amender_new(const struct join_config *config, struct stash *stash,
                            struct pipeline *pipeline)
{
    struct amender *amender = malloc(sizeof(*amender));
    struct span_tree *tree = span_tree_new(stash, config->hold_ns, config->max_held_bytes);
    if (!amender || !tree) {
        span_tree_free(tree);
        free(amender);
        return NULL;
    }
    *amender = (struct amender){.config = config, .pipeline = pipeline, .tree = tree};
    pthread_mutex_init(&amender->lock, NULL);
    for (enum hold_state state = 0; state < STATE_COUNT; state++)
        TAILQ_INIT(&amender->lists[state]);
    return amender;
}

static void add_to_list(struct amender *amender, struct held_request *request,
                        enum hold_state state, int64_t expires_ns)
{
    request->state = state;
    request->expires_ns = expires_ns;
    request->bytes = sizeof(*request) + sizeof(*request->subtree) + sizeof(*request->record) +
                     (request->spans ? request->spans->bytes : request->original->bytes);
    TAILQ_INSERT_TAIL(&amender->lists[state], request, order);
    amender->counts[state]++;
    amender->bytes += request->bytes;
}

static void remove_from_list(struct amender *amender, struct held_request *request)
{
    TAILQ_REMOVE(&amender->lists[request->state], request, order);
    amender->counts[request->state]--;
    amender->bytes -= request->bytes;
}

static void forget(struct amender *amender, struct held_request *request)
{
    remove_from_list(amender, request);
    span_tree_release(amender->tree, request->subtree);
    record_release(request->record);
    record_release(request->original);
    pool_return(&request_pool, request);
}

/* Passes on the engine's spans of an unsampled request once it is kept, and drops them once it
 * cannot be. */
static void decide_spans(struct amender *amender, struct held_request *request)
{
    struct undecided_counts *counts = &amender->undecided;
    bool is_kept = request->record->kept;
    if (!is_kept && request->state != STATE_SETTLED)
        return;
    for (struct span_group *span; (span = span_tree_take_span(amender->tree, request->subtree));
         span_group_release(span)) {
        if (!is_kept)
            continue;
        pipeline_add_spans(amender->pipeline, span);
        if (span->engine_span->moved)
            counts->kept_moved++;
        else
            counts->kept_in_place++;
    }
}

static void settle(struct amender *amender, struct held_request *request, int64_t now_ns)
{
    pipeline_finalize(amender->pipeline, request->record, request->spans, request->wait);
    request->spans = NULL;
    remove_from_list(amender, request);
    add_to_list(amender, request, STATE_SETTLED, now_ns + amender->config->hold_ns);
    decide_spans(amender, request);
}

static void give_up(struct amender *amender, struct held_request *request, int64_t now_ns)
{
    if (request->expires_ns <= now_ns &&
        request->expectation->last_spans_ns < request->original->end_ns)
        request->expectation->is_silent = true;
    amender->given_up++;
    settle(amender, request, now_ns);
}

/* Advances one request whose time is up, or the least needed if too much is held. False if there is
 * none. */
static bool release_one(struct amender *amender, int64_t now_ns)
{
    bool is_full = amender->bytes > amender->config->max_held_bytes;
    for (enum hold_state state = STATE_COUNT; state-- > 0;) {
        struct held_request *request = TAILQ_FIRST(&amender->lists[state]);
        if (!request || (!is_full && request->expires_ns > now_ns))
            continue;
        if (state == STATE_SETTLED)
            forget(amender, request);
        else if (state == STATE_COMPLETE)
            settle(amender, request, now_ns);
        else
            give_up(amender, request, now_ns);
        return true;
    }
    return false;
}

static bool reached_the_model(const struct record *record)
{
    if (record->type == REQUEST_OTHER || !record->dispatch_ns || record->generated_nothing)
        return false;
    return record->engine_status ? record->engine_status < 300
                                 : record->outcome == OUTCOME_CANCELLED;
}

static void amend(struct amender *amender, struct held_request *request, int64_t now_ns)
{
    const struct span_figures *figures = &request->subtree->figures;
    if (!figures->present || !reached_the_model(request->original))
        return;
    *request->expectation = (struct span_expectation){.last_spans_ns = now_ns};
    struct record *amended = record_copy(request->original);
    if (amended) {
        span_figures_apply(figures, amended);
        pipeline_amend(amender->pipeline, request->record, amended, request->spans);
        record_release(request->record);
        request->record = amended;
    }
    if (request->state == STATE_WAITING && span_figures_are_complete(figures, request->original)) {
        remove_from_list(amender, request);
        add_to_list(amender, request, STATE_COMPLETE, now_ns + quiet_ns);
    }
}

static bool is_worth_waiting_for(const struct amender *amender, const struct held_request *request)
{
    const struct record *record = request->original;
    /* An engine that follows traceparent sends nothing for an unsampled caller. */
    bool is_expected = !request->expectation->is_silent &&
                       (record_is_sampled(record) || request->expectation->last_spans_ns ||
                        amender->config->engine_samples_all) &&
                       !(record->outcome == OUTCOME_CANCELLED && amender->engine_omits_cancelled);
    return amender->config->wait_ns && is_expected && reached_the_model(record) &&
           (span_figures_could_add(record) || (record->kept && amender->engine_shows_stages));
}

/* Takes `spans`, unless it fails. */
static bool await(struct amender *amender, struct record *record, struct span_group *spans)
{
    struct span_link span = {record->trace_id, record->engine_span_id};
    struct held_request *request = pool_take(&request_pool);
    if (!request)
        return false;
    struct subtree_figures *subtree = span_tree_claim(amender->tree, &span, request);
    if (!subtree) {
        pool_return(&request_pool, request);
        return false;
    }
    *request = (struct held_request){
        .original = record_retain(record),
        .record = record_retain(record),
        .spans = spans,
        .subtree = subtree,
        .expectation =
            &amender->expectations[record_is_sampled(record)][record->type][record->outcome],
    };
    add_to_list(amender, request, STATE_WAITING, record->end_ns + amender->config->wait_ns);
    amend(amender, request, record->end_ns);
    decide_spans(amender, request);
    if (is_worth_waiting_for(amender, request))
        request->wait = pipeline_begin_wait(amender->pipeline, record);
    else
        settle(amender, request, record->end_ns);
    while (amender->bytes > amender->config->max_held_bytes)
        release_one(amender, record->end_ns);
    return true;
}

void amender_publish(void *context, struct record *record, struct content *content)
{
    struct amender *amender = context;
    struct span_group *spans = pipeline_store(amender->pipeline, record, content);
    bool is_awaited = false;
    if (reached_the_model(record) || (record->kept_for && record->dispatch_ns)) {
        pthread_mutex_lock(&amender->lock);
        is_awaited = await(amender, record, spans);
        pthread_mutex_unlock(&amender->lock);
    }
    if (!is_awaited)
        pipeline_finalize(amender->pipeline, record, spans, NULL);
}

void amender_add(struct amender *amender, const struct engine_span *span,
                 const struct span_link *parent, struct span_group *undecided, int64_t now_ns)
{
    struct span_figures figures = span_figures_of(span);
    pthread_mutex_lock(&amender->lock);
    if (figures.present) {
        amender->engine_shows_stages |= figures.stages_shown != 0;
        amender->engine_omits_cancelled = figures.is_of_finished_only;
    }
    struct subtree_figures *subtree =
        span_tree_add(amender->tree, &span->id, parent, &figures, undecided, now_ns);
    if (subtree && subtree->request) {
        amend(amender, subtree->request, now_ns);
        decide_spans(amender, subtree->request);
    }
    span_tree_trim(amender->tree, now_ns);
    pthread_mutex_unlock(&amender->lock);
}

struct undecided_counts amender_count_undecided(struct amender *amender)
{
    struct undecided_counts counts = {0};
    if (amender) {
        pthread_mutex_lock(&amender->lock);
        counts = amender->undecided;
        counts.held = span_tree_span_count(amender->tree);
        pthread_mutex_unlock(&amender->lock);
    }
    return counts;
}

void amender_tick(struct amender *amender, int64_t now_ns)
{
    /* The lock is given up after each request, since the workers need it too. */
    for (bool has_more = true; has_more;) {
        pthread_mutex_lock(&amender->lock);
        has_more = release_one(amender, now_ns);
        if (!has_more)
            span_tree_trim(amender->tree, now_ns);
        pthread_mutex_unlock(&amender->lock);
    }
}

void amender_free(struct amender *amender)
{
    if (!amender)
        return;
    for (enum hold_state state = 0; state < STATE_COUNT; state++) {
        for (struct held_request *request = TAILQ_FIRST(&amender->lists[state]), *next; request;
             request = next) {
            next = TAILQ_NEXT(request, order);
            if (state != STATE_SETTLED)
                pipeline_finalize(amender->pipeline, request->record, request->spans,
                                  request->wait);
            forget(amender, request);
        }
    }
    span_tree_free(amender->tree);
    pthread_mutex_destroy(&amender->lock);
    free(amender);
}

void amender_expose(struct amender *amender, struct exposition *exposition)
{
    size_t waiting = 0, given_up = 0;
    if (amender) {
        pthread_mutex_lock(&amender->lock);
        waiting = amender->counts[STATE_WAITING] + amender->counts[STATE_COMPLETE];
        given_up = amender->given_up;
        pthread_mutex_unlock(&amender->lock);
    }
    exposition_gauge(exposition, "tracecar_join_waiting_requests",
                     "Finished requests whose log line, metrics and export wait for engine spans.",
                     (double)waiting);
    exposition_counter(exposition, "tracecar_join_missed_requests_total",
                       "Requests that waited, and were logged without all their engine spans.",
                       (double)given_up);
}

#include "join/amender.h"

#include <pthread.h>
#include <stdlib.h>

#include "span_tree.h"

/* For the spans of a batch's other prompts, which would show that the figures are of a part. */
static const int64_t quiet_ns = 50 * MILLISECOND_NS;

enum state {
    STATE_WAITING,  /* for its spans */
    STATE_COMPLETE, /* for a quiet moment */
    STATE_SETTLED,  /* late spans still amend what the API shows */
    STATE_COUNT,
};

/* Whether the engine sends spans for one kind of request. Engines differ on routes, on
 * cancellations and on unsampled callers, so this is learned. */
struct habit {
    int64_t heard_ns;
    bool is_silent;
};

struct awaited {
    struct record *original;
    struct record *record;    /* as it now stands */
    struct span_group *spans; /* until it is settled */
    struct gathering *gathering;
    struct habit *habit;
    enum state state;
    int64_t expires_ns;
    size_t bytes;
    TAILQ_ENTRY(awaited) order;
};

TAILQ_HEAD(awaited_list, awaited);

struct amender {
    const struct join_config *config;
    struct pipeline *pipeline;
    pthread_mutex_t lock;
    struct lineage *lineage;
    struct awaited_list lists[STATE_COUNT]; /* each oldest first */
    size_t counts[STATE_COUNT];
    size_t bytes;
    size_t given_up;
    struct undecided_counts undecided;
    struct habit habits[2][REQUEST_TYPE_COUNT][OUTCOME_COUNT]; /* by whether it is sampled */
    bool engine_shows_stages;
    bool engine_omits_cancelled;
};

struct amender *amender_new(const struct join_config *config, struct stash *stash,
                            struct pipeline *pipeline)
{
    struct amender *amender = malloc(sizeof(*amender));
    struct lineage *lineage = lineage_new(stash, config->hold_ns, config->max_held_bytes);
    if (!amender || !lineage) {
        lineage_free(lineage);
        free(amender);
        return NULL;
    }
    *amender = (struct amender){.config = config, .pipeline = pipeline, .lineage = lineage};
    pthread_mutex_init(&amender->lock, NULL);
    for (enum state state = 0; state < STATE_COUNT; state++)
        TAILQ_INIT(&amender->lists[state]);
    return amender;
}

static void enlist(struct amender *amender, struct awaited *request, enum state state,
                   int64_t expires_ns)
{
    request->state = state;
    request->expires_ns = expires_ns;
    request->bytes = sizeof(*request) + sizeof(*request->gathering) + sizeof(*request->record) +
                     (request->spans ? request->spans->bytes : request->original->bytes);
    TAILQ_INSERT_TAIL(&amender->lists[state], request, order);
    amender->counts[state]++;
    amender->bytes += request->bytes;
}

static void unlist(struct amender *amender, struct awaited *request)
{
    TAILQ_REMOVE(&amender->lists[request->state], request, order);
    amender->counts[request->state]--;
    amender->bytes -= request->bytes;
}

static void forget(struct amender *amender, struct awaited *request)
{
    unlist(amender, request);
    lineage_release(amender->lineage, request->gathering);
    record_release(request->record);
    record_release(request->original);
    free(request);
}

/* Passes on the engine's spans of an unsampled request once it is kept, and drops them once it
 * cannot be. */
static void decide_spans(struct amender *amender, struct awaited *request)
{
    struct undecided_counts *counts = &amender->undecided;
    bool is_kept = request->record->kept;
    if (!is_kept && request->state != STATE_SETTLED)
        return;
    for (struct span_group *span; (span = lineage_take_span(amender->lineage, request->gathering));
         span_group_release(span)) {
        if (!is_kept)
            continue;
        pipeline_add_spans(amender->pipeline, span);
        (*(span->engine_span->moved ? &counts->kept_moved : &counts->kept_in_place))++;
    }
}

static void settle(struct amender *amender, struct awaited *request, int64_t now_ns)
{
    pipeline_settle(amender->pipeline, request->record, request->spans);
    request->spans = NULL;
    unlist(amender, request);
    enlist(amender, request, STATE_SETTLED, now_ns + amender->config->hold_ns);
    decide_spans(amender, request);
}

static void give_up(struct amender *amender, struct awaited *request, int64_t now_ns)
{
    if (request->expires_ns <= now_ns && request->habit->heard_ns < request->original->end_ns)
        request->habit->is_silent = true;
    amender->given_up++;
    settle(amender, request, now_ns);
}

/* Lets go of one request, which is due or else in the way; false if there is none. */
static bool let_one_go(struct amender *amender, int64_t now_ns)
{
    bool is_full = amender->bytes > amender->config->max_held_bytes;
    for (enum state state = STATE_COUNT; state-- > 0;) {
        struct awaited *request = TAILQ_FIRST(&amender->lists[state]);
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

static void amend(struct amender *amender, struct awaited *request, int64_t now_ns)
{
    const struct findings *findings = &request->gathering->findings;
    if (!findings->present || !reached_the_model(request->original))
        return;
    *request->habit = (struct habit){.heard_ns = now_ns};
    struct record *amended = record_copy(request->original);
    if (amended) {
        findings_apply(findings, amended);
        pipeline_amend(amender->pipeline, request->record, amended, request->spans);
        record_release(request->record);
        request->record = amended;
    }
    if (request->state == STATE_WAITING && findings_are_complete(findings, request->original)) {
        unlist(amender, request);
        enlist(amender, request, STATE_COMPLETE, now_ns + quiet_ns);
    }
}

static bool is_worth_waiting_for(const struct amender *amender, const struct awaited *request)
{
    const struct record *record = request->original;
    /* An engine that follows traceparent sends nothing for an unsampled caller. */
    bool is_expected = !request->habit->is_silent &&
                       (record_is_sampled(record) || request->habit->heard_ns ||
                        amender->config->engine_samples_all) &&
                       !(record->outcome == OUTCOME_CANCELLED && amender->engine_omits_cancelled);
    return amender->config->wait_ns && is_expected && reached_the_model(record) &&
           (findings_could_add(record) || (record->kept && amender->engine_shows_stages));
}

/* Takes `spans`, unless it fails. */
static bool await(struct amender *amender, struct record *record, struct span_group *spans)
{
    struct span_link span = {record->trace_id, record->engine_span_id};
    struct awaited *request = malloc(sizeof(*request));
    struct gathering *gathering = request ? lineage_claim(amender->lineage, &span, request) : NULL;
    if (!gathering) {
        free(request);
        return false;
    }
    *request = (struct awaited){
        .original = record_retain(record),
        .record = record_retain(record),
        .spans = spans,
        .gathering = gathering,
        .habit = &amender->habits[record_is_sampled(record)][record->type][record->outcome],
    };
    enlist(amender, request, STATE_WAITING, record->end_ns + amender->config->wait_ns);
    amend(amender, request, record->end_ns);
    decide_spans(amender, request);
    if (!is_worth_waiting_for(amender, request))
        settle(amender, request, record->end_ns);
    while (amender->bytes > amender->config->max_held_bytes)
        let_one_go(amender, record->end_ns);
    return true;
}

void amender_publish(void *context, struct record *record, struct content *content)
{
    struct amender *amender = context;
    struct span_group *spans = pipeline_show(amender->pipeline, record, content);
    bool is_awaited = false;
    if (reached_the_model(record) || (record->kept_for && record->dispatch_ns)) {
        pthread_mutex_lock(&amender->lock);
        is_awaited = await(amender, record, spans);
        pthread_mutex_unlock(&amender->lock);
    }
    if (!is_awaited)
        pipeline_settle(amender->pipeline, record, spans);
}

void amender_add(struct amender *amender, const struct engine_span *span,
                 const struct span_link *parent, struct span_group *undecided, int64_t now_ns)
{
    struct findings findings = findings_of(span);
    pthread_mutex_lock(&amender->lock);
    if (findings.present) {
        amender->engine_shows_stages |= findings.stages_shown != 0;
        amender->engine_omits_cancelled = findings.is_of_finished_only;
    }
    struct gathering *gathering =
        lineage_add(amender->lineage, &span->id, parent, &findings, undecided, now_ns);
    if (gathering && gathering->request) {
        amend(amender, gathering->request, now_ns);
        decide_spans(amender, gathering->request);
    }
    lineage_trim(amender->lineage, now_ns);
    pthread_mutex_unlock(&amender->lock);
}

struct undecided_counts amender_count_undecided(struct amender *amender)
{
    struct undecided_counts counts = {0};
    if (amender) {
        pthread_mutex_lock(&amender->lock);
        counts = amender->undecided;
        counts.held = lineage_span_count(amender->lineage);
        pthread_mutex_unlock(&amender->lock);
    }
    return counts;
}

void amender_tick(struct amender *amender, int64_t now_ns)
{
    /* One at a time, since the workers need the lock. */
    for (bool has_more = true; has_more;) {
        pthread_mutex_lock(&amender->lock);
        has_more = let_one_go(amender, now_ns);
        if (!has_more)
            lineage_trim(amender->lineage, now_ns);
        pthread_mutex_unlock(&amender->lock);
    }
}

void amender_free(struct amender *amender)
{
    if (!amender)
        return;
    for (enum state state = 0; state < STATE_COUNT; state++) {
        for (struct awaited *request = TAILQ_FIRST(&amender->lists[state]), *next; request;
             request = next) {
            next = TAILQ_NEXT(request, order);
            if (state != STATE_SETTLED)
                pipeline_settle(amender->pipeline, request->record, request->spans);
            forget(amender, request);
        }
    }
    lineage_free(amender->lineage);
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

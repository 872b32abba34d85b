/* What the monitor learns from each record, and what it writes into it. */
#include <math.h>
#include <stdlib.h>

#include "io/clock.h"
#include "monitor_parts.h"
#include "observe/outcome.h"
#include "record/span_group.h"
#include "record/stages.h"
#include "state/asker.h"

enum {
    MAX_HELD_RECORDS = 256
};

static const int64_t max_hold_ns = 1500 * MILLISECOND_NS;
/* A process closes its connections a moment before it is seen to have exited. */
static const int64_t exit_delay_ns = 100 * MILLISECOND_NS;
static const int64_t min_idle_wait_ns = SECOND_NS;

struct held_record {
    struct record *record;
    struct content content;
};

static const struct engine *shown_engine(const struct record *record)
{
    const struct engine *engine = record->resembled_engine;
    return engine && !engine->shares_its_format ? engine : NULL;
}

/* Whether it failed in a way that the exit of one of the engine's workers would explain. */
static bool may_have_lost_worker(const struct monitor *monitor, const struct record *record)
{
    return monitor->processes && record->type != REQUEST_OTHER &&
           record->outcome == OUTCOME_ERROR &&
           (record->engine_status / 100 == 2 || record->engine_status / 100 == 5);
}

/* A longer pause has been noted already, when the request woke the monitor. */
static void note_pause(struct monitor *monitor, const struct record *record)
{
    struct known_engine *known = &monitor->known;
    int64_t restart_ns = known->engine->routes.quickest_restart_ns;
    bool has_paused = restart_ns && record->concurrency <= 1 &&
                      record->dispatch_ns - monitor->last_end_ns >= restart_ns;
    if (has_paused && known->last_doubt_ns < monitor->last_end_ns + restart_ns)
        known_engine_doubt(known, record->end_ns);
    monitor->last_end_ns = record->end_ns;
}

static void learn_from(struct monitor *monitor, const struct record *record)
{
    struct known_engine *known = &monitor->known;
    if (record->engine_status)
        known_engine_note_contact(known, record->head_ns);
    if (text_is(record->error_type, "engine_unreachable"))
        known_engine_note_refusal(known, record->end_ns);
    if (text_is(record->error_type, "engine_disconnected"))
        known_engine_doubt(known, record->end_ns);
    if (record->type == REQUEST_OTHER)
        return;

    note_pause(monitor, record);
    if (may_have_lost_worker(monitor, record))
        monitor->read_after_ns = record->end_ns + exit_delay_ns;
    if (shown_engine(record))
        known_engine_note_sign(known, shown_engine(record), record->end_ns);
    /* An engine that truncates shows itself in nearly every generation, so this one does not. */
    bool is_generation = record->type == REQUEST_CHAT || record->type == REQUEST_TEXT_COMPLETION;
    if (known->engine == &engine_unknown && record->prompt_size && is_generation &&
        record->outcome == OUTCOME_OK)
        *monitor->config->measures_prompts = false;
    schedule_note_request(&known->schedule, record->outcome == OUTCOME_OK);
    liveness_add_record(&monitor->liveness, record);
    if (record->outcome == OUTCOME_OK)
        monitor->evidence.is_asleep = false;
}

static bool needs_context(const struct monitor *monitor, const struct record *record)
{
    const struct schedule *schedule = &monitor->known.schedule;
    return schedule->routes->models.path && record->type != REQUEST_OTHER &&
           model_contexts_need_asking(&monitor->contexts, record);
}

static bool should_hold(const struct monitor *monitor, const struct record *record, int64_t now_ns)
{
    const struct known_engine *known = &monitor->known;
    if (monitor->is_stopping || known->down_since_ns || !record->engine_status)
        return false;
    if (now_ns - record->end_ns >= max_hold_ns)
        return false;
    if (may_have_lost_worker(monitor, record) && monitor->read_ns < record->end_ns + exit_delay_ns)
        return true;
    if (known->doubted_since_ns && now_ns - known->doubted_since_ns < max_hold_ns)
        return true;
    return needs_context(monitor, record) && now_ns >= known->schedule.models_after_ns;
}

/* It held a slot here, but the engine may never have begun it. */
static void doubt_phase(struct record *record)
{
    if (!record->engine_start_ns &&
        (record->phase == PHASE_PREFILL || record->phase == PHASE_COMPUTE))
        record->phase = PHASE_WAITING;
}

void monitor_describe_spell(const struct spell *spell, struct record *record,
                            struct engine_conditions *conditions)
{
    int64_t start_ns =
        spell->start_ns > record->dispatch_ns ? spell->start_ns : record->dispatch_ns;
    int64_t end_ns =
        spell->end_ns && spell->end_ns < record->end_ns ? spell->end_ns : record->end_ns;
    if (!spell->start_ns || end_ns <= start_ns)
        return;
    record->silence_start_ns = start_ns;
    doubt_phase(record);
    if (spell->state == ENGINE_HUNG)
        conditions->hung_ns = end_ns - start_ns;
    else
        conditions->silent_ns = end_ns - start_ns;
}

/* A turn on a WebSocket may ask for nothing to be generated. */
static void reveal_abort(const struct engine *engine, struct record *record)
{
    bool made_no_token =
        record->generated_nothing && record->engine_status == 200 && record->max_tokens != 0;
    if (!made_no_token || !engine->hidden_abort_reason ||
        !text_is(record_finish_reason(record), engine->hidden_abort_reason))
        return;
    record->generated_nothing = false;
    outcome_amend_to_abort(record);
}

/* A request that came later may have overtaken it, and one that was cut off may have run on. */
static void describe_company(struct monitor *monitor, struct record *record)
{
    record->found_engine_idle =
        record->concurrency == 1 && record->dispatch_ns >= monitor->busy_until_ns;
    if (record->engine_status >= 400)
        return;
    int64_t until_ns = record->end_ns;
    if (record->outcome != OUTCOME_OK)
        until_ns += engine_work_after_cancel_ns(engine_of_record(record), record);
    if (record->outcome == OUTCOME_OK || until_ns > monitor->busy_until_ns)
        monitor->busy_until_ns = until_ns;
}

/* A freeze that is too short for the engine to be called silent still shows in a request that had
 * nothing ahead of it, and waited. What others waited in that time was no queue either. */
static void describe_idle_wait(struct monitor *monitor, struct record *record, int64_t slots,
                               bool has_any_ended)
{
    if (record->end_ns - record->dispatch_ns < min_idle_wait_ns)
        return;
    /* With one slot, a request that ran before it would have ended before it. */
    record->found_engine_idle |= slots == 1 && !has_any_ended;
    if (!record->silence_start_ns &&
        monitor->idle_wait_end_ns - record->dispatch_ns >= min_idle_wait_ns)
        record->silence_start_ns = record->dispatch_ns;
    const struct reported_times *reported = &record->reported;
    if (!record->found_engine_idle || reported->queue_ns != UNKNOWN || reported->load_ns != UNKNOWN)
        return;
    struct timeline timeline;
    timeline_derive(&timeline, record);
    if (timeline.stages[STAGE_PREFILL].source == TIMING_ENGINE)
        monitor->idle_wait_end_ns = timeline.stages[STAGE_PREFILL].start_ns;
}

static void describe_context(struct monitor *monitor, struct record *record,
                             struct engine_conditions *conditions)
{
    const struct known_engine *known = &monitor->known;
    if (!known->engine->routes.models.path) {
        record->context_tokens = conditions->limits.context_tokens;
        return;
    }
    const struct model_context *model = model_contexts_find(&monitor->contexts, record);
    if (model && !needs_context(monitor, record)) {
        record->context_tokens = model->context_tokens;
        conditions->gpu_share = model->gpu_share;
    }
    truncation_judge(&monitor->conversations, known->engine, known->run.version, record);
}

static void describe_load(struct monitor *monitor, struct record *record,
                          struct engine_conditions *conditions)
{
    const struct known_engine *known = &monitor->known;
    if (!known->engine->routes.models.path)
        return;
    const struct model_context *model = model_contexts_find(&monitor->contexts, record);
    bool is_listed_since = model && record->head_ns && model->asked_ns >= record->head_ns;
    conditions->model_was_loaded =
        model_loads_judge(&monitor->uses, record, is_listed_since ? &known->models : NULL);
    if (record->load_is_unreported)
        doubt_phase(record);
}

/* The conditions and their version share one allocation. */
static void keep_conditions(struct record *record, struct engine_conditions conditions,
                            const char *version)
{
    size_t version_bytes = strlen(version) + 1;
    struct engine_conditions *kept = record_alloc(record, sizeof(*kept) + version_bytes);
    if (!kept)
        return;
    *kept = conditions;
    if (version[0])
        kept->version = memcpy(kept + 1, version, version_bytes);
    record->conditions = kept;
}

static void describe_engine(struct monitor *monitor, struct record *record)
{
    const struct known_engine *known = &monitor->known;
    record->engine = monitor->config->identity;
    record->engine.run_id = known->run.id;
    record->engine.kind = known->run.kind;
    const struct engine *shown = shown_engine(record);
    bool is_from_another = shown && shown != known->engine && !monitor->config->engine;
    if (is_from_another)
        record->engine.kind = shown->name;
    if (record->type == REQUEST_OTHER || !record->dispatch_ns || is_from_another)
        return;

    struct engine_conditions conditions = engine_conditions_unknown();
    reveal_abort(known->engine, record);
    bool has_any_ended = monitor->busy_until_ns > record->dispatch_ns;
    describe_company(monitor, record);
    monitor_describe_spell(&monitor->liveness.spell, record, &conditions);
    describe_idle_wait(monitor, record, known->run.limits.slots, has_any_ended);
    bool was_in_spell = conditions.silent_ns != UNKNOWN || conditions.hung_ns != UNKNOWN;
    if (!known->run.kind && !monitor->processes && !was_in_spell)
        return;
    bool is_sure = !known->doubted_since_ns || known->config->starts_engine;
    if (is_sure)
        conditions.limits = known->run.limits;
    int64_t end_ns = record->end_ns + (may_have_lost_worker(monitor, record) ? max_hold_ns : 0);
    sample_ring_describe(&monitor->ring, record->dispatch_ns, end_ns, &conditions);
    describe_context(monitor, record, &conditions);
    describe_load(monitor, record, &conditions);
    keep_conditions(record, conditions, is_sure ? known->run.version : "");
}

static void describe(struct monitor *monitor, struct record *record)
{
    const struct known_engine *known = &monitor->known;
    describe_engine(monitor, record);
    bool is_known = record->engine.kind && record->engine.kind == known->run.kind;
    struct cache_engine cache = {
        .engine = is_known ? known->engine : &engine_unknown,
        .version = known->run.version,
        .is_private = known->config->starts_engine,
        .shows_restarts = !isnan(known->start_time),
        .settings = known->run.settings,
    };
    miss_detail_settle(&monitor->cache_uses, cache, record);
}

/* Takes the content, unless it fails. */
static bool hold(struct monitor *monitor, struct record *record, struct content *content)
{
    struct held_record *held =
        monitor->held.count < MAX_HELD_RECORDS ? malloc(sizeof(*held)) : NULL;
    if (!held || !queue_push(&monitor->held, held)) {
        free(held);
        return false;
    }
    *held = (struct held_record){record_retain(record), *content};
    *content = (struct content){0};
    monitor->ever_held++;
    return true;
}

void monitor_publish(struct monitor *monitor, struct record *record, struct content *content)
{
    pthread_mutex_lock(&monitor->lock);
    enum engine_state before = monitor->state;
    learn_from(monitor, record);
    monitor_update_state(monitor, record->end_ns);
    /* Later records wait behind those that are held, so that the order is kept. */
    bool is_behind = monitor->ever_held != monitor->ever_released;
    bool is_held = record->type != REQUEST_OTHER &&
                   (is_behind || should_hold(monitor, record, record->end_ns)) &&
                   hold(monitor, record, content);
    if (!is_held)
        describe(monitor, record);
    if (record->type != REQUEST_OTHER)
        monitor->active_ns = record->end_ns;
    bool has_news = is_held || monitor->state != before;
    pthread_mutex_unlock(&monitor->lock);

    if (has_news)
        asker_wake(monitor->asker);
    if (!is_held)
        monitor->sink.publish(monitor->sink.context, record, content);
}

static const struct record *held_at(const struct monitor *monitor, size_t position)
{
    return ((const struct held_record *)queue_at(&monitor->held, position))->record;
}

bool monitor_wants_models(const struct monitor *monitor)
{
    for (size_t i = 0; i < monitor->held.count; i++) {
        if (needs_context(monitor, held_at(monitor, i)))
            return true;
    }
    return false;
}

static bool displaces(const struct record *later, const struct record *record)
{
    return text_equals(later->model, record->model) &&
           later->demand.context_tokens != record->demand.context_tokens;
}

static bool was_displaced(const struct monitor *monitor, size_t position,
                          const struct attempt_view *views, size_t count)
{
    const struct record *record = held_at(monitor, position);
    for (size_t i = position + 1; i < monitor->held.count; i++) {
        if (displaces(held_at(monitor, i), record))
            return true;
    }
    for (size_t i = 0; i < count; i++) {
        if (views[i].phase > PHASE_QUEUE && displaces(views[i].record, record))
            return true;
    }
    return false;
}

void monitor_learn_contexts(struct monitor *monitor, const struct attempt_view *views, size_t count,
                            int64_t asked_ns)
{
    struct known_engine *known = &monitor->known;
    for (size_t i = 0; i < monitor->held.count; i++) {
        const struct record *record = held_at(monitor, i);
        if (record->head_ns > asked_ns || !needs_context(monitor, record))
            continue;
        model_contexts_learn(&monitor->contexts, record, &known->models, asked_ns,
                             was_displaced(monitor, i, views, count));
        /* Unless its command says, the engine's limit is what a request gets without asking. */
        int64_t context_tokens = model_contexts_find(&monitor->contexts, record)->context_tokens;
        bool is_stated =
            known->config->starts_engine && monitor->start.limits.context_tokens != UNKNOWN;
        if (record->demand.context_tokens == UNKNOWN && context_tokens != UNKNOWN && !is_stated &&
            context_tokens != known->run.limits.context_tokens) {
            known->run.limits.context_tokens = context_tokens;
            known_engine_store(known);
        }
    }
}

void monitor_release_records(struct monitor *monitor, int64_t now_ns)
{
    while (monitor->held.count && !should_hold(monitor, held_at(monitor, 0), now_ns)) {
        struct held_record *held = queue_pop(&monitor->held);
        describe(monitor, held->record);
        pthread_mutex_unlock(&monitor->lock);
        monitor->sink.publish(monitor->sink.context, held->record, &held->content);
        record_release(held->record);
        free(held);
        pthread_mutex_lock(&monitor->lock);
        monitor->ever_released++;
        pthread_cond_broadcast(&monitor->released);
    }
}

void monitor_await_records(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->lock);
    for (size_t count = monitor->ever_held; monitor->ever_released < count;)
        pthread_cond_wait(&monitor->released, &monitor->lock);
    pthread_mutex_unlock(&monitor->lock);
}

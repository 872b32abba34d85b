#include "analysis/causes/symptoms.h"

#include <math.h>

#include "analysis/causes/interval.h"
#include "engines/engine.h"

enum {
    RESERVED_TOKENS = 16, /* an engine may stop this far short of its context size */
    FEW_BYTES_PER_TOKEN = 3,
    USUAL_ANSWER_TOKENS = 512,
};

static const double full_kv_usage = 0.9;
static const double min_starved_share = 0.4;

static double count_or_nan(int64_t count)
{
    return count < 0 ? NAN : (double)count;
}

static double seconds_or_nan(int64_t ns)
{
    return ns <= 0 ? NAN : seconds_of(ns);
}

bool symptoms_ended_at_length(const struct record *record)
{
    struct text reason = record_finish_reason(record);
    return reason.len && text_list_has(TEXT("length,limit,max_tokens,max_output_tokens,"
                                            "model_context_window_exceeded"),
                                       reason);
}

/* An engine's own limit on answers ends them in the same way, so the context size must be known. */
static bool filled_context(const struct record *record)
{
    const struct token_counts *tokens = &record->tokens;
    if (record->context_tokens <= 0 || tokens->input < 0 || tokens->output < 0)
        return false;
    if (record->choice_count > 1 ||
        (record->max_tokens >= 0 && tokens->output >= record->max_tokens))
        return false;
    double room = (double)record->context_tokens - (double)tokens->input - (double)tokens->output;
    return fabs(room) <= RESERVED_TOKENS && symptoms_ended_at_length(record);
}

/* A process of the engine may exit for other reasons, as when a model is unloaded, so that alone
 * does not explain a failure. */
static enum cause find_failure(const struct record *record)
{
    if (text_is(record->error_type, "engine_unreachable"))
        return CAUSE_ENGINE_DOWN;
    bool is_disconnected = text_is(record->error_type, "engine_disconnected");
    if (is_disconnected && record->conditions && record->conditions->exits > 0)
        return CAUSE_ENGINE_EXITED;
    /* Older records have only the name of llama.cpp's error. */
    if (text_ends_with(record->error, TEXT("exceed_context_size_error")))
        return CAUSE_CONTEXT_OVERFLOW;
    return record->error_cause ? record->error_cause : CAUSE_ERRORS;
}

static enum cause find_harm(const struct record *record)
{
    bool was_hung = record->conditions && record->conditions->hung_ns > 0;
    bool gave_up = record->outcome == OUTCOME_CANCELLED ||
                   text_is(record->error_type, "engine_timeout") ||
                   text_is(record->error_type, "engine_disconnected");
    if (was_hung && gave_up)
        return CAUSE_ENGINE_HUNG;
    if (record->outcome == OUTCOME_ERROR)
        return find_failure(record);
    if (record->prompt_truncated == TRISTATE_TRUE)
        return CAUSE_CONTEXT_TRUNCATED;
    return filled_context(record) ? CAUSE_CONTEXT_FULL : CAUSE_NONE;
}

static double estimate_needed_tokens(const struct record *record, enum cause harm)
{
    double answer = record->max_tokens > 0 ? (double)record->max_tokens : USUAL_ANSWER_TOKENS;
    double by_size = (double)record->demand.body_bytes / FEW_BYTES_PER_TOKEN;
    if (harm == CAUSE_CONTEXT_FULL)
        return (double)record->tokens.input + answer;
    if (harm == CAUSE_CONTEXT_TRUNCATED)
        return by_size + answer;
    if (harm != CAUSE_CONTEXT_OVERFLOW)
        return NAN;
    return (record->refused_tokens > 0 ? (double)record->refused_tokens : by_size) + answer;
}

/* A large request also waits at a cache that is far from full, for as long as it does not fit. */
static bool lacked_kv_room(const struct record *record)
{
    const struct engine_conditions *conditions = record->conditions;
    const struct token_counts *tokens = &record->tokens;
    int64_t cached = conditions->limits.prefix_caching == TRISTATE_FALSE ? 0 : tokens->cached;
    if (conditions->limits.kv_tokens <= 0 || tokens->input < 0 || cached < 0)
        return false;
    double room = (1 - conditions->queued_kv_usage) * (double)conditions->limits.kv_tokens;
    return (double)tokens->input - (double)cached + fmax((double)tokens->output, 0) > room;
}

static bool was_kv_full(const struct record *record)
{
    const struct engine_conditions *conditions = record->conditions;
    if (conditions->preemptions > 0)
        return true;
    bool has_free_slots =
        conditions->limits.slots == UNKNOWN || conditions->running < conditions->limits.slots;
    /* A cache that is nearly full is no trouble until requests wait though there are free slots. */
    if (conditions->waiting <= 0 || !has_free_slots)
        return false;
    return conditions->kv_usage >= full_kv_usage || lacked_kv_room(record);
}

/* The share of the time that the engine's threads wanted a CPU and had none. Threads that want it
 * only now and then say nothing about the work, so the wait must also be long in itself. The
 * kernel counts the time for which a CPU quota holds them back as such a wait. */
static double starved_share(const struct engine_conditions *conditions)
{
    double wait = (double)conditions->cpu_wait_ns, used = (double)conditions->cpu_ns;
    if (wait <= 0 || used < 0 || conditions->watched_ns < SECOND_NS / 2)
        return NAN;
    double share = fmin(wait / (wait + used), wait / (double)conditions->watched_ns);
    return share >= min_starved_share ? share : NAN;
}

static void read_conditions(struct symptoms *symptoms, const struct record *record)
{
    const struct engine_conditions *conditions = record->conditions;
    double *of = symptoms->of;
    of[SYMPTOM_SLOTS] = count_or_nan(conditions->limits.slots);
    of[SYMPTOM_KV_TOKENS] = count_or_nan(conditions->limits.kv_tokens);
    of[SYMPTOM_HUNG_S] = seconds_or_nan(conditions->hung_ns);
    of[SYMPTOM_SILENT_S] = seconds_or_nan(conditions->silent_ns);
    if (conditions->gpu_share > 0 && conditions->gpu_share < 0.99)
        of[SYMPTOM_GPU_SHARE] = conditions->gpu_share;
    if (conditions->limits.prefix_caching == TRISTATE_FALSE)
        symptoms->flags |= SYMPTOM_CACHING_OFF;
    symptoms->version = text_of(conditions->version);
    if (conditions->cpu_wait_ns != UNKNOWN)
        symptoms->flags |= SYMPTOM_WATCHED;
    if (conditions->model_was_loaded == TRISTATE_TRUE)
        symptoms->flags |= SYMPTOM_MODEL_PRESENT;
    if (conditions->model_was_loaded == TRISTATE_FALSE)
        symptoms->flags |= SYMPTOM_MODEL_ABSENT;
    if (conditions->throttled_share > 0.5)
        symptoms->flags |= SYMPTOM_THROTTLED;
    if (conditions->oom_kills > 0)
        symptoms->flags |= SYMPTOM_OOM_KILL;
    if (conditions->limits.slots > 0 && conditions->running >= conditions->limits.slots &&
        conditions->waiting > 0)
        symptoms->flags |= SYMPTOM_SLOTS_FULL;
    if (was_kv_full(record)) {
        symptoms->flags |= SYMPTOM_KV_FULL;
        of[SYMPTOM_KV_USAGE] = conditions->kv_usage;
        of[SYMPTOM_PREEMPTIONS] = count_or_nan(conditions->preemptions);
    }
}

static void read_times(struct symptoms *symptoms, const struct record *record)
{
    double *of = symptoms->of;
    of[SYMPTOM_LOAD_S] = seconds_or_nan(timeline_duration_ns(&record->timeline, STAGE_LOAD));
    if (stage_is_known(record, STAGE_PREFILL))
        of[SYMPTOM_PREFILL_START_S] = stage_interval(record, STAGE_PREFILL).start_s;
    double upload_s = seconds_since_arrival(
        record, record->phase == PHASE_UPLOAD ? record->end_ns : record->timeline.start_ns);
    double client_s = fmax(upload_s, 0) + fmax(seconds_of(record->client_blocked_ns), 0);
    if (client_s >= notable_s)
        of[SYMPTOM_CLIENT_S] = client_s;
    if (!record->stall_count)
        return;
    of[SYMPTOM_LONGEST_STALL_START_S] = seconds_since_arrival(record, record->stalls[0].start_ns);
    of[SYMPTOM_LONGEST_STALL_S] = seconds_of(record->stalls[0].length_ns);
    of[SYMPTOM_STALLED_S] = 0;
    for (size_t i = 0; i < record->stall_count; i++)
        of[SYMPTOM_STALLED_S] += seconds_of(record->stalls[i].length_ns);
}

static unsigned find_flags(const struct record *record, const struct engine *engine)
{
    unsigned flags = SYMPTOM_KNOWN;
    if (record->stream)
        flags |= SYMPTOM_STREAM;
    if (record->outcome == OUTCOME_CANCELLED || symptoms_ended_at_length(record))
        flags |= SYMPTOM_UNFINISHED;
    if (record->queued_behind > 0)
        flags |= SYMPTOM_SLOT_WAIT;
    if (record->demand.context_tokens != UNKNOWN)
        flags |= SYMPTOM_OWN_CONTEXT;
    if (engine->idle_unload_s)
        flags |= SYMPTOM_LOADS_MODELS;
    if (text_is(record->error_type, "engine_disconnected"))
        flags |= SYMPTOM_DISCONNECTED;
    if (record->timeline.stages[STAGE_QUEUE].source == TIMING_DERIVED)
        flags |= SYMPTOM_QUEUE_DERIVED;
    return flags;
}

void symptoms_of_record(struct symptoms *symptoms, const struct record *record)
{
    const struct engine *engine = engine_of_record(record);
    symptoms->flags = find_flags(record, engine);
    symptoms->harm = find_harm(record);
    symptoms->span_id = record->engine_span_id;
    symptoms->run_id = record->engine.run_id;
    symptoms->engine =
        engine == &engine_unknown || !record->engine.kind ? NO_TEXT : text_of(engine->name);
    symptoms->version = NO_TEXT;
    symptoms->error_type = record->error_type;

    double *of = symptoms->of;
    for (enum symptom_figure figure = 0; figure < SYMPTOM_FIGURE_COUNT; figure++)
        of[figure] = NAN;
    of[SYMPTOM_CONTEXT_TOKENS] = count_or_nan(
        record->context_tokens != UNKNOWN ? record->context_tokens : record->demand.context_tokens);
    of[SYMPTOM_MAX_TOKENS] = count_or_nan(record->max_tokens);
    if (record->choice_count <= 1)
        of[SYMPTOM_PRODUCED] = count_or_nan(record->tokens.output >= 0 ? record->tokens.output
                                                                       : record->output_chunks);
    of[SYMPTOM_NEEDED_TOKENS] = round(estimate_needed_tokens(record, symptoms->harm));
    read_times(symptoms, record);
    const struct eviction *eviction = record->cache_miss.eviction;
    if (eviction) {
        of[SYMPTOM_KEEPING_KV_TOKENS] = count_or_nan(eviction->needed_kv_tokens);
        of[SYMPTOM_KEEPING_SLOTS] = count_or_nan(eviction->needed_slots);
    }
    if (!record->conditions)
        return;
    read_conditions(symptoms, record);
    /* The readings around a short request are mostly about other times. */
    if (record->end_ns - record->arrival_ns >= record->conditions->watched_ns / 2)
        of[SYMPTOM_STARVED_SHARE] = starved_share(record->conditions);
}

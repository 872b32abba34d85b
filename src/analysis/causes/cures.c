/* Chooses a trouble's cure: the engine's own setting where it has one, or else general advice. */
#include "analysis/causes/diagnosis.h"
#include "cache/miss_words.h"
#include "engines/engine.h"
#include "observe/clients.h"

static const double max_wanted = 0x1p24;

/* A round figure, which also leaves some room. */
static int64_t next_power_of_two(double figure)
{
    return figure >= 1 ? (int64_t)exp2(ceil(log2(fmin(figure, max_wanted)))) : UNKNOWN;
}

static int64_t count_of(double figure)
{
    return figure >= 1 ? (int64_t)fmin(figure, max_wanted) : UNKNOWN;
}

/* The bits of a cache miss's variant, above those of its reason, its detail and its subject. */
enum {
    MISS_LACKED_SLOTS = 1 << 24,
    MISS_LACKED_KV = 1 << 25,
    MISS_HAS_CLIENT_CURE = 1 << 26,
};

static const struct client_cure *client_cure_of(const struct summary_row *row)
{
    struct cache_miss miss = miss_row_as_miss(&row->miss);
    return client_find_cure(row->labels[LABEL_CLIENT], &miss);
}

int trouble_variant_of_miss(const struct summary_row *row)
{
    const double *of = row->symptoms.of;
    int variant = (int)(row->miss.reason | row->miss.detail << 8 | row->miss.subject << 16);
    if (of[SYMPTOM_KEEPING_SLOTS] > 0)
        variant |= MISS_LACKED_SLOTS;
    else if (of[SYMPTOM_KEEPING_KV_TOKENS] > 0)
        variant |= MISS_LACKED_KV;
    return client_cure_of(row) ? variant | MISS_HAS_CLIENT_CURE : variant;
}

int64_t trouble_wanted(const struct trouble *trouble, const struct summary_row *row)
{
    const double *of = row->symptoms.of;
    switch (trouble->cause) {
    case CAUSE_CONTEXT_TRUNCATED:
    case CAUSE_CONTEXT_OVERFLOW:
    case CAUSE_CONTEXT_FULL:
        return next_power_of_two(fmax(of[SYMPTOM_NEEDED_TOKENS], 1.5 * of[SYMPTOM_CONTEXT_TOKENS]));
    case CAUSE_SLOTS_FULL:
        return count_of(fmax(row->concurrency, of[SYMPTOM_SLOTS] + 1));
    case CAUSE_KV_FULL:
        return next_power_of_two(row->concurrency * (row->input_tokens + of[SYMPTOM_PRODUCED]));
    case CAUSE_CACHE_MISS:
        if (trouble->variant & MISS_LACKED_SLOTS)
            return count_of(of[SYMPTOM_KEEPING_SLOTS]);
        return next_power_of_two(of[SYMPTOM_KEEPING_KV_TOKENS]);
    case CAUSE_LONG_PREFILL:
        return next_power_of_two(fmin(fmax(trouble->figure / 32, 64), 512));
    case CAUSE_RUNAWAY:
        return next_power_of_two(fmax(4 * trouble->figure, 128));
    case CAUSE_MODEL_LOAD:
        return count_of(trouble->variant == RELOAD_IDLE ? 2 * trouble->figure + 1
                                                        : trouble->figure);
    default:
        return UNKNOWN;
    }
}

/* NULL if its cure raises none. */
static int64_t *planned_limit(struct cure_plan *plan, const struct trouble *trouble)
{
    switch (trouble->cause) {
    case CAUSE_CONTEXT_TRUNCATED:
    case CAUSE_CONTEXT_OVERFLOW:
    case CAUSE_CONTEXT_FULL:
        return &plan->context_tokens;
    case CAUSE_SLOTS_FULL:
        return trouble->variant == VARIANT_OWN_SLOTS ? NULL : &plan->slots;
    case CAUSE_KV_FULL:
        return &plan->kv_tokens;
    case CAUSE_CACHE_MISS:
        if (trouble->variant & MISS_LACKED_SLOTS)
            return &plan->slots;
        return trouble->variant & MISS_LACKED_KV ? &plan->kv_tokens : NULL;
    default:
        return NULL;
    }
}

void trouble_add_to_plan(struct cure_plan *plan, const struct trouble *trouble, int64_t wanted)
{
    int64_t *limit = planned_limit(plan, trouble);
    /* A request that failed for lack of KV cache may have no counts. */
    if (trouble->cause == CAUSE_KV_FULL && wanted == UNKNOWN)
        wanted = 0;
    plan->has_queue |= trouble->cause == CAUSE_SLOTS_FULL;
    if (limit && wanted > *limit)
        *limit = wanted;
}

static void advise_on_exit(struct cure *cure, const struct summary_row *row,
                           const struct engine_run *run)
{
    if (row->symptoms.flags & SYMPTOM_OOM_KILL || (run && run->oom_kills > 0))
        cure_begin(cure, CURE_IN_HOST,
                   "Give the engine more memory, or a smaller model or context.", NULL);
    else
        cure_begin(cure, CURE_IN_ENGINE, "Read the engine's log for why it ended.", NULL);
}

/* Returns whether the client has a setting against the miss. */
static bool cure_in_client(struct cure *cure, const struct summary_row *row)
{
    const struct client_cure *known = client_cure_of(row);
    if (row->miss.subject == SUBJECT_SETTING) {
        cure_begin(cure, CURE_IN_CLIENT, "Let the engine use its prefix cache.", NULL);
        cure_set_text(cure, "cache_prompt", "true", TEXT("\"false\""));
    } else if (known && !(row->symptoms.flags & SYMPTOM_CACHING_OFF)) {
        cure_begin(cure, CURE_IN_CLIENT, known->text, known->cost);
        cure_set_text(cure, known->setting, known->value, NO_TEXT);
        cure->is_of_program = true;
    }
    return cure->place;
}

static void advise_on_miss(struct cure *cure, const struct miss_row *row)
{
    struct cache_miss miss = miss_row_as_miss(row);
    const char *advice = cache_miss_advice(&miss);
    bool is_in_engine = miss.reason == MISS_NOT_REUSED && miss.subject != SUBJECT_SYSTEM_MESSAGE;
    if (advice)
        cure_begin(cure, is_in_engine ? CURE_IN_ENGINE : CURE_IN_CLIENT, advice,
                   miss.detail == DETAIL_EVICTED ? "It takes more memory." : NULL);
}

static void advise_on_unexplained(struct cure *cure, const struct summary_row *row,
                                  const struct engine_run *run)
{
    if (row->symptoms.flags & SYMPTOM_WATCHED || (run && run->settings.data))
        cure_begin(cure, CURE_IN_HOST,
                   "Look at what tracecar cannot see: the GPU's clocks and its other users, "
                   "swapping, and requests that reach the engine directly.",
                   NULL);
    else
        cure_begin(cure, CURE_IN_TRACECAR,
                   "Start the engine with `tracecar -- COMMAND`, so that a lack of CPU or a "
                   "stopped process shows.",
                   NULL);
}

static void advise(struct cure *cure, const struct trouble *trouble, const struct summary_row *row,
                   const struct cure_need *need)
{
    switch (trouble->cause) {
    case CAUSE_ENGINE_DOWN:
        cure_begin(cure, CURE_IN_ENGINE, "Start the engine, or correct --upstream.", NULL);
        break;
    case CAUSE_ENGINE_HUNG:
        cure_begin(cure, CURE_IN_ENGINE, "Restart the engine.", "Requests in flight fail.");
        break;
    case CAUSE_CONTEXT_TRUNCATED:
    case CAUSE_CONTEXT_OVERFLOW:
    case CAUSE_CONTEXT_FULL:
        cure_raise_context(cure, NULL, UNKNOWN, UNKNOWN);
        break;
    case CAUSE_SLOTS_FULL:
        cure_raise_slots(cure, NULL, UNKNOWN, UNKNOWN);
        break;
    case CAUSE_KV_FULL:
        cure_enlarge_kv(cure, NULL, UNKNOWN, UNKNOWN);
        break;
    case CAUSE_LONG_PREFILL:
        cure_begin(cure, CURE_IN_CLIENT, "Send long prompts to an engine of their own.", NULL);
        break;
    case CAUSE_RUNAWAY:
        cure_limit_answers(cure, CURE_IN_CLIENT);
        cure_set_number(cure, "max_tokens", need->wanted, UNKNOWN);
        break;
    case CAUSE_CPU_OFFLOAD:
        cure_begin(cure, CURE_IN_ENGINE, "Use a smaller context or model, so that it fits the GPU.",
                   NULL);
        break;
    case CAUSE_CPU_STARVED:
        cure_begin(cure, CURE_IN_HOST,
                   trouble->variant == VARIANT_CPU_QUOTA
                       ? "Raise the CPU limit of its container or service, or run no more threads "
                         "than that limit."
                       : "Give the engine CPUs of its own, and no more threads than that.",
                   NULL);
        break;
    case CAUSE_CACHE_MISS:
        if (need->limits.prefix_caching == TRISTATE_FALSE)
            cure_turn_on_caching(cure, NULL);
        else
            advise_on_miss(cure, &row->miss);
        break;
    default:
        break;
    }
}

/* The record has the context size that applied, which may not be the engine's default. */
static struct engine_limits limits_of(const struct summary_row *row, const struct engine_run *run)
{
    const double *of = row->symptoms.of;
    struct engine_limits limits = run ? run->limits : engine_limits_unknown;
    if (of[SYMPTOM_CONTEXT_TOKENS] > 0)
        limits.context_tokens = count_of(of[SYMPTOM_CONTEXT_TOKENS]);
    if (of[SYMPTOM_SLOTS] > 0)
        limits.slots = count_of(of[SYMPTOM_SLOTS]);
    if (of[SYMPTOM_KV_TOKENS] > 0)
        limits.kv_tokens = count_of(of[SYMPTOM_KV_TOKENS]);
    if (row->symptoms.flags & SYMPTOM_CACHING_OFF)
        limits.prefix_caching = TRISTATE_FALSE;
    return limits;
}

void trouble_find_cure(struct cure *cure, const struct trouble *trouble,
                       const struct summary_row *row, int64_t wanted, const struct cure_plan *plan,
                       const struct engine_run *run)
{
    const struct engine *engine = engine_named(row->symptoms.engine);
    struct cure_need need = {.cause = trouble->cause,
                             .reload_reason = (enum reload_reason)trouble->variant,
                             .miss_detail = row->miss.detail,
                             .lacked_slots = trouble->variant & MISS_LACKED_SLOTS,
                             .miss_subject = row->miss.subject,
                             .is_set_by_client = trouble->is_set_by_client,
                             .wanted = wanted,
                             .plan = *plan,
                             .limits = limits_of(row, run),
                             .settings = run ? run->settings : NO_TEXT};
    const int64_t *planned = planned_limit(&need.plan, trouble);
    if (planned)
        need.wanted = *planned;
    *cure = (struct cure){0};
    if (trouble->cause == CAUSE_CACHE_MISS && cure_in_client(cure, row))
        return;
    if (trouble->cause == CAUSE_ENGINE_EXITED) {
        advise_on_exit(cure, row, run);
    } else if (trouble->cause == CAUSE_UNEXPLAINED && trouble->variant != VARIANT_MISSED_SLO) {
        advise_on_unexplained(cure, row, run);
    } else if (trouble->cause == CAUSE_SLOTS_FULL && trouble->variant && wanted != UNKNOWN) {
        cure_begin(cure, CURE_IN_TRACECAR, "Let more requests run at once, here and in the engine.",
                   "The engine must have as many slots, or the queue only moves into it.");
        cure_set_number(cure, "--engine-slots", wanted, UNKNOWN);
    } else if (engine->find_cure) {
        engine->find_cure(&need, cure);
    }
    if (!cure->place)
        advise(cure, trouble, row, &need);
}

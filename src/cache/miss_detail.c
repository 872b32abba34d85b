#include "cache/miss_detail.h"

#include <math.h>

#include "cache/verdict.h"

enum {
    /* vLLM sizes a hybrid model's blocks to fit its state: 528 tokens, say, or 8,320. */
    HYBRID_STEP_TOKENS = 16,
    MAX_HYBRID_BLOCK_TOKENS = 16 * 1024,
};

static const double default_slot_similarity = 0.1, highest_slot_similarity = 0.95;

/* All that bears on one request's miss. */
struct miss_case {
    struct record *record;
    const struct miss_clues *clues;
    const struct cache_uses *uses;
    struct cache_engine watched;
    const struct engine_cache *cache;
    struct engine_limits limits;
    struct cache_traffic traffic;
    int64_t cached;
};

static unsigned bit(enum miss_detail detail)
{
    return 1u << detail;
}

static int64_t block_tokens(const struct miss_case *miss_case)
{
    return miss_case->cache->unit == CACHE_BY_SLOT ? 1 : miss_case->limits.block_tokens;
}

/* Engines reuse only whole blocks. Where their size is not stated, it divides every cached count.
 * But a change that recurs at one place gives the same count every time too, which is no block. */
static bool is_rounding(const struct miss_case *miss_case)
{
    enum miss_reason reason = miss_case->record->cache_miss.reason;
    int64_t reusable = miss_case->clues->reusable_tokens, lost = reusable - miss_case->cached;
    int64_t block = block_tokens(miss_case), divisor = miss_case->uses->cached_divisor;
    if (block != UNKNOWN)
        return (reusable - TEMPLATE_TOKENS) / block * block <= miss_case->cached;
    if (lost <= cache_rounding_tokens(miss_case->cached))
        return true;
    bool is_unchanged =
        reason == MISS_NOT_REUSED || reason == MISS_SETTING_CHANGED || reason == MISS_REPLY_CHANGED;
    return is_unchanged && divisor % HYBRID_STEP_TOKENS == 0 &&
           divisor <= MAX_HYBRID_BLOCK_TOKENS && lost <= TEMPLATE_TOKENS + divisor;
}

/* The events that are known to have happened, and that leave nothing to reuse. */
static enum miss_detail find_event(const struct miss_case *miss_case)
{
    const struct record *record = miss_case->record;
    if (miss_case->limits.prefix_caching == TRISTATE_FALSE && miss_case->cached <= 0)
        return DETAIL_CACHING_OFF;
    if (miss_case->clues->refuses_caching && miss_case->cached == 0)
        return DETAIL_CACHING_OFF;
    if (miss_case->clues->previous_used_ns <= miss_case->uses->earlier_run_end_ns)
        return DETAIL_ENGINE_RESTARTED;
    bool was_loaded = record->conditions && record->conditions->model_was_loaded == TRISTATE_FALSE;
    if (was_loaded || miss_case->traffic.has_loaded_model)
        return DETAIL_MODEL_RELOADED;
    bool has_shifted = miss_case->cached != UNKNOWN || miss_case->clues->lost_its_start;
    return record->prompt_truncated == TRISTATE_TRUE && has_shifted ? DETAIL_TRUNCATED
                                                                    : DETAIL_UNKNOWN;
}

static int64_t needed_kv_tokens(const struct miss_case *miss_case)
{
    int64_t block = block_tokens(miss_case) > 0 ? block_tokens(miss_case) : 1;
    /* One block is begun by the prompt's end, and vLLM keeps one back. */
    return miss_case->clues->reusable_tokens + miss_case->traffic.tokens + 2 * block;
}

/* Slots have a common limit only if each may take all of it. */
static bool ran_out_of_kv(const struct miss_case *miss_case)
{
    const struct engine_limits *limits = &miss_case->limits;
    bool is_pooled = miss_case->cache->unit == CACHE_BY_BLOCK ||
                     (limits->slots > 1 && limits->kv_tokens == limits->context_tokens);
    return is_pooled && limits->kv_tokens > 0 && miss_case->traffic.requests &&
           needed_kv_tokens(miss_case) > limits->kv_tokens;
}

static bool ran_out_of_slots(const struct miss_case *miss_case)
{
    return miss_case->cache->unit == CACHE_BY_SLOT && miss_case->limits.slots > 0 &&
           miss_case->traffic.conversations >= miss_case->limits.slots;
}

/* These engines give a request the slot that has most of its start, even if others are free. */
static bool lost_slot_to_its_like(const struct miss_case *miss_case)
{
    const struct cache_traffic *traffic = &miss_case->traffic;
    int64_t preamble = miss_case->record->cache_miss.lineage.preamble_tokens,
            cached = miss_case->cached;
    if (miss_case->cache->unit != CACHE_BY_SLOT)
        return false;
    if (cached == UNKNOWN)
        return traffic->shares_opening && preamble > OPENING_TOKENS;
    bool kept_preamble =
        traffic->shares_opening && 2 * cached >= preamble && cached <= 2 * preamble;
    return cached > OPENING_TOKENS && (traffic->has_same_reuse || kept_preamble);
}

/* A slot that was taken keeps no more than the request that took it had. */
static bool was_evicted(const struct miss_case *miss_case)
{
    if (miss_case->cache->unit == CACHE_BY_BLOCK)
        return ran_out_of_kv(miss_case);
    if (miss_case->clues->ended_in_reply || miss_case->cached > miss_case->traffic.largest_tokens)
        return false;
    return ran_out_of_slots(miss_case) || lost_slot_to_its_like(miss_case) ||
           ran_out_of_kv(miss_case);
}

/* Whether the engine may have been restarted, put to sleep or used by others, unseen. That is too
 * unlikely to happen before each of two turns in a row. */
static bool had_time_to_change(const struct miss_case *miss_case)
{
    int64_t quickest_ns = miss_case->watched.engine->routes.quickest_restart_ns;
    int64_t pause_ns = miss_case->record->dispatch_ns - miss_case->clues->previous_used_ns;
    return pause_ns >= (quickest_ns ? quickest_ns : SECOND_NS) && !miss_case->traffic.is_recurrence;
}

/* `names` is NULL for a setting that this engine lacks. */
static bool may_have_setting(const struct miss_case *miss_case, const char *names)
{
    const struct cache_engine *watched = &miss_case->watched;
    return names && (!watched->is_private || cure_setting(watched->settings, names).data);
}

/* A slot is passed over if it is busy, or holds too small a share of the prompt. */
static bool may_have_got_other_slot(const struct miss_case *miss_case)
{
    const struct record *record = miss_case->record;
    if (record->concurrency > 1)
        return true;
    if (miss_case->limits.slots == 1 || miss_case->clues->rewrite)
        return false;
    bool may_be_raised = may_have_setting(miss_case, miss_case->cache->similarity_settings);
    double needed_share = may_be_raised ? highest_slot_similarity : default_slot_similarity;
    return (double)miss_case->clues->reusable_tokens < needed_share * (double)record->tokens.input;
}

static bool may_be_evicted(const struct miss_case *miss_case)
{
    const struct cache_traffic *traffic = &miss_case->traffic;
    enum cache_unit unit = miss_case->cache->unit;
    if (unit == CACHE_BY_SLOT && miss_case->clues->ended_in_reply)
        return false;
    if (!unit || !traffic->is_whole || !miss_case->clues->previous_has_ended)
        return true;
    /* Reuse that ended just where a template would end it is no work of unseen requests. One of
     * those takes next to no time, and leaves the start that it shares with this prompt. */
    bool may_be_shared =
        miss_case->cached ? !traffic->is_recurrence : had_time_to_change(miss_case);
    if (!miss_case->watched.is_private && !miss_case->clues->rewrite && may_be_shared)
        return true;
    if (unit == CACHE_BY_BLOCK) /* an emptied cache, or another rank's, has nothing at all */
        return !miss_case->cached || (traffic->requests && miss_case->limits.kv_tokens == UNKNOWN);
    if (may_have_got_other_slot(miss_case))
        return true;
    return traffic->requests && miss_case->cached <= traffic->largest_tokens;
}

/* The events that would have left nothing to reuse, and that cannot be ruled out. */
static unsigned find_unseen_events(const struct miss_case *miss_case)
{
    const struct record *record = miss_case->record;
    const struct cache_engine *watched = &miss_case->watched;
    unsigned possible = 0;
    if (!miss_case->limits.prefix_caching && !miss_case->uses->cached_divisor)
        possible |= bit(DETAIL_CACHING_OFF);
    if (!watched->is_private && !watched->shows_restarts && had_time_to_change(miss_case))
        possible |= bit(DETAIL_ENGINE_RESTARTED);
    bool may_have_loaded = watched->engine->routes.models.path &&
                           !(record->conditions && record->conditions->model_was_loaded);
    if (may_have_loaded || (may_have_setting(miss_case, miss_case->cache->sleep_settings) &&
                            had_time_to_change(miss_case)))
        possible |= bit(DETAIL_MODEL_RELOADED);
    return possible;
}

/* A bit for each detail that fits the evidence. */
static unsigned find_possible(const struct miss_case *miss_case)
{
    const struct miss_clues *clues = miss_case->clues;
    int64_t cached = miss_case->cached;
    bool is_by_slot = miss_case->cache->unit == CACHE_BY_SLOT;
    if (was_evicted(miss_case)) {
        bool is_plain = !clues->rewrite || !is_by_slot || cached <= OPENING_TOKENS ||
                        lost_slot_to_its_like(miss_case);
        return bit(DETAIL_EVICTED) | (is_plain ? 0 : bit(DETAIL_REWRITTEN));
    }
    unsigned possible = may_be_evicted(miss_case) ? bit(DETAIL_EVICTED) : 0;
    if (!cached)
        possible |= find_unseen_events(miss_case);
    if (miss_case->watched.engine->find_cut && !miss_case->record->prompt_truncated &&
        clues->lost_its_start)
        possible |= bit(DETAIL_TRUNCATED);
    /* A slot reuses single tokens, and a rewrite leaves at least the template's first. */
    if (cached || !is_by_slot)
        possible |= bit(DETAIL_REWRITTEN);
    if (!clues->rewrite && !(is_by_slot && cached && cached <= OPENING_TOKENS))
        possible |= bit(DETAIL_NO_CHECKPOINT);
    return possible;
}

/* About how many tokens its prefill had time for, beyond its new messages. It is an underestimate,
 * since a first prompt's time may include a load. 0 if nothing shows that. */
static int64_t tokens_by_time(const struct miss_case *miss_case)
{
    const struct record *record = miss_case->record;
    double ns_per_token = cache_uses_cold_ns_per_token(miss_case->uses, record);
    if (ns_per_token == 0)
        return 0;
    double appended = (double)(record->tokens.input - miss_case->clues->reusable_tokens);
    double tokens = (double)cache_use_prefill_ns(record) / ns_per_token - 1.5 * appended;
    return (int64_t)fmax(fmin(tokens, (double)miss_case->clues->reusable_tokens), 0);
}

static bool overwrites_slots(const struct miss_case *miss_case)
{
    const struct engine_cache *cache = miss_case->cache;
    return cache->overwrites_slots && cache->overwrites_slots(miss_case->watched.version);
}

/* With no cached count, only an engine that keeps nothing of a taken slot can be known to have
 * missed. Unless it has just one slot, the prefill's time must show that this one was taken. */
static bool lost_its_slot(const struct miss_case *miss_case)
{
    const struct record *record = miss_case->record;
    if (!miss_case->traffic.requests || !overwrites_slots(miss_case))
        return false;
    int64_t kept =
        (int64_t)(miss_case->traffic.preamble_share * record->cache_miss.lineage.preamble_tokens);
    int64_t least_lost = miss_case->clues->reusable_tokens - kept, input = record->tokens.input;
    bool is_large = cache_loss_is_large(least_lost, input);
    if (is_large && miss_case->limits.slots == 1)
        return true;
    /* How much of a like preamble was lost, only the time can show. */
    int64_t timed = tokens_by_time(miss_case);
    return is_large ? timed >= least_lost / 4 : timed > input / 6;
}

static void describe_eviction(const struct miss_case *miss_case)
{
    const struct cache_traffic *traffic = &miss_case->traffic;
    struct record *record = miss_case->record;
    struct eviction *eviction = record_alloc(record, sizeof(*eviction));
    if (!eviction)
        return;
    *eviction = (struct eviction){traffic->requests, UNKNOWN, UNKNOWN, .evictor_count = 0};
    if (lost_slot_to_its_like(miss_case) || overwrites_slots(miss_case))
        record->cache_miss.subject = SUBJECT_SHARED_START;
    if (ran_out_of_slots(miss_case))
        eviction->needed_slots = traffic->conversations + 1;
    else if (!record->cache_miss.subject && ran_out_of_kv(miss_case))
        eviction->needed_kv_tokens = needed_kv_tokens(miss_case);
    for (size_t i = 0; i < MAX_EVICTORS && traffic->largest[i]; i++) {
        const struct cache_use *use = traffic->largest[i];
        struct text id = record_keep(record, (struct text){use->id, use->id_len});
        eviction->evictors[eviction->evictor_count++] = (struct evictor){id, use->span};
    }
    record->cache_miss.eviction = eviction;
}

static void set_detail(const struct miss_case *miss_case, enum miss_detail detail)
{
    const struct miss_clues *clues = miss_case->clues;
    struct cache_miss *miss = &miss_case->record->cache_miss;
    miss->reason = MISS_NOT_REUSED;
    miss->detail = detail;
    miss->subject = SUBJECT_UNKNOWN;
    miss->at = NO_TEXT;
    if (detail == DETAIL_EVICTED)
        describe_eviction(miss_case);
    if (detail == DETAIL_CACHING_OFF && clues->refuses_caching)
        miss->subject = SUBJECT_SETTING;
    if (detail == DETAIL_REWRITTEN && clues->rewrite) {
        miss->subject = clues->rewrite;
        miss->at = record_keep(miss_case->record, text_of(clues->rewrite_at));
    }
}

static void settle_without_count(const struct miss_case *miss_case)
{
    if (!cache_loss_is_large(miss_case->clues->reusable_tokens, miss_case->record->tokens.input))
        return;
    enum miss_detail event = find_event(miss_case);
    if (event)
        set_detail(miss_case, event);
    else if (lost_its_slot(miss_case))
        set_detail(miss_case, DETAIL_EVICTED);
}

/* A setting is only presumed to be the cause, so what is known to have happened outranks it. */
static void settle_with_count(const struct miss_case *miss_case)
{
    struct cache_miss *miss = &miss_case->record->cache_miss;
    enum miss_detail event = find_event(miss_case);
    if (event) {
        set_detail(miss_case, event);
        return;
    }
    unsigned possible = find_possible(miss_case);
    bool has_rival = miss_case->traffic.requests && possible & bit(DETAIL_EVICTED);
    if (miss_case->clues->setting_effect == SETTING_SELDOM_MATTERS && has_rival)
        set_detail(miss_case, DETAIL_UNKNOWN);
    if (miss->reason == MISS_SETTING_CHANGED && !was_evicted(miss_case))
        return;
    if (possible && !(possible & (possible - 1)))
        set_detail(miss_case, (enum miss_detail)__builtin_ctz(possible));
    else if (miss->reason == MISS_NOT_REUSED)
        miss->possible = possible;
}

static void withdraw_miss(struct cache_miss *miss)
{
    *miss = (struct cache_miss){.reason = MISS_NONE,
                                .previous_request_id = miss->previous_request_id,
                                .previous = miss->previous,
                                .offset = UNKNOWN,
                                .bytes = UNKNOWN,
                                .lineage = miss->lineage};
}

static void settle(const struct cache_uses *uses, struct cache_engine watched,
                   struct record *record)
{
    struct cache_miss *miss = &record->cache_miss;
    struct miss_case miss_case = {
        .record = record,
        .clues = miss->clues,
        .uses = uses,
        .watched = watched,
        .cache = &watched.engine->cache,
        .limits = record->conditions ? record->conditions->limits : engine_limits_unknown,
        .cached = record->tokens.cached,
    };
    bool has_count = miss_case.cached != UNKNOWN;
    if (has_count && is_rounding(&miss_case)) {
        withdraw_miss(miss);
        return;
    }
    bool is_open =
        miss->reason == MISS_NOT_REUSED || (miss->reason == MISS_SETTING_CHANGED && !miss->detail);
    if (has_count ? !is_open : !miss_case.cache->unit)
        return;
    int64_t block = block_tokens(&miss_case);
    if (has_count || miss_case.cache->unit == CACHE_BY_SLOT)
        miss_case.traffic =
            cache_uses_since(uses, record, miss->clues->previous_used_ns, block > 0 ? block : 1,
                             watched.engine->routes.models.path != NULL);
    if (has_count)
        settle_with_count(&miss_case);
    else
        settle_without_count(&miss_case);
}

void miss_detail_settle(struct cache_uses *uses, struct cache_engine engine, struct record *record)
{
    bool was_taken = record->engine_status / 100 == 2 ||
                     (record->dispatch_ns && record->outcome == OUTCOME_CANCELLED);
    if (record->type == REQUEST_OTHER || !was_taken)
        return;
    cache_uses_note_run(uses, record);
    if (record->cache_miss.clues)
        settle(uses, engine, record);
    cache_uses_add(uses, record);
}

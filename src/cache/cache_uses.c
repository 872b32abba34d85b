#include "cache/cache_uses.h"

#include <math.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    USUAL_BYTES_PER_TOKEN = 4,
    MIN_TIMED_TOKENS = 256,
    SAME_REUSE_TOKENS = 32, /* two counts that differ by less ended at the same place */
    SET_SLOTS = 2 * REMEMBERED_CACHE_USES,
};

/* The newest has an age of 0. NULL beyond the oldest. */
static const struct cache_use *use_at(const struct cache_uses *uses, size_t age)
{
    if (age >= uses->added || age >= REMEMBERED_CACHE_USES)
        return NULL;
    return &uses->items[(uses->added - 1 - age) % REMEMBERED_CACHE_USES];
}

static uint32_t model_of(const struct record *record)
{
    struct text name = record->model;
    if (text_ends_with(name, TEXT(":latest")))
        name.len -= strlen(":latest");
    return name.len ? (uint32_t)XXH3_64bits(name.data, name.len) : 0;
}

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

void cache_uses_note_run(struct cache_uses *uses, const struct record *record)
{
    if (memcmp(&uses->run_id, &record->engine.run_id, sizeof(uses->run_id)) != 0) {
        const struct cache_use *last = use_at(uses, 0);
        /* Where the kind of engine changes, the upstream is more likely a router to several. */
        if (last && uses->kind == record->engine.kind)
            uses->earlier_run_end_ns = last->end_ns;
        uses->run_id = record->engine.run_id;
        uses->cached_divisor = 0;
    }
    uses->kind = record->engine.kind;
    if (record->tokens.cached > 0)
        uses->cached_divisor = greatest_common_divisor(uses->cached_divisor, record->tokens.cached);
}

static int32_t clamp_count(int64_t count)
{
    if (count < 0)
        return 0;
    return count < INT32_MAX ? (int32_t)count : INT32_MAX;
}

int64_t cache_use_prefill_ns(const struct record *record)
{
    if (record->reported.prefill_ns != UNKNOWN)
        return record->reported.prefill_ns;
    if (record->concurrency != 1 || !record->first_output_ns)
        return UNKNOWN;
    return record->first_output_ns - record->dispatch_ns;
}

double cache_uses_cold_ns_per_token(const struct cache_uses *uses, const struct record *record)
{
    uint32_t model = model_of(record);
    float least = 0;
    const struct cache_use *use;
    for (size_t age = 0; (use = use_at(uses, age)); age++) {
        if (use->model == model && use->cold_ns_per_token > 0 &&
            (least == 0 || use->cold_ns_per_token < least))
            least = use->cold_ns_per_token;
    }
    return least;
}

/* A prompt that was sent before tracecar started may be in the cache, but then it is no first turn.
 */
static float find_cold_ns_per_token(const struct record *record)
{
    int64_t input = record->tokens.input;
    if (!record->cache_miss.lineage.is_all_new || input < MIN_TIMED_TOKENS ||
        record->tokens.cached != UNKNOWN)
        return 0;
    int64_t prefill_ns = cache_use_prefill_ns(record);
    return prefill_ns > 0 ? (float)prefill_ns / (float)input : 0;
}

void cache_uses_add(struct cache_uses *uses, const struct record *record)
{
    const struct token_counts *tokens = &record->tokens;
    const struct cache_miss *miss = &record->cache_miss;
    /* Until some prompt has been fingerprinted there can be no miss, so the ring stays untouched.
     */
    if (record->generated_nothing || (!uses->added && !miss->lineage.conversation))
        return;
    int64_t input = tokens->input != UNKNOWN ? tokens->input
                                             : record->demand.body_bytes / USUAL_BYTES_PER_TOKEN;
    struct cache_use *use = &uses->items[uses->added++ % REMEMBERED_CACHE_USES];
    *use = (struct cache_use){
        .dispatch_ns = record->dispatch_ns,
        .end_ns = record->end_ns,
        .lineage = miss->lineage,
        .model = model_of(record),
        .tokens = clamp_count(input + clamp_count(tokens->output)),
        .cached_tokens = clamp_count(tokens->cached),
        .asked_context_tokens = clamp_count(record->demand.context_tokens),
        .cold_ns_per_token = find_cold_ns_per_token(record),
        .loaded_model =
            record->conditions && record->conditions->model_was_loaded == TRISTATE_FALSE,
        .missed_by_itself = miss->possible || miss->detail == DETAIL_NO_CHECKPOINT ||
                            miss->detail == DETAIL_REWRITTEN,
    };
    if (record->request_id.len && record->request_id.len <= sizeof(use->id)) {
        use->id_len = (uint8_t)record->request_id.len;
        memcpy(use->id, record->request_id.data, use->id_len);
    }
    if (record_is_sampled(record))
        use->span = (struct span_link){record->trace_id, record->engine_span_id};
}

/* It has room for one value from each remembered use, and one more. */
struct value_set {
    uint32_t slots[SET_SLOTS];
};

/* False if it was there already. 0 stands for a value that is not known, and is never there. */
static bool set_add(struct value_set *set, uint32_t value)
{
    size_t at = value * 2654435761u % SET_SLOTS;
    if (!value)
        return true;
    while (set->slots[at] && set->slots[at] != value)
        at = (at + 1) % SET_SLOTS;
    bool is_new = !set->slots[at];
    set->slots[at] = value;
    return is_new;
}

static void rank_by_size(const struct cache_use *largest[MAX_EVICTORS], const struct cache_use *use)
{
    for (size_t i = 0; use && i < MAX_EVICTORS; i++) {
        const struct cache_use *held = largest[i];
        if (!held || use->tokens > held->tokens) {
            largest[i] = use;
            use = held;
        }
    }
}

/* `use` is the latest of its conversation, and so the longest. A prompt that was too short to be
 * fingerprinted, and a further branch of a conversation, are not `is_known`: they show by their
 * cached count how much they share with another. */
static void add_conversation(struct cache_traffic *traffic, const struct cache_use *use,
                             bool is_known, bool has_new_preamble, int64_t block_tokens)
{
    int64_t shared =
        is_known ? (has_new_preamble ? 0 : use->lineage.preamble_tokens) : use->cached_tokens;
    int64_t tokens = use->tokens > shared ? use->tokens - shared : 0;
    traffic->tokens += (tokens + block_tokens - 1) / block_tokens * block_tokens;
    if (is_known || !traffic->conversations || 2 * (int64_t)use->cached_tokens < use->tokens)
        traffic->conversations++;
    if (use->tokens > traffic->largest_tokens)
        traffic->largest_tokens = use->tokens;
    if (use->id_len)
        rank_by_size(traffic->largest, use);
}

/* A model is loaded again for a request that asks for another context size. A larger one may have
 * been cut down to the model's own, so only a smaller one is sure to differ. */
static bool had_to_load(const struct cache_use *use, const struct record *record)
{
    return use->loaded_model ||
           (use->asked_context_tokens && use->asked_context_tokens < record->context_tokens);
}

/* Without cached counts there is no telling how much another branch left of the prompt. */
static bool is_own(const struct cache_use *use, const struct record *record)
{
    const struct prompt_lineage *own = &record->cache_miss.lineage;
    return use->lineage.conversation == own->conversation &&
           (use->lineage.branch == own->previous_branch || record->tokens.cached == UNKNOWN);
}

struct cache_traffic cache_uses_since(const struct cache_uses *uses, const struct record *record,
                                      int64_t since_ns, int64_t block_tokens, bool is_by_model)
{
    const struct prompt_lineage *own = &record->cache_miss.lineage;
    struct cache_traffic traffic = {0};
    struct value_set conversations = {0}, branches = {0}, preambles = {0};
    set_add(&conversations, own->conversation);
    set_add(&preambles, own->preamble);
    uint32_t model = model_of(record);
    int64_t running = record->concurrency - 1;
    /* A request that came later may have been scheduled first. */
    int64_t until_ns = record->first_output_ns ? record->first_output_ns : record->dispatch_ns;
    const struct cache_use *use;
    for (size_t age = 0; (use = use_at(uses, age)) && use->end_ns > since_ns; age++) {
        running -= use->dispatch_ns < record->arrival_ns && use->end_ns > record->arrival_ns;
        if (use->dispatch_ns > record->dispatch_ns && use->end_ns > until_ns)
            continue;
        if (is_by_model && use->model == model)
            traffic.has_loaded_model |= had_to_load(use, record);
        if ((is_by_model && use->model != model) || is_own(use, record))
            continue;
        traffic.requests++;
        if (own->opening && use->lineage.opening == own->opening) {
            double share = fmin((double)use->lineage.preamble_bytes / own->preamble_bytes, 1);
            traffic.shares_opening = true;
            traffic.preamble_share = fmax(traffic.preamble_share, share);
        }
        traffic.has_same_reuse |=
            llabs(use->cached_tokens - record->tokens.cached) < SAME_REUSE_TOKENS;
        bool is_new = set_add(&conversations, use->lineage.conversation);
        bool is_new_branch = set_add(&branches, use->lineage.branch);
        if (is_new || (is_new_branch && record->tokens.cached != UNKNOWN))
            add_conversation(&traffic, use, is_new && use->lineage.conversation,
                             set_add(&preambles, use->lineage.preamble), block_tokens);
    }
    traffic.is_whole = running <= 0 && (use || uses->added <= REMEMBERED_CACHE_USES);
    traffic.is_recurrence = use && use->end_ns == since_ns && use->missed_by_itself;
    return traffic;
}

#include "cache/verdict.h"

#include <math.h>
#include <sys/param.h>

enum {
    /* Engines reuse whole blocks, and a template ends a prompt with a few tokens of its own. */
    USUAL_BLOCK_TOKENS = 128,
    MAX_BLOCK_TOKENS = 512,
    TEMPLATE_TOKENS = 16,
    /* vLLM sizes a hybrid model's blocks to fit its state: 528 tokens, say, or 8,320. */
    HYBRID_STEP_TOKENS = 16,
    MAX_HYBRID_BLOCK_TOKENS = 16 * 1024,
    /* A shortfall is large if it is over a quarter of what could be reused, or over this. */
    LARGE_SHORTFALL_TOKENS = 4096,
};

/* The shortfall that rounding to blocks can explain. A cached count that is a multiple of a large
 * power of two may have been rounded down to blocks of that size. */
static int64_t rounding_tokens(int64_t cached)
{
    int64_t lowest_bit = cached & -cached;
    int64_t block = MIN(lowest_bit, MAX_BLOCK_TOKENS);
    return TEMPLATE_TOKENS + (block > USUAL_BLOCK_TOKENS ? block : USUAL_BLOCK_TOKENS);
}

/* `divisor` divides every cached count so far, so it may be the size of the engine's blocks. */
static bool may_be_within_a_block(int64_t shortfall, int64_t divisor)
{
    return divisor % HYBRID_STEP_TOKENS == 0 && divisor <= MAX_HYBRID_BLOCK_TOKENS &&
           shortfall <= TEMPLATE_TOKENS + divisor;
}

static int64_t share_of(int64_t tokens, size_t bytes, size_t all_bytes)
{
    return (int64_t)((double)tokens * (double)bytes / (double)all_bytes);
}

/* About how many tokens the engine would reuse if the difference did not reach the prompt. */
static int64_t shared_tokens(const struct predecessor *predecessor, int64_t input)
{
    const struct prompt_diff *diff = &predecessor->diff;
    size_t bytes = prompt_overlap_bytes(&diff->overlap);
    int64_t by_this = share_of(input, bytes, diff->bytes);
    if (predecessor->input_tokens == UNKNOWN)
        return by_this;
    int64_t by_earlier = share_of(predecessor->input_tokens, bytes, diff->overlap.earlier_bytes);
    /* The prompt that is more nearly all shared gives the better estimate. */
    int64_t estimate = diff->overlap.earlier_bytes <= diff->bytes ? by_earlier : by_this;
    return MIN(estimate, MIN(input, predecessor->input_tokens));
}

static enum miss_reason check_against_counts(const struct predecessor *predecessor,
                                             const struct token_counts *tokens)
{
    const struct prompt_diff *diff = &predecessor->diff;
    int64_t reusable = shared_tokens(predecessor, tokens->input);
    int64_t shortfall = reusable - tokens->cached;
    if (shortfall <= rounding_tokens(tokens->cached))
        return MISS_NONE;
    if (diff->reason != MISS_NONE)
        return diff->reason;
    /* This test is only for unchanged prompts. A change that recurs at one place gives the same
     * cached count every time, which would look like a block size. */
    if (may_be_within_a_block(shortfall, predecessor->cached_divisor))
        return MISS_NONE;
    /* Without the earlier count, `reusable` is only a guess from the bytes. */
    bool is_large = predecessor->input_tokens == UNKNOWN
                        ? tokens->cached < reusable / 4
                        : shortfall > MIN(reusable / 4, LARGE_SHORTFALL_TOKENS);
    if (!is_large || !(diff->overlap.extends || diff->overlap.shortens))
        return MISS_NONE;
    return diff->settings_changed ? MISS_UNKNOWN : MISS_NOT_REUSED;
}

void cache_verdict_settle(struct record *record, const struct predecessor *predecessor)
{
    const struct prompt_diff *diff = &predecessor->diff;
    const struct token_counts *tokens = &record->tokens;
    struct cache_miss *miss = &record->cache_miss;
    bool has_counts = tokens->input != UNKNOWN && tokens->cached != UNKNOWN;
    miss->reason = diff->reason;
    if (diff->reason != MISS_UNKNOWN && has_counts)
        miss->reason = check_against_counts(predecessor, tokens);
    if (miss->reason == MISS_UNKNOWN)
        return;
    miss->previous_request_id = record_keep(record, text_of(predecessor->request_id));
    miss->previous = predecessor->span;
    if (has_counts) {
        int64_t ceiling = predecessor->input_tokens == UNKNOWN
                              ? tokens->input
                              : MIN(tokens->input, predecessor->input_tokens);
        miss->missed_tokens = miss->reason == MISS_NONE ? 0 : ceiling - tokens->cached;
    }
    if (miss->reason == MISS_NONE || miss->reason == MISS_NOT_REUSED)
        return;
    miss->at = record_keep(record, text_of(diff->at));
    miss->offset = (int64_t)diff->overlap.offset;
    miss->bytes = (int64_t)diff->overlap.later_bytes;
}

double cache_miss_seconds(double missed_tokens, double input_tokens, double cached_tokens,
                          double prefill_s)
{
    double computed = input_tokens - cached_tokens;
    return missed_tokens <= computed && computed > 0 ? prefill_s * missed_tokens / computed : NAN;
}

static double count_or_nan(int64_t count)
{
    return count == UNKNOWN ? NAN : (double)count;
}

double cache_miss_record_seconds(const struct record *record)
{
    int64_t prefill_ns = timeline_duration_ns(&record->timeline, STAGE_PREFILL);
    return cache_miss_seconds(
        count_or_nan(record->cache_miss.missed_tokens), count_or_nan(record->tokens.input),
        count_or_nan(record->tokens.cached), count_or_nan(prefill_ns) / SECOND_NS);
}

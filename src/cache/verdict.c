#include "cache/verdict.h"

#include <math.h>

#include "base/phrase.h"

enum {
    /* Engines reuse whole blocks, and a template ends a prompt with a few tokens of its own. */
    USUAL_BLOCK_TOKENS = 128,
    MAX_BLOCK_TOKENS = 512,
    TEMPLATE_TOKENS = 16,
    /* vLLM sizes a hybrid model's blocks to fit its state: 528 tokens, say, or 8,320. */
    HYBRID_STEP_TOKENS = 16,
    MAX_HYBRID_BLOCK_TOKENS = 16 * 1024,
    /* Far less than it could: by a quarter, or by this many however long the prompt. */
    LARGE_SHORTFALL_TOKENS = 4096,
};

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* A count that is a multiple of a large block may have been rounded down to it. */
static int64_t rounding_tokens(int64_t cached)
{
    int64_t block = smaller(cached & -cached, MAX_BLOCK_TOKENS);
    return TEMPLATE_TOKENS + (block > USUAL_BLOCK_TOKENS ? block : USUAL_BLOCK_TOKENS);
}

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
    size_t bytes = overlap_bytes(&diff->overlap);
    int64_t here = share_of(input, bytes, diff->bytes);
    if (predecessor->input_tokens == UNKNOWN)
        return here;
    int64_t there = share_of(predecessor->input_tokens, bytes, diff->overlap.earlier_bytes);
    /* The prompt that is more nearly all shared gives the better estimate. */
    return smaller(diff->overlap.earlier_bytes <= diff->bytes ? there : here,
                   smaller(input, predecessor->input_tokens));
}

static enum miss_reason weigh(const struct predecessor *predecessor,
                              const struct token_counts *tokens)
{
    const struct prompt_diff *diff = &predecessor->diff;
    int64_t reusable = shared_tokens(predecessor, tokens->input),
            shortfall = reusable - tokens->cached;
    if (shortfall <= rounding_tokens(tokens->cached))
        return MISS_NONE;
    if (diff->reason != MISS_NONE)
        return diff->reason;
    /* Only here, since a change that recurs at one place gives the same count every time. */
    if (may_be_within_a_block(shortfall, predecessor->cached_divisor))
        return MISS_NONE;
    /* Without the earlier count, `reusable` is only a guess from the bytes. */
    bool is_far = predecessor->input_tokens == UNKNOWN
                      ? tokens->cached < reusable / 4
                      : shortfall > smaller(reusable / 4, LARGE_SHORTFALL_TOKENS);
    if (!is_far || !(diff->overlap.extends || diff->overlap.shortens))
        return MISS_NONE;
    return diff->settings_changed ? MISS_UNKNOWN : MISS_NOT_REUSED;
}

void cache_verdict_settle(struct record *record, const struct predecessor *predecessor)
{
    const struct prompt_diff *diff = &predecessor->diff;
    const struct token_counts *tokens = &record->tokens;
    struct cache_miss *miss = &record->cache_miss;
    bool has_counts = tokens->input != UNKNOWN && tokens->cached != UNKNOWN;
    miss->reason = diff->reason && has_counts ? weigh(predecessor, tokens) : diff->reason;
    if (miss->reason == MISS_UNKNOWN)
        return;
    miss->previous_request_id = record_keep(record, text_of(predecessor->request_id));
    miss->previous = predecessor->span;
    if (has_counts) {
        int64_t ceiling = predecessor->input_tokens == UNKNOWN
                              ? tokens->input
                              : smaller(tokens->input, predecessor->input_tokens);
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

static double known(int64_t count)
{
    return count == UNKNOWN ? NAN : (double)count;
}

double cache_miss_record_seconds(const struct record *record)
{
    int64_t prefill_ns = timeline_duration_ns(&record->timeline, STAGE_PREFILL);
    return cache_miss_seconds(known(record->cache_miss.missed_tokens), known(record->tokens.input),
                              known(record->tokens.cached), known(prefill_ns) / SECOND_NS);
}

void cache_miss_name_cause(struct buf *out, enum miss_reason reason, struct text at, int64_t offset)
{
    static const char *const causes[MISS_REASON_COUNT] = {
        [MISS_MODEL_CHANGED] = "the model changed",
        [MISS_TOOLS_CHANGED] = "the tools changed",
        [MISS_TOOLS_REORDERED] = "the tools were reordered",
        [MISS_SYSTEM_CHANGED] = "the system prompt changed",
        [MISS_MESSAGE_CHANGED] = "a message changed",
        [MISS_HISTORY_TRIMMED] = "the history was trimmed",
        [MISS_NOT_REUSED] = "the engine did not reuse a prompt that was unchanged",
    };
    bool is_bare = reason == MISS_MESSAGE_CHANGED && at.len && !text_ends_with(at, TEXT("]"));
    bool is_only_system = reason == MISS_SYSTEM_CHANGED &&
                          (!text_ends_with(at, TEXT("]")) || text_ends_with(at, TEXT("[0]")));
    buf_puts(out, is_bare ? "the prompt changed" : causes[reason]);
    bool has_offset = reason == MISS_SYSTEM_CHANGED || reason == MISS_MESSAGE_CHANGED;
    if (has_offset && offset > 0)
        buf_printf(out, " %.1f KB in", (double)offset / 1000);
    else if (has_offset && offset == 0)
        buf_puts(out, " near its start");
    if (at.len && reason != MISS_MODEL_CHANGED && !is_bare && !is_only_system)
        buf_printf(out, " at %.*s", (int)at.len, at.data);
}

void cache_miss_describe(struct buf *out, const struct record *record, char separator)
{
    const struct cache_miss *miss = &record->cache_miss;
    buf_puts(out, "Cache miss: ");
    cache_miss_name_cause(out, miss->reason, miss->at, miss->offset);
    buf_puts(out, miss->reason == MISS_NOT_REUSED ? " since request " : ", since request ");
    buf_add(out, phrase_short_id(miss->previous_request_id));
    buf_putc(out, '.');
    if (miss->missed_tokens == UNKNOWN)
        return;
    buf_printf(out, "%cUp to %s tokens were computed again", separator,
               phrase_count(miss->missed_tokens).text);
    double seconds = cache_miss_record_seconds(record);
    if (!isnan(seconds))
        buf_printf(out,
                   seconds < 1 ? ", an estimated %.0f ms of this prefill"
                               : ", an estimated %.1f s of this prefill",
                   seconds < 1 ? 1000 * seconds : seconds);
    buf_putc(out, '.');
}

const char *cache_miss_advice(enum miss_reason reason)
{
    static const char *const advice[MISS_REASON_COUNT] = {
        [MISS_MODEL_CHANGED] = "Keep a conversation on one model: each has a cache of its own.",
        [MISS_TOOLS_CHANGED] =
            "Send the same tools in every turn, with nothing in them that varies.",
        [MISS_TOOLS_REORDERED] = "Send the tools in a fixed order, such as by name.",
        [MISS_SYSTEM_CHANGED] = "Move what varies, such as the time, into the newest message.",
        [MISS_MESSAGE_CHANGED] =
            "Send earlier messages back exactly as they were, and only append.",
        [MISS_HISTORY_TRIMMED] = "Trim seldom and in large steps, not a little in every turn.",
        [MISS_NOT_REUSED] =
            "Turn prefix caching on, give it more room, or keep a conversation on one replica.",
    };
    return advice[reason];
}

#include "hints.h"

#include <limits.h>

#include "io/log.h"

enum {
    /* Some engines leave out a cached count of zero, so one miss says little. */
    MISSES_BEFORE_HINT = 3,
    SETTLED = INT_MIN / 2,
};

static const char *const advice[HINT_COUNT] = {
    [HINT_USAGE] = "streams carry no token counts unless the client asks for them; "
                   "--request-usage asks on its behalf",
    [HINT_VLLM_CACHE] = "vLLM has not reported cached tokens: start it with "
                        "--enable-prompt-tokens-details",
    [HINT_VLLM_TIMINGS] =
        "vLLM has not reported timings: start it with --enable-per-request-metrics",
    [HINT_SGLANG_CACHE] =
        "SGLang has not reported cached tokens: start it with --enable-cache-report",
    [HINT_SGLANG_TIMINGS] = "SGLang has not reported timings: start it with --enable-metrics",
    [HINT_SLOTS] = "the engine has not reported timings: --engine-slots, set to the engine's own "
                   "concurrency, measures the queue here",
};

static void say(struct hints *hints, enum hint_topic topic)
{
    if (atomic_exchange(&hints->misses[topic], SETTLED) > 0)
        log_line("hint: %s", advice[topic]);
}

static void note(struct hints *hints, enum hint_topic topic, bool reported)
{
    if (atomic_load_explicit(&hints->misses[topic], memory_order_relaxed) < 0)
        return;
    if (reported)
        hints->misses[topic] = SETTLED;
    else if (++hints->misses[topic] == MISSES_BEFORE_HINT)
        say(hints, topic);
}

void hints_add(struct hints *hints, const struct record *record)
{
    const struct reported_times *times = &record->reported;
    if (record->outcome != OUTCOME_OK || record->choice_count != 1 ||
        (record->type != REQUEST_CHAT && record->type != REQUEST_TEXT_COMPLETION))
        return;
    bool has_usage = record->tokens.output != UNKNOWN,
         has_cached = record->tokens.cached != UNKNOWN;
    bool has_times = times->prefill_ns != UNKNOWN || times->queue_ns != UNKNOWN;
    bool knows_queue = has_times || record->waited_for_slot;
    if (record->left_usage_unasked)
        note(hints, HINT_USAGE, has_usage);

    /* Both engines put these figures beside the usage, so without it no flag of theirs helps. */
    if (record->engine_family == ENGINE_VLLM && has_usage) {
        note(hints, HINT_VLLM_CACHE, has_cached);
        note(hints, HINT_VLLM_TIMINGS, knows_queue);
    } else if (record->engine_family == ENGINE_SGLANG && strcmp(record->provider, "sglang") == 0) {
        note(hints, HINT_SGLANG_TIMINGS, knows_queue);
    } else if (record->engine_family == ENGINE_SGLANG && has_usage) {
        note(hints, HINT_SGLANG_CACHE, has_cached);
    }
    /* An engine that can time itself does it better. */
    note(hints, HINT_SLOTS, knows_queue || record->engine_family != ENGINE_UNKNOWN);
}

void hints_finish(struct hints *hints)
{
    for (enum hint_topic topic = 0; topic < HINT_COUNT; topic++)
        say(hints, topic);
}

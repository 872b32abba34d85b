#include "cache/miss_words.h"

#include <math.h>

#include "base/phrase.h"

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
    bool is_bare_prompt =
        reason == MISS_MESSAGE_CHANGED && at.len && !text_ends_with(at, TEXT("]"));
    bool is_first_system_prompt =
        reason == MISS_SYSTEM_CHANGED &&
        (!text_ends_with(at, TEXT("]")) || text_ends_with(at, TEXT("[0]")));
    buf_puts(out, is_bare_prompt ? "the prompt changed" : causes[reason]);
    bool has_offset = reason == MISS_SYSTEM_CHANGED || reason == MISS_MESSAGE_CHANGED;
    if (has_offset && offset > 0)
        buf_printf(out, " %.1f KB in", (double)offset / 1000);
    else if (has_offset && offset == 0)
        buf_puts(out, " near its start");
    if (at.len && reason != MISS_MODEL_CHANGED && !is_bare_prompt && !is_first_system_prompt)
        buf_printf(out, " at %.*s", (int)at.len, at.data);
}

void cache_miss_describe(struct buf *out, const struct cache_miss *miss, double seconds,
                         char separator)
{
    buf_puts(out, "Cache miss: ");
    cache_miss_name_cause(out, miss->reason, miss->at, miss->offset);
    buf_puts(out, miss->reason == MISS_NOT_REUSED ? " since request " : ", since request ");
    buf_add(out, phrase_short_id(miss->previous_request_id));
    buf_putc(out, '.');
    if (miss->missed_tokens == UNKNOWN)
        return;
    buf_printf(out, "%cUp to %s tokens were computed again", separator,
               phrase_count(miss->missed_tokens).text);
    if (seconds < 1)
        buf_printf(out, ", an estimated %.0f ms of this prefill", 1000 * seconds);
    else if (!isnan(seconds))
        buf_printf(out, ", an estimated %.1f s of this prefill", seconds);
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

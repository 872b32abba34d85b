#include "cache/miss_words.h"

#include <math.h>

#include "base/phrase.h"

static void write_place(struct buf *out, struct text at)
{
    if (at.len)
        buf_printf(out, " at %.*s", (int)at.len, at.data);
}

static void name_change(struct buf *out, const struct cache_miss *miss)
{
    static const char *const changes[MISS_REASON_COUNT] = {
        [MISS_MODEL_CHANGED] = "the model changed",
        [MISS_TOOLS_CHANGED] = "the tools changed",
        [MISS_TOOLS_REORDERED] = "the tools were reordered",
        [MISS_SYSTEM_CHANGED] = "the system prompt changed",
        [MISS_MESSAGE_CHANGED] = "a message changed",
        [MISS_HISTORY_TRIMMED] = "the history was trimmed",
    };
    enum miss_reason reason = miss->reason;
    struct text at = miss->at;
    bool is_bare_prompt =
        reason == MISS_MESSAGE_CHANGED && at.len && !text_ends_with(at, TEXT("]"));
    bool is_first_system_prompt =
        reason == MISS_SYSTEM_CHANGED &&
        (!text_ends_with(at, TEXT("]")) || text_ends_with(at, TEXT("[0]")));
    buf_puts(out, is_bare_prompt ? "the prompt changed" : changes[reason]);
    bool has_offset = reason == MISS_SYSTEM_CHANGED || reason == MISS_MESSAGE_CHANGED;
    if (has_offset && miss->offset > 0)
        buf_printf(out, " %.1f KB in", (double)miss->offset / 1000);
    else if (has_offset && miss->offset == 0)
        buf_puts(out, " near its start");
    if (reason != MISS_MODEL_CHANGED && !is_bare_prompt && !is_first_system_prompt)
        write_place(out, at);
}

static const char *expected_event(enum miss_subject subject)
{
    switch (subject) {
    case SUBJECT_SUBAGENT:
        return "a subagent started";
    case SUBJECT_NEW_TASK:
        return "a new task started";
    case SUBJECT_COMPACTION:
        return "the history was compacted";
    default:
        return "a new task started, or the history was compacted";
    }
}

static const char *reply_change(enum miss_subject subject)
{
    switch (subject) {
    case SUBJECT_REASONING:
        return "the model's last reply came back without its reasoning";
    case SUBJECT_TOOL_CALL:
        return "the model's last reply came back with its tool call altered";
    default:
        return "the model's last reply came back altered";
    }
}

static const char *rewrite(enum miss_subject subject)
{
    switch (subject) {
    case SUBJECT_REASONING:
        return "the engine or its chat template dropped earlier reasoning";
    case SUBJECT_SYSTEM_MESSAGE:
        return "the engine or its chat template moved a late system message to the front";
    case SUBJECT_TOOLS:
        return "the chat template moved the tools to the newest user message";
    case SUBJECT_TOOL_CALL:
        return "the engine or its chat template rewrote the model's last tool call";
    case SUBJECT_TEXT:
        return "the engine or its chat template rewrote the model's last reply";
    default:
        return "the engine or its chat template rewrote the prompt";
    }
}

static void name_unused(struct buf *out, const struct cache_miss *miss)
{
    static const char *const causes[DETAIL_COUNT] = {
        [DETAIL_UNKNOWN] = "the engine did not reuse a prompt that was unchanged",
        [DETAIL_EVICTED] = "other requests evicted the prompt",
        [DETAIL_CACHING_OFF] = "the engine's prefix caching is off",
        [DETAIL_ENGINE_RESTARTED] = "the engine restarted",
        [DETAIL_MODEL_RELOADED] = "the model was loaded again",
        [DETAIL_TRUNCATED] = "the engine truncated the prompt to fit its context",
        [DETAIL_NO_CHECKPOINT] = "the engine had no checkpoint of the model's state to go back to",
    };
    if (miss->detail == DETAIL_REWRITTEN) {
        buf_puts(out, rewrite(miss->subject));
        write_place(out, miss->at);
    } else if (miss->subject == SUBJECT_SETTING) {
        buf_puts(out, "the request turned prefix caching off");
    } else if (miss->subject == SUBJECT_SHARED_START) {
        buf_puts(out, "another conversation took the prompt's slot, which the engine chooses by "
                      "how a prompt starts");
    } else {
        buf_puts(out, causes[miss->detail]);
    }
}

void cache_miss_name_cause(struct buf *out, const struct cache_miss *miss)
{
    if (miss->detail == DETAIL_EXPECTED) {
        buf_puts(out, expected_event(miss->subject));
    } else if (miss->subject == SUBJECT_BILLING_LINE) {
        buf_puts(out, "Claude Code's billing line, at the start of the system prompt, changed");
    } else if (miss->reason == MISS_NOT_REUSED) {
        name_unused(out, miss);
    } else if (miss->reason == MISS_REPLY_CHANGED) {
        buf_puts(out, reply_change(miss->subject));
        write_place(out, miss->at);
    } else if (miss->reason != MISS_SETTING_CHANGED) {
        name_change(out, miss);
    } else if (miss->at.len) {
        buf_printf(out, "the setting %.*s changed", (int)miss->at.len, miss->at.data);
    } else {
        buf_puts(out, "a setting changed");
    }
}

static void describe_possible(struct buf *out, unsigned possible)
{
    static const char *const guesses[DETAIL_COUNT] = {
        [DETAIL_EVICTED] = "the prompt was evicted or went to another slot or replica",
        [DETAIL_CACHING_OFF] = "prefix caching is off",
        [DETAIL_ENGINE_RESTARTED] = "the engine restarted",
        [DETAIL_MODEL_RELOADED] = "the model was loaded again",
        [DETAIL_TRUNCATED] = "the prompt was truncated",
        [DETAIL_REWRITTEN] = "the engine or its chat template rewrote the prompt",
        [DETAIL_NO_CHECKPOINT] = "a sliding-window or recurrent model had no checkpoint",
    };
    const char *joint = "It may be that ";
    for (enum miss_detail detail = DETAIL_EVICTED; detail < DETAIL_COUNT; detail++) {
        if (!(possible & 1u << detail))
            continue;
        buf_printf(out, "%s%s", joint, guesses[detail]);
        unsigned rest = possible >> (detail + 1);
        joint = rest & (rest - 1) ? ", that " : ", or that ";
    }
    buf_putc(out, '.');
}

static void describe_eviction(struct buf *out, const struct cache_miss *miss)
{
    const struct eviction *eviction = miss->eviction;
    int64_t unnamed = eviction->requests - (int64_t)eviction->evictor_count;
    buf_puts(out, "It was pushed out by ");
    for (size_t i = 0; i < eviction->evictor_count; i++) {
        if (i)
            buf_puts(out, i + 1 == eviction->evictor_count && unnamed <= 0 ? " and " : ", ");
        else
            buf_puts(out, eviction->evictor_count > 1 ? "requests " : "request ");
        buf_add(out, phrase_short_id(eviction->evictors[i].request_id));
    }
    if (!eviction->evictor_count)
        buf_puts(out, "other requests");
    else if (unnamed > 0)
        buf_printf(out, " and %s more", phrase_count(unnamed).text);
    if (eviction->needed_slots != UNKNOWN && miss->subject == SUBJECT_SHARED_START)
        buf_printf(out, "; the conversations need %s slots",
                   phrase_count(eviction->needed_slots).text);
    else if (eviction->needed_slots != UNKNOWN)
        buf_printf(out, "; %s slots would have kept it", phrase_count(eviction->needed_slots).text);
    else if (eviction->needed_kv_tokens != UNKNOWN)
        buf_printf(out, "; a KV cache of %s tokens would have kept it",
                   phrase_count(eviction->needed_kv_tokens).text);
    buf_putc(out, '.');
}

void cache_miss_describe_evidence(struct buf *out, const struct cache_miss *miss, char separator)
{
    if (miss->eviction) {
        buf_putc(out, separator);
        describe_eviction(out, miss);
    } else if (miss->possible >> DETAIL_EVICTED) {
        buf_putc(out, separator);
        describe_possible(out, miss->possible);
    }
}

static void describe_cost(struct buf *out, int64_t missed_tokens, double seconds)
{
    buf_printf(out, "Up to %s tokens were computed again", phrase_count(missed_tokens).text);
    if (seconds < 1)
        buf_printf(out, ", an estimated %.0f ms of this prefill", 1000 * seconds);
    else if (!isnan(seconds))
        buf_printf(out, ", an estimated %.1f s of this prefill", seconds);
    buf_putc(out, '.');
}

void cache_miss_describe(struct buf *out, const struct cache_miss *miss, double seconds,
                         char separator)
{
    bool ends_in_unchanged = miss->reason == MISS_NOT_REUSED && !miss->detail;
    buf_puts(out, miss->detail == DETAIL_EXPECTED ? "Expected cache miss: " : "Cache miss: ");
    cache_miss_name_cause(out, miss);
    buf_puts(out, ends_in_unchanged ? " since request " : ", since request ");
    buf_add(out, phrase_short_id(miss->previous_request_id));
    buf_putc(out, '.');
    cache_miss_describe_evidence(out, miss, separator);
    if (miss->missed_tokens != UNKNOWN) {
        buf_putc(out, separator);
        describe_cost(out, miss->missed_tokens, seconds);
    }
}

static const char *advise_on_rewrite(enum miss_subject subject)
{
    switch (subject) {
    case SUBJECT_REASONING:
        return "Use a chat template, or a setting of it, that keeps earlier reasoning.";
    case SUBJECT_SYSTEM_MESSAGE:
        return "Send what comes after the first system prompt as a user message.";
    case SUBJECT_TOOLS:
        return "Use a chat template that keeps the tools at the start of the prompt.";
    default:
        return "Use a chat template that writes earlier turns just as they were generated.";
    }
}

/* A restart has nothing to cure, and an unknown detail no advice that is sure to help. */
static const char *advise_on_unused(const struct cache_miss *miss)
{
    static const char *const advice[DETAIL_COUNT] = {
        [DETAIL_EVICTED] = "Give the prefix cache more room or more slots.",
        [DETAIL_CACHING_OFF] = "Turn the engine's prefix caching on.",
        [DETAIL_MODEL_RELOADED] = "Keep the model loaded, with the same options in every request.",
        [DETAIL_TRUNCATED] = "Raise the context size, so that the whole prompt fits.",
        [DETAIL_NO_CHECKPOINT] =
            "Have the engine keep more checkpoints, or the whole of a sliding window's cache.",
    };
    if (miss->detail == DETAIL_REWRITTEN)
        return advise_on_rewrite(miss->subject);
    if (miss->subject == SUBJECT_SETTING)
        return "Leave cache_prompt out of the request.";
    if (miss->subject == SUBJECT_SHARED_START)
        return "Keep the engine from giving a slot to a prompt that only starts alike. More slots "
               "alone do not.";
    return advice[miss->detail];
}

const char *cache_miss_advice(const struct cache_miss *miss)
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
        [MISS_SETTING_CHANGED] = "Keep that setting the same throughout a conversation.",
        [MISS_REPLY_CHANGED] = "Send the model's reply back just as it came, with its reasoning.",
    };
    if (miss->detail == DETAIL_EXPECTED)
        return NULL;
    if (miss->subject == SUBJECT_BILLING_LINE)
        return "Set CLAUDE_CODE_ATTRIBUTION_HEADER=0 in Claude Code's environment.";
    if (miss->reason == MISS_REPLY_CHANGED && miss->subject == SUBJECT_TOOL_CALL)
        return "Send the model's tool call back just as it came, with its keys in their order.";
    return miss->reason == MISS_NOT_REUSED ? advise_on_unused(miss) : advice[miss->reason];
}

#include "hints.h"

#include <limits.h>

#include "io/log.h"

enum {
    /* Some engines leave out a cached count of zero, so one miss says little. */
    MISSES_BEFORE_HINT = 3,
    SETTLED = INT_MIN / 2,
};

static void write_advice(const struct hints *hints, enum hint_topic topic)
{
    const struct engine *engine = hints->engine;
    switch (topic) {
    case HINT_USAGE:
        log_line("hint: streams carry no token counts unless the client asks for them; "
                 "--request-usage asks on its behalf");
        break;
    case HINT_CACHED:
        log_line("hint: %s has not reported cached tokens: start it with %s", engine->name,
                 engine->hints.cached_flag);
        break;
    case HINT_TIMINGS:
        log_line("hint: %s has not reported timings: start it with %s", engine->name,
                 engine->hints.timings_flag);
        break;
    default:
        log_line("hint: the engine has not reported timings: --engine-slots, set to the engine's "
                 "own concurrency, measures the queue here");
    }
}

static void say(struct hints *hints, enum hint_topic topic)
{
    if (atomic_exchange(&hints->misses[topic], SETTLED) > 0)
        write_advice(hints, topic);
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

static void note_engines_figures(struct hints *hints, const struct record *record,
                                 const struct engine *engine, bool knows_queue)
{
    const char *native_format = engine->hints.native_format;
    hints->engine = engine;
    if (native_format && strcmp(record->provider, native_format) == 0) {
        note(hints, HINT_TIMINGS, knows_queue);
        return;
    }
    /* The figures come beside the usage, so no flag of the engine's helps a reply without it. */
    if (record->tokens.output == UNKNOWN)
        return;
    if (engine->hints.cached_flag)
        note(hints, HINT_CACHED, record->tokens.cached != UNKNOWN);
    if (!native_format && engine->hints.timings_flag)
        note(hints, HINT_TIMINGS, knows_queue);
}

void hints_add(struct hints *hints, const struct record *record)
{
    const struct reported_times *times = &record->reported;
    if (record->outcome != OUTCOME_OK || record->choice_count != 1 ||
        (record->type != REQUEST_CHAT && record->type != REQUEST_TEXT_COMPLETION))
        return;
    bool has_usage = record->tokens.output != UNKNOWN;
    bool has_times = times->prefill_ns != UNKNOWN || times->queue_ns != UNKNOWN;
    bool knows_queue = has_times || record->waited_for_slot;
    if (record->left_usage_unasked)
        note(hints, HINT_USAGE, has_usage);

    const struct engine *engine = engine_of_record(record);
    if (engine->hints.timings_flag || engine->hints.cached_flag)
        note_engines_figures(hints, record, engine, knows_queue);
    /* --engine-slots is not suggested for an engine that can time itself, which does it better. */
    note(hints, HINT_SLOTS, knows_queue || engine->hints.timings_flag);
}

void hints_finish(struct hints *hints)
{
    for (enum hint_topic topic = 0; topic < HINT_COUNT; topic++)
        say(hints, topic);
}

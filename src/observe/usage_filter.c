#include "usage_filter.h"

#include "base/json_edit.h"

enum {
    MAX_HELD_BYTES = 16 * KIB /* far more than a usage event */
};

void usage_filter_begin(struct usage_filter *filter)
{
    buf_consume(&filter->bytes, filter->released_bytes);
    filter->event_start -= filter->released_bytes;
    filter->released_bytes = 0;
}

void usage_filter_release_all(struct usage_filter *filter)
{
    filter->released_bytes = filter->event_start = filter->bytes.len;
}

void usage_filter_release_whole_events(struct usage_filter *filter)
{
    filter->released_bytes = filter->event_start;
}

struct text usage_filter_released(const struct usage_filter *filter)
{
    if (filter->bytes.error)
        return NO_TEXT;
    return (struct text){buf_text(&filter->bytes).data, filter->released_bytes};
}

/* vLLM is recognised by `prompt_token_ids` in the first event. If that event also has counts, the
 * engine runs with --enable-force-include-usage, and the client is due its usage event. */
static void note_first_event(struct usage_filter *filter, struct text event)
{
    const struct text mark = TEXT("\"prompt_token_ids\":");
    filter->has_seen_event = true;
    filter->moves_fingerprint |= text_contains(event, mark);
    filter->usage_is_forced = filter->moves_fingerprint && skim_member(event, "usage").data;
}

/* When usage is asked for, the fingerprint moves from the finish to the usage event, which follows
 * the last finish at once. So the last finish is held until the fingerprint can be put back. */
static bool hold_finish(struct usage_filter *filter, const struct reading *reading)
{
    const struct text field = TEXT("data: ");
    struct text event = text_after(buf_text(&filter->bytes), filter->event_start);
    struct text choices, system_fingerprint;
    if (!filter->moves_fingerprint || filter->usage_is_forced || !reading_all_finished(reading) ||
        reading->seen_choices < reading_expected_choices(reading) ||
        !text_starts_with(event, field) || !text_ends_with(event, TEXT("}\n\n")))
        return false;
    SKIM_FIELDS(text_trim(text_after(event, field.len)), SKIM(choices), SKIM(system_fingerprint));
    if (!skim_has_content(choices) || system_fingerprint.data)
        return false;
    filter->fingerprint_at = (size_t)(choices.data - event.data) + choices.len;
    filter->released_bytes = filter->event_start;
    filter->event_start = filter->bytes.len;
    return true;
}

static void hold_or_release(struct usage_filter *filter, const struct reading *reading)
{
    if (!hold_finish(filter, reading))
        usage_filter_release_all(filter);
}

static void return_fingerprint(struct usage_filter *filter, struct text value)
{
    const struct text key = TEXT(",\"system_fingerprint\":");
    struct buf *bytes = &filter->bytes;
    size_t at = filter->released_bytes + filter->fingerprint_at;
    if (filter->released_bytes == bytes->len || !skim_is_string(value))
        return;
    buf_replace(bytes, (struct text){bytes->data + at, 0}, value);
    buf_replace(bytes, (struct text){bytes->data + at, 0}, key);
}

/* Removes `usage` from the current event, which is complete. If memory runs out, the event is
 * relayed unchanged. */
static void remove_added_usage(struct usage_filter *filter)
{
    const struct text field = TEXT("data:");
    struct text event = text_after(buf_text(&filter->bytes), filter->event_start);
    if (!text_starts_with(event, field))
        return;
    struct text json = text_trim(text_after(event, field.len));
    struct buf edited = BUF(2 * MAX_HELD_BYTES);
    buf_add(&edited, json);
    json_edit_remove(&edited, "usage");
    if (!edited.error)
        buf_replace(&filter->bytes, json, buf_text(&edited));
    buf_fini(&edited);
}

void usage_filter_add(struct usage_filter *filter, const struct reading *reading,
                      const struct frame *frame, struct text bytes)
{
    if (!filter->removed_up_to_cr || !text_is(bytes, "\n"))
        buf_add(&filter->bytes, bytes);
    if (frame->kind == FRAME_EVENT && !filter->has_seen_event)
        note_first_event(filter, text_trim(frame->data));
    bool is_long =
        filter->passing_long_event || filter->bytes.len - filter->event_start > MAX_HELD_BYTES;
    bool removes = reading->only_usage && !is_long && !filter->usage_is_forced;
    filter->passing_long_event = is_long && frame->kind == FRAME_NONE;
    filter->removed_up_to_cr = removes && text_ends_with(bytes, TEXT("\r"));
    if (removes) {
        filter->bytes.len = filter->event_start;
        return_fingerprint(filter, skim_member(text_trim(frame->data), "system_fingerprint"));
    }
    if (reading->has_added_usage && !is_long)
        remove_added_usage(filter);
    if (is_long || removes)
        usage_filter_release_all(filter);
    else if (frame->kind != FRAME_NONE)
        hold_or_release(filter, reading);
}

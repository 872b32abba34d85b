/* /api/cache/SPAN_ID: one request's cache miss in words, and the two parts that differ. */
#include "admin/handlers.h"
#include "base/emit.h"
#include "base/skim.h"
#include "cache/miss_words.h"
#include "cache/verdict.h"

static struct text element_at(const char *list, int64_t index)
{
    struct skim_cursor cursor = skim_array(text_of(list));
    struct text element;
    while (index >= 0 && skim_next_element(&cursor, &element)) {
        if (!index--)
            return element;
    }
    return NO_TEXT;
}

/* Why one of the two parts is not given. */
enum omission {
    OMITTED_NOTHING,
    OMITTED_NOT_SAMPLED,
    OMITTED_GONE,
    OMITTED_NOT_CAPTURED,
    OMITTED_PAST_LIMIT,
    OMITTED_NOT_IN_PROMPT,
    OMITTED_NOT_TEXT,
    OMISSION_COUNT,
};

static const char *const omission_names[OMISSION_COUNT] = {
    [OMITTED_NOT_SAMPLED] = "not_sampled",     [OMITTED_GONE] = "gone",
    [OMITTED_NOT_CAPTURED] = "not_captured",   [OMITTED_PAST_LIMIT] = "past_limit",
    [OMITTED_NOT_IN_PROMPT] = "not_in_prompt", [OMITTED_NOT_TEXT] = "not_text",
};

struct shown_part {
    bool is_earlier;
    struct buf part; /* JSON; empty if it is omitted */
    enum omission omission;
    bool may_be_cut; /* the part, or where it would stand, met --max-content-size */
};

/* Only the newest messages are captured, and only the newest is ever cut without a mark. */
static struct text captured_message(const struct content *content, int64_t index, bool *may_be_cut)
{
    struct text positions = text_of(content->input_positions), position;
    int64_t captured = 0;
    *may_be_cut = content->truncated && index < skim_count(skim_first(positions));
    for (struct skim_cursor cursor = skim_array(positions); skim_next_element(&cursor, &position);
         captured++) {
        if (skim_count(position) != index)
            continue;
        struct text message = element_at(content->input_messages, captured);
        const struct text mark = TEXT("\"truncated\":true");
        *may_be_cut = content->truncated && skim_length(positions) == 1;
        *may_be_cut |= message.len && memmem(message.data, message.len, mark.data, mark.len);
        return message;
    }
    return NO_TEXT;
}

/* Absent if it was not captured. */
static struct text captured_part(const struct content *content, const struct cache_miss *miss,
                                 bool *may_be_cut)
{
    struct text rest = miss->at, key = text_split(&rest, '[');
    int64_t index = 0;
    if (rest.data && !text_to_int(text_split(&rest, ']'), &index))
        return NO_TEXT;
    *may_be_cut = content->truncated;
    if (text_is(key, "tools"))
        return element_at(content->tool_definitions, index);
    if (miss->reason == MISS_SYSTEM_CHANGED && !rest.data)
        return text_of(content->system_instructions);
    return captured_message(content, index, may_be_cut);
}

/* The reply that came back altered was no part of the earlier prompt, but its answer. */
static struct text captured_reply(const struct content *content, bool *may_be_cut)
{
    *may_be_cut = content->truncated;
    return element_at(content->output_messages, 0);
}

static void read_group(struct shown_part *side, const struct span_group *group,
                       const struct cache_miss *miss)
{
    const struct content *content = &group->content;
    if (miss->reason == MISS_MODEL_CHANGED && group->record->model.data)
        emit_string(&side->part, group->record->model);
    else if (miss->reason == MISS_REPLY_CHANGED && side->is_earlier)
        buf_add(&side->part, captured_reply(content, &side->may_be_cut));
    else if (miss->reason != MISS_MODEL_CHANGED)
        buf_add(&side->part, captured_part(content, miss, &side->may_be_cut));

    if (side->part.len)
        side->omission = OMITTED_NOTHING;
    else if (miss->reason != MISS_MODEL_CHANGED && !content->input_messages)
        side->omission = OMITTED_NOT_CAPTURED;
    else
        side->omission = side->may_be_cut ? OMITTED_PAST_LIMIT : OMITTED_NOT_IN_PROMPT;
}

static void read_side(struct shown_part *side, struct history *history, struct span_link span,
                      bool was_sampled, const struct cache_miss *miss)
{
    struct kept_trace trace = {0};
    side->omission = was_sampled ? OMITTED_GONE : OMITTED_NOT_SAMPLED;
    if (!history_trace(history, &span.trace_id, &trace))
        buf_fail(&side->part, ERROR_NO_MEMORY);
    for (size_t i = 0; i < trace.groups.count && !side->part.len; i++) {
        const struct span_group *group = queue_at(&trace.groups, i);
        if (group->record &&
            memcmp(&group->record->engine_span_id, &span.span_id, sizeof(span.span_id)) == 0)
            read_group(side, group, miss);
    }
    span_groups_release(&trace.groups);
}

static void read_sides(struct shown_part *before, struct shown_part *after, struct history *history,
                       const struct record *record)
{
    const struct cache_miss *miss = &record->cache_miss;
    bool has_previous = memcmp(&miss->previous, &(struct span_link){0}, sizeof(miss->previous));
    read_side(before, history, miss->previous, has_previous, miss);
    read_side(after, history, (struct span_link){record->trace_id, record->engine_span_id},
              record->kept, miss);
    /* Two that look alike would mislead: their difference was cut off, or is not captured. */
    if (before->part.len && text_equals(buf_text(&before->part), buf_text(&after->part))) {
        bool is_cut = before->may_be_cut || after->may_be_cut;
        before->omission = after->omission = is_cut ? OMITTED_PAST_LIMIT : OMITTED_NOT_TEXT;
    }
}

static void write_side(struct buf *out, const char *key, const char *omission_key,
                       struct shown_part *side)
{
    bool is_given = side->part.len && !side->omission;
    buf_add(emit_key(out, key), is_given ? buf_text(&side->part) : TEXT("null"));
    emit_string(emit_key(out, omission_key), text_of(omission_names[side->omission]));
    buf_fail(out, side->part.error);
    buf_fini(&side->part);
}

/* A setting is no part of the prompt. Where the engine rewrote a part, the client sent it alike. */
static bool has_changed_part(const struct cache_miss *miss)
{
    return miss->at.data && miss->reason != MISS_SETTING_CHANGED && miss->reason != MISS_NOT_REUSED;
}

static void write_parts(struct buf *out, struct history *history, const struct record *record)
{
    struct shown_part before = {.is_earlier = true, .part = BUF(out->max_bytes)},
                      after = {.part = BUF(out->max_bytes)};
    if (has_changed_part(&record->cache_miss))
        read_sides(&before, &after, history, record);
    write_side(out, "before", "before_omitted", &before);
    write_side(out, "after", "after_omitted", &after);
}

static void write_miss(struct buf *out, struct history *history, const struct record *record)
{
    const struct cache_miss *miss = &record->cache_miss;
    struct buf text = BUF(4 * (size_t)MAX_LABEL_BYTES);
    if (miss_reason_is_miss(miss->reason))
        cache_miss_describe(&text, miss, cache_miss_record_seconds(record), '\n');
    buf_putc(out, '{');
    emit_string(emit_key(out, "reason"), text_of(miss_reason_names[miss->reason]));
    emit_string(emit_key(out, "detail"), text_of(miss_detail_names[miss->detail]));
    emit_string(emit_key(out, "text"), text.len ? buf_text(&text) : NO_TEXT);
    emit_string(emit_key(out, "advice"), text_of(cache_miss_advice(miss)));
    emit_double(emit_key(out, "estimated_s"), cache_miss_record_seconds(record));
    emit_string(emit_key(out, "at"), miss->at);
    emit_count(emit_key(out, "offset"), miss->offset);
    write_parts(out, history, record);
    buf_puts(out, "}\n");
    buf_fail(out, text.error);
    buf_fini(&text);
}

void api_cache_miss(const struct query *query, struct answer *answer)
{
    struct record *record = query_find_request(query, answer);
    if (record)
        write_miss(&answer->body, query->services->history, record);
    record_release(record);
}

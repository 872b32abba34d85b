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

/* Absent if it was not captured. */
static struct text captured_part(const struct content *content, const struct cache_miss *miss)
{
    struct text rest = miss->at, key = text_split(&rest, '['), position;
    int64_t index = 0, captured = 0;
    if (rest.data && !text_to_int(text_split(&rest, ']'), &index))
        return NO_TEXT;
    if (text_is(key, "tools"))
        return element_at(content->tool_definitions, index);
    if (miss->reason == MISS_SYSTEM_CHANGED && !rest.data)
        return text_of(content->system_instructions);
    for (struct skim_cursor cursor = skim_array(text_of(content->input_positions));
         skim_next_element(&cursor, &position); captured++) {
        if (skim_count(position) == index)
            return element_at(content->input_messages, captured);
    }
    return NO_TEXT;
}

static void write_part(struct buf *out, struct history *history, struct span_link span,
                       const struct cache_miss *miss)
{
    struct kept_trace trace = {0};
    size_t start = out->len;
    if (miss->at.data && !history_trace(history, &span.trace_id, &trace))
        buf_fail(out, ERROR_NO_MEMORY);
    for (size_t i = 0; i < trace.groups.count && out->len == start; i++) {
        const struct span_group *group = queue_at(&trace.groups, i);
        if (!group->record ||
            memcmp(&group->record->engine_span_id, &span.span_id, sizeof(span.span_id)) != 0)
            continue;
        if (miss->reason == MISS_MODEL_CHANGED)
            emit_string(out, group->record->model);
        else
            buf_add(out, captured_part(&group->content, miss));
    }
    if (out->len == start)
        buf_puts(out, "null");
    span_groups_release(&trace.groups);
}

/* Two that look alike would mislead: their difference was cut off, or is not captured. */
static void write_parts(struct buf *out, struct history *history, const struct record *record)
{
    const struct cache_miss *miss = &record->cache_miss;
    struct buf before = BUF(out->max_bytes), after = BUF(out->max_bytes);
    write_part(&before, history, miss->previous, miss);
    write_part(&after, history, (struct span_link){record->trace_id, record->engine_span_id}, miss);
    bool are_alike = text_equals(buf_text(&before), buf_text(&after));
    buf_add(emit_key(out, "before"), are_alike ? TEXT("null") : buf_text(&before));
    buf_add(emit_key(out, "after"), are_alike ? TEXT("null") : buf_text(&after));
    buf_fail(out, before.error);
    buf_fail(out, after.error);
    buf_fini(&before);
    buf_fini(&after);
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

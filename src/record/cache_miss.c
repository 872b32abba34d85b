#include "record/cache_miss.h"

#include "base/emit.h"
#include "base/skim.h"
#include "record/member.h"

const char *const miss_reason_names[MISS_REASON_COUNT] = {
    [MISS_NONE] = "none",
    [MISS_MODEL_CHANGED] = "model_changed",
    [MISS_TOOLS_CHANGED] = "tools_changed",
    [MISS_TOOLS_REORDERED] = "tools_reordered",
    [MISS_SYSTEM_CHANGED] = "system_changed",
    [MISS_MESSAGE_CHANGED] = "message_changed",
    [MISS_HISTORY_TRIMMED] = "history_trimmed",
    [MISS_NOT_REUSED] = "not_reused",
    [MISS_SETTING_CHANGED] = "setting_changed",
    [MISS_REPLY_CHANGED] = "reply_changed",
};

const char *const miss_detail_names[DETAIL_COUNT] = {
    [DETAIL_EXPECTED] = "expected",
    [DETAIL_EVICTED] = "evicted",
    [DETAIL_CACHING_OFF] = "caching_off",
    [DETAIL_ENGINE_RESTARTED] = "engine_restarted",
    [DETAIL_MODEL_RELOADED] = "model_reloaded",
    [DETAIL_TRUNCATED] = "truncated",
    [DETAIL_REWRITTEN] = "rewritten",
    [DETAIL_NO_CHECKPOINT] = "no_checkpoint",
};

const char *const miss_subject_names[SUBJECT_COUNT] = {
    [SUBJECT_SUBAGENT] = "subagent",
    [SUBJECT_NEW_TASK] = "new_task",
    [SUBJECT_COMPACTION] = "compaction",
    [SUBJECT_REASONING] = "reasoning",
    [SUBJECT_SYSTEM_MESSAGE] = "system_message",
    [SUBJECT_TOOLS] = "tools",
    [SUBJECT_TOOL_CALL] = "tool_call",
    [SUBJECT_TEXT] = "text",
    [SUBJECT_SETTING] = "setting",
    [SUBJECT_BILLING_LINE] = "billing_line",
    [SUBJECT_SHARED_START] = "shared_start",
};

static const struct member subject_member = {"subject",
                                             ENUM_OF(cache_miss, subject, miss_subject_names)};

static const struct member eviction_members[] = {
    {"requests_between", MEMBER_OF(eviction, COUNT, requests)},
    {"needed_kv_tokens", MEMBER_OF(eviction, COUNT, needed_kv_tokens)},
    {"needed_slots", MEMBER_OF(eviction, COUNT, needed_slots)},
};

static const struct member evictor_members[] = {
    {"request_id", MEMBER_OF(evictor, TEXT, request_id)},
    {"trace_id", MEMBER_OF(evictor, ID, span.trace_id)},
    {"span_id", MEMBER_OF(evictor, ID, span.span_id)},
};

static void write_possible(struct buf *out, unsigned possible)
{
    buf_putc(emit_key(out, "possible"), '[');
    for (enum miss_detail detail = DETAIL_UNKNOWN + 1; detail < DETAIL_COUNT; detail++) {
        if (possible & 1u << detail)
            emit_string(emit_item(out), text_of(miss_detail_names[detail]));
    }
    buf_putc(out, ']');
}

static void write_eviction(struct buf *out, const struct eviction *eviction,
                           const struct record *record)
{
    for (size_t i = 0; i < ARRAY_COUNT(eviction_members); i++)
        member_write(out, &eviction_members[i], eviction, record, true);
    buf_putc(emit_key(out, "evicted_by"), '[');
    for (size_t i = 0; i < eviction->evictor_count; i++)
        members_write(emit_item(out), evictor_members, ARRAY_COUNT(evictor_members),
                      &eviction->evictors[i], record);
    buf_putc(out, ']');
}

void cache_miss_write_evidence(struct buf *out, const char *key, const struct record *record)
{
    const struct cache_miss *miss = &record->cache_miss;
    if (!miss->subject && !miss->possible && !miss->eviction)
        return;
    buf_putc(emit_key(out, key), '{');
    member_write(out, &subject_member, miss, record, true);
    if (miss->possible)
        write_possible(out, miss->possible);
    if (miss->eviction)
        write_eviction(out, miss->eviction, record);
    buf_putc(out, '}');
}

unsigned cache_miss_read_possible(struct text list)
{
    unsigned possible = 0;
    struct text name;
    for (struct skim_cursor names = skim_array(list); skim_next_element(&names, &name);) {
        for (enum miss_detail detail = DETAIL_UNKNOWN + 1; detail < DETAIL_COUNT; detail++) {
            if (skim_string_is(name, miss_detail_names[detail]))
                possible |= 1u << detail;
        }
    }
    return possible;
}

static enum error read_eviction(struct record *record, struct text object, struct text evictors)
{
    struct eviction *eviction = record_alloc(record, sizeof(*eviction));
    if (!eviction)
        return ERROR_NO_MEMORY;
    *eviction = (struct eviction){
        .requests = UNKNOWN, .needed_kv_tokens = UNKNOWN, .needed_slots = UNKNOWN};
    record->cache_miss.eviction = eviction;
    enum error error =
        members_read(object, eviction_members, ARRAY_COUNT(eviction_members), eviction, record);
    struct skim_cursor cursor = skim_array(evictors);
    struct text element;
    while (!error && eviction->evictor_count < MAX_EVICTORS && skim_next_element(&cursor, &element))
        error = members_read(element, evictor_members, ARRAY_COUNT(evictor_members),
                             &eviction->evictors[eviction->evictor_count++], record);
    return error;
}

enum error cache_miss_read_evidence(struct record *record, struct text value)
{
    struct text subject, possible, evicted_by;
    if (!SKIM_FIELDS(value, SKIM(subject), SKIM(possible), SKIM(evicted_by)))
        return ERROR_CORRUPT;
    record->cache_miss.possible = cache_miss_read_possible(possible);
    enum error error = member_read(&subject_member, subject, &record->cache_miss, record);
    if (error || !evicted_by.data)
        return error;
    return read_eviction(record, value, evicted_by);
}

#include "record_detail.h"

#include "base/emit.h"
#include "base/skim.h"

/* An array of structs, as a list of objects. */
struct list {
    const struct member *members;
    size_t member_count;
    size_t item_bytes;
    size_t max_items;
};

#define LIST_OF(owner, members, max_items) \
    ((struct list){members, ARRAY_COUNT(members), sizeof(struct owner), max_items})

static void list_write(struct buf *out, struct list list, const void *items, size_t count,
                       const struct record *record)
{
    buf_putc(out, '[');
    for (size_t i = 0; i < count; i++)
        members_write(emit_item(out), list.members, list.member_count,
                      (const char *)items + i * list.item_bytes, record);
    buf_putc(out, ']');
}

/* The items belong to the record, and start zeroed. */
static enum error list_read(struct text json, struct list list, void **items, size_t *count,
                            struct record *record)
{
    struct skim_cursor cursor = skim_array(json);
    struct text element;
    size_t length = skim_length(json);
    if (length > list.max_items)
        return ERROR_CORRUPT;
    *items = record_alloc(record, length * list.item_bytes);
    enum error error = *items ? NO_ERROR : ERROR_NO_MEMORY;
    for (*count = 0; !error && skim_next_element(&cursor, &element); ++*count) {
        void *item = memset((char *)*items + *count * list.item_bytes, 0, list.item_bytes);
        error = members_read(element, list.members, list.member_count, item, record);
    }
    return cursor.failed ? ERROR_CORRUPT : error;
}

struct named_stage {
    enum stage_kind kind;
    struct stage stage;
    /* The length that the engine reported, if the stage had to be cut. The arrival is added to it,
     * so that 0 can mean that there is none. */
    int64_t cut_from_ns;
};

static const struct member stage_members[] = {
    {"name", ENUM_OF(named_stage, kind, stage_names)},
    {"source", ENUM_OF(named_stage, stage.source, timing_source_names)},
    {"start_s", MEMBER_OF(named_stage, INSTANT, stage.start_ns)},
    {"end_s", MEMBER_OF(named_stage, INSTANT, stage.end_ns)},
    {"reported_s", MEMBER_OF(named_stage, INSTANT, cut_from_ns)},
};

#define STAGE_LIST LIST_OF(named_stage, stage_members, STAGE_COUNT)

void record_timeline_write(struct buf *out, const char *key, const struct record *record)
{
    struct named_stage named[STAGE_COUNT];
    size_t count = 0;
    for (enum stage_kind kind = 0; kind < STAGE_COUNT; kind++) {
        const struct stage *stage = &record->timeline.stages[kind];
        if (stage->source != TIMING_ABSENT)
            named[count++] = (struct named_stage){
                kind, *stage, stage_was_cut(stage) ? record->arrival_ns + stage->reported_ns : 0};
    }
    list_write(emit_key(out, key), STAGE_LIST, named, count, record);
}

enum error record_timeline_read(struct record *record, struct text value)
{
    void *items;
    size_t count;
    enum error error = list_read(value, STAGE_LIST, &items, &count, record);
    for (size_t i = 0; !error && i < count; i++) {
        const struct named_stage *named = (struct named_stage *)items + i;
        struct stage stage = named->stage;
        if (!stage.start_ns || stage.end_ns < stage.start_ns)
            return ERROR_CORRUPT;
        stage.source = stage.source ? stage.source : TIMING_UNSTATED;
        stage.reported_ns = named->cut_from_ns ? named->cut_from_ns - record->arrival_ns : UNKNOWN;
        record->timeline.stages[named->kind] = stage;
    }
    return error;
}

static const struct member choice_members[] = {
    {"seen", MEMBER_OF(choice, BOOL, seen)},
    {"start_s", MEMBER_OF(choice, INSTANT, first_output_ns)},
    {"end_s", MEMBER_OF(choice, INSTANT, last_output_ns)},
    {"finished", MEMBER_OF(choice, BOOL, finished)},
    {"finish_reason", MEMBER_OF(choice, TEXT, finish_reason)},
};

#define CHOICE_LIST LIST_OF(choice, choice_members, MAX_TRACKED_CHOICES)

/* Of a single choice, the spans need only the line's finish_reason. */
static void write_choices(struct buf *out, const char *key, const struct record *record)
{
    if (record->choice_count > 1)
        list_write(emit_key(out, key), CHOICE_LIST, record->choices, record->tracked_choices,
                   record);
}

static enum error read_choices(struct record *record, struct text value)
{
    void *items = NULL;
    enum error error = list_read(value, CHOICE_LIST, &items, &record->tracked_choices, record);
    record->choices = items;
    return error;
}

static const struct member link_members[] = {
    {"trace_id", MEMBER_OF(span_link, ID, trace_id)},
    {"span_id", MEMBER_OF(span_link, ID, span_id)},
};

#define LINK_LIST LIST_OF(span_link, link_members, MAX_QUEUE_LINKS)

static void write_holders(struct buf *out, const char *key, const struct record *record)
{
    if (record->slot_holder_count)
        list_write(emit_key(out, key), LINK_LIST, record->slot_holders, record->slot_holder_count,
                   record);
}

static enum error read_holders(struct record *record, struct text value)
{
    void *items = NULL;
    enum error error = list_read(value, LINK_LIST, &items, &record->slot_holder_count, record);
    record->slot_holders = items;
    return error;
}

static const struct member stall_members[] = {
    {"start_s", MEMBER_OF(stall, INSTANT, start_ns)},
    {"length_s", MEMBER_OF(stall, SECONDS, length_ns)},
};

#define STALL_LIST LIST_OF(stall, stall_members, MAX_STALLS)

static void write_stalls(struct buf *out, const char *key, const struct record *record)
{
    if (record->stall_count)
        list_write(emit_key(out, key), STALL_LIST, record->stalls, record->stall_count, record);
}

static enum error read_stalls(struct record *record, struct text value)
{
    void *items = NULL;
    enum error error = list_read(value, STALL_LIST, &items, &record->stall_count, record);
    record->stalls = items;
    return error;
}

/* Whether the line's `model` is the reply's, because the request named none. */
static void write_model_origin(struct buf *out, const char *key, const struct record *record)
{
    if (!record->model.data && record->response_model.data)
        emit_bool(emit_key(out, key), true);
}

static enum error read_model_origin(struct record *record, struct text value)
{
    if (skim_is_true(value))
        record->model = NO_TEXT;
    return NO_ERROR;
}

/* Only where it tells how large a context the prompt needed. */
static void write_request_bytes(struct buf *out, const char *key, const struct record *record)
{
    bool may_not_have_fit =
        record->prompt_truncated == TRISTATE_TRUE || record->outcome == OUTCOME_ERROR;
    if (may_not_have_fit && record->demand.body_bytes > 0)
        emit_count(emit_key(out, key), record->demand.body_bytes);
}

static enum error read_request_bytes(struct record *record, struct text value)
{
    static const struct member stored = {"request_bytes", STORED(COUNT, demand.body_bytes)};
    return member_read(&stored, value, record, record);
}

static const struct member detail_members[] = {
    {"parent_span_id", STORED(ID, caller_span_id)},
    {"server_span_id", STORED(ID, server_span_id)},
    {"trace_flags", STORED(CODE, trace_flags)},
    {"tracestate", STORED(TEXT, tracestate)},
    {"method", STORED(TEXT, method)},
    {"path", STORED(TEXT, path)},
    {"query", STORED(TEXT, query)},
    {"http_version", STORED(STRING, http_version)},
    {"client_address", STORED(TEXT, client_address)},
    {"upload_s", STORED(INSTANT, timeline.start_ns)},
    {"provider", STORED(STRING, provider)},
    {"stream_mismatch", STORED(BOOL, stream_mismatch)},
    {"n", STORED(COUNT, choices_per_prompt)},
    {"temperature", STORED(DOUBLE, temperature)},
    {"top_p", STORED(DOUBLE, top_p)},
    {"top_k", STORED(COUNT, top_k)},
    {"seed", STORED(TEXT, seed)},
    {"output_type", ENUM_OF(record, output_type, output_type_names)},
    {"request_bytes", MEMBER_CUSTOM, .write = write_request_bytes, .read = read_request_bytes},
    {"requested_context_tokens", STORED(COUNT, demand.context_tokens)},
    {"extra_work", ENUM_OF(record, demand.extra_work, extra_work_names)},
    {"error_cause", ENUM_OF(record, error_cause, cause_names)},
    {"refused_tokens", STORED(COUNT, refused_tokens)},
    {"queued_behind", STORED(COUNT, queued_behind)},
    {"slot_holders", MEMBER_CUSTOM, .write = write_holders, .read = read_holders},
    {"engine_run_id", STORED(ID, engine.run_id)},
    {"engine_state", MEMBER_CUSTOM, .write = engine_conditions_write,
     .read = engine_conditions_read},
    {"engine_url", STORED(STRING, engine.url)},
    {"engine_host", STORED(STRING, engine.host)},
    {"engine_port", STORED(CODE, engine.port)},
    {"engine_request_id", STORED(TEXT, engine_request_id)},
    {"engine_status", STORED(CODE, engine_status)},
    {"response_id", STORED(TEXT, response_id)},
    {"response_model", STORED(TEXT, response_model)},
    {"model_from_reply", MEMBER_CUSTOM, .write = write_model_origin, .read = read_model_origin},
    {"previous_trace_id", STORED(ID, cache_miss.previous.trace_id)},
    {"previous_span_id", STORED(ID, cache_miss.previous.span_id)},
    {"cache_miss", MEMBER_CUSTOM, .write = cache_miss_write_evidence,
     .read = cache_miss_read_evidence},
    {"cache_written_tokens", STORED(COUNT, tokens.cache_written)},
    {"reasoning_tokens", STORED(COUNT, tokens.reasoning)},
    {"max_stall_at_s", STORED(INSTANT, max_stall_start_ns)},
    {"stalls", MEMBER_CUSTOM, .write = write_stalls, .read = read_stalls},
    {"choice_count", STORED(COUNT, choice_count)},
    {"choices", MEMBER_CUSTOM, .write = write_choices, .read = read_choices},
};

void record_detail_write(struct buf *out, const char *key, const struct record *record)
{
    members_write(emit_key(out, key), detail_members, ARRAY_COUNT(detail_members), record, record);
}

enum error record_detail_read(struct record *record, struct text value)
{
    return members_read(value, detail_members, ARRAY_COUNT(detail_members), record, record);
}

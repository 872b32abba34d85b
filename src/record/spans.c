#include "record/spans.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>

#include "preview.h"

enum {
    UPPER_SPANS = 2, /* the server span and the client span, which come before the phases */
    SCRATCH_BYTES = 16 * MAX_LABEL_BYTES,
    FLAG_REMOTENESS_KNOWN = 0x100,
    FLAG_PARENT_IS_REMOTE = 0x200,
};

struct phase_span {
    enum stage_kind kind;
    struct stage stage;
    int64_t choice; /* UNKNOWN unless there are several */
};

struct plan {
    struct phase_span spans[STAGE_COUNT + MAX_DECODE_SPANS];
    size_t count;
    int64_t omitted_choices;
};

static void plan_choices(struct plan *plan, const struct record *record)
{
    size_t limit = plan->count + MAX_DECODE_SPANS;
    plan->omitted_choices = record->choice_count - (int64_t)record->tracked_choices;
    for (size_t i = 0; i < record->tracked_choices; i++) {
        const struct choice *choice = &record->choices[i];
        if (!choice->first_output_ns)
            continue;
        bool was_cut = record->outcome != OUTCOME_OK && !choice->finished;
        struct stage stage = {TIMING_WIRE, choice->first_output_ns,
                              was_cut ? record->end_ns : choice->last_output_ns, UNKNOWN};
        if (plan->count < limit)
            plan->spans[plan->count++] = (struct phase_span){STAGE_DECODE, stage, (int64_t)i};
        else
            plan->omitted_choices++;
    }
}

/* The engine's own spans are passed on whole, so where they show a stage, ours is left out. */
static bool is_shown_by_engine(const struct record *record, enum stage_kind kind)
{
    return record->stages_shown_by_engine & 1U << kind;
}

/* The engine's span does not cover a wait for a slot here. */
static void plan_slot_wait(struct plan *plan, const struct record *record)
{
    struct stage stage = {TIMING_WIRE, record->timeline.start_ns, record->dispatch_ns, UNKNOWN};
    if (record->slot_holder_count || record->queued_behind > 0)
        plan->spans[plan->count++] = (struct phase_span){STAGE_QUEUE, stage, UNKNOWN};
}

static void plan_phase_spans(struct plan *plan, const struct record *record)
{
    plan->count = 0;
    plan->omitted_choices = 0;
    for (enum stage_kind kind = 0; kind < STAGE_COUNT; kind++) {
        const struct stage *stage = &record->timeline.stages[kind];
        bool is_shown = is_shown_by_engine(record, kind);
        if (is_shown && kind == STAGE_QUEUE)
            plan_slot_wait(plan, record);
        if (is_shown || stage->source == TIMING_ABSENT)
            continue;
        if (kind == STAGE_DECODE && record->choice_count > 1)
            plan_choices(plan, record);
        else
            plan->spans[plan->count++] = (struct phase_span){kind, *stage, UNKNOWN};
    }
}

/* 1 for a record from a log of the first release, whose lines do not describe the server span. */
static size_t missing_spans(const struct record *record)
{
    return span_id_is_zero(&record->server_span_id) && !record->method.data;
}

size_t spans_count(const struct record *record)
{
    if (record->type == REQUEST_OTHER)
        return 1;
    struct plan plan;
    plan_phase_spans(&plan, record);
    return UPPER_SPANS + plan.count - missing_spans(record);
}

/* A span, and the memory that it borrows. */
struct draft {
    struct span span;
    struct attribute attributes[MAX_SPAN_ATTRIBUTES];
    struct span_event event;
    struct text finish_reasons[MAX_TRACKED_CHOICES];
    size_t scratch_used;
    char scratch[SCRATCH_BYTES];
    char input[PREVIEW_BYTES], output[PREVIEW_BYTES];
    char error[MAX_LABEL_BYTES + sizeof(": ") + MAX_ERROR_MESSAGE_BYTES];
};

static inline struct attribute *add(struct span *span, const char *key, enum value_type type)
{
    assert(span->attribute_count < MAX_SPAN_ATTRIBUTES);
    struct attribute *attribute = &span->attributes[span->attribute_count++];
    attribute->key = text_of(key);
    attribute->type = type;
    return attribute;
}

/* These add nothing for a value that is unknown. */
static inline void add_text(struct span *span, const char *key, struct text value)
{
    if (value.data)
        add(span, key, VALUE_TEXT)->text = value;
}

static inline void add_string(struct span *span, const char *key, const char *value)
{
    add_text(span, key, text_of(value));
}

static inline void add_count(struct span *span, const char *key, int64_t value)
{
    if (value != UNKNOWN)
        add(span, key, VALUE_INT)->integer = value;
}

static inline void add_seconds(struct span *span, const char *key, int64_t ns)
{
    if (ns != UNKNOWN)
        add(span, key, VALUE_SECONDS)->integer = ns;
}

static inline void add_double(struct span *span, const char *key, double value)
{
    if (!isnan(value))
        add(span, key, VALUE_DOUBLE)->real = value;
}

/* Joins the three in the draft's scratch space. Gives `first` alone if `second` is absent. */
static struct text join(struct draft *draft, struct text first, const char *joint,
                        struct text second)
{
    const struct text pieces[] = {first, text_of(joint), second};
    struct text joined = {draft->scratch + draft->scratch_used, 0};
    for (size_t i = 0; second.data && i < ARRAY_COUNT(pieces); i++) {
        struct text piece = text_clip(pieces[i], sizeof(draft->scratch) - draft->scratch_used);
        if (piece.len)
            memcpy(draft->scratch + draft->scratch_used, piece.data, piece.len);
        draft->scratch_used += piece.len;
        joined.len += piece.len;
    }
    return second.data ? joined : first;
}

static struct span *begin(struct draft *draft, const struct record *record, enum span_kind kind,
                          struct span_id id, struct span_id parent, int64_t start_ns,
                          int64_t end_ns)
{
    bool has_remote_parent = kind == SPAN_SERVER && !span_id_is_zero(&parent);
    draft->scratch_used = 0;
    draft->span = (struct span){
        .trace_id = record->trace_id,
        .id = id,
        .parent_id = parent,
        .tracestate = record->tracestate,
        .flags = record->trace_flags | FLAG_REMOTENESS_KNOWN |
                 (has_remote_parent ? FLAG_PARENT_IS_REMOTE : 0U),
        .kind = kind,
        .start_unix_ns = start_ns + record->unix_offset_ns,
        .end_unix_ns = end_ns + record->unix_offset_ns,
        .attributes = draft->attributes,
    };
    return &draft->span;
}

/* The record's error, and then the engine's message if that was captured. */
static struct text describe_error(struct draft *draft, const struct span_group *group)
{
    struct text error = group->record->error.data ? group->record->error : TEXT("");
    const char *message = span_group_content(group)->error_message;
    if (!message || !message[0])
        return error;
    snprintf(draft->error, sizeof(draft->error), "%.*s: %s", (int)error.len, error.data, message);
    return text_of(draft->error);
}

static void add_ending(struct draft *draft, const struct span_group *group, bool is_error)
{
    const struct record *record = group->record;
    struct span *span = &draft->span;
    add_text(span, "tracecar.request.id", record->request_id);
    add_string(span, "tracecar.outcome", outcome_names[record->outcome]);
    add_string(span, "tracecar.phase", phase_names[record->phase]);
    add_string(span, "tracecar.kept", keep_reason_names[record->kept_for]);
    if (is_error) {
        add_text(span, "error.type", record->error_type);
        span->error = describe_error(draft, group);
    }
}

static bool is_known_method(struct text method)
{
    static const char *const known[] = {"POST",    "GET",   "HEAD",  "PUT",     "DELETE",
                                        "OPTIONS", "PATCH", "TRACE", "CONNECT", "QUERY"};
    for (size_t i = 0; i < ARRAY_COUNT(known); i++) {
        if (text_is(method, known[i]))
            return true;
    }
    return false;
}

/* Phoenix and MLflow list a trace by these two attributes of its root. They are OpenInference's:
 * with a gen_ai one, the root would count as a second call of the model. */
static void add_previews(struct draft *draft, const struct content *content)
{
    if (content->input_messages)
        add_text(&draft->span, "input.value", preview_input(draft->input, content->input_messages));
    if (content->output_messages)
        add_text(&draft->span, "output.value",
                 preview_output(draft->output, content->output_messages));
}

static void fill_server_span(struct draft *draft, const struct span_group *group)
{
    const struct record *record = group->record;
    bool known_method = is_known_method(record->method);
    struct span *span = begin(draft, record, SPAN_SERVER, record->server_span_id,
                              record->caller_span_id, record->arrival_ns, record->end_ns);
    span->name =
        join(draft, known_method ? record->method : TEXT("HTTP"), " ", text_of(record->route));
    add_text(span, "http.request.method", known_method ? record->method : TEXT("_OTHER"));
    add_text(span, "http.request.method_original", known_method ? NO_TEXT : record->method);
    add_string(span, "http.route", record->route);
    add_count(span, "http.response.status_code", record->status ? record->status : UNKNOWN);
    add_string(span, "url.scheme", "http");
    add_text(span, "url.path", record->path);
    add_text(span, "url.query", record->query);
    add_string(span, "network.protocol.version", record->http_version);
    add_text(span, "client.address", record->client_address);
    add_text(span, "user_agent.original", record->user_agent);
    /* To a server, a 4xx is the client's mistake. */
    add_ending(draft, group, record->outcome == OUTCOME_ERROR && record->status / 100 != 4);
    if (span_id_is_zero(&record->caller_span_id))
        add_previews(draft, span_group_content(group));
}

static void add_engine_address(struct draft *draft, const struct record *record)
{
    struct span *span = &draft->span;
    struct text path = text_starts_with(record->path, TEXT("/")) ? record->path : NO_TEXT;
    struct text url = join(draft, text_of(record->engine.url), "", path);
    add_text(span, "http.request.method", record->method);
    add_count(span, "http.response.status_code",
              record->engine_status ? record->engine_status : UNKNOWN);
    add_string(span, "server.address", record->engine.host);
    add_count(span, "server.port", record->engine.port ? record->engine.port : UNKNOWN);
    add_text(span, "url.full", join(draft, url, "?", record->query));
}

static void add_request(struct span *span, const struct record *record)
{
    add_string(span, "gen_ai.operation.name", request_type_names[record->type]);
    add_string(span, "gen_ai.provider.name", record->provider);
    add_text(span, "gen_ai.request.model", record->model);
    add(span, "gen_ai.request.stream", VALUE_BOOL)->integer =
        record->stream != record->stream_mismatch;
    add_count(span, "gen_ai.request.max_tokens", record->max_tokens);
    if (record->choices_per_prompt != 1)
        add_count(span, "gen_ai.request.choice.count", record->choices_per_prompt);
    add_double(span, "gen_ai.request.temperature", record->temperature);
    add_double(span, "gen_ai.request.top_p", record->top_p);
    add_count(span, "gen_ai.request.top_k", record->top_k);
    int64_t seed;
    if (text_to_int(record->seed, &seed))
        add(span, "gen_ai.request.seed", VALUE_INT)->integer = seed;
    add_string(span, "gen_ai.output.type", output_type_names[record->output_type]);
    add_text(span, "gen_ai.conversation.id", record->session_id);
    add_count(span, "tracecar.turn.id", record->turn_id);
    add_text(span, "tracecar.caller", record->caller);
    add_text(span, "tracecar.client", record->client);
    add_text(span, "tracecar.agent.id", record->agent_id);
    add_text(span, "tracecar.request.engine_id", record->engine_request_id);
}

/* How many choices were to give a reason; 0 if none gave one and no generation was cut short. */
static size_t count_finish_reasons(const struct record *record)
{
    bool is_generation = record->type == REQUEST_CHAT || record->type == REQUEST_TEXT_COMPLETION;
    bool has_reason = false;
    for (size_t i = 0; i < record->tracked_choices; i++)
        has_reason |= record->choices[i].finish_reason.data != NULL;
    if (record->outcome == OUTCOME_OK || !is_generation || !record->first_output_ns)
        return has_reason ? record->tracked_choices : 0;
    int64_t count = record->choices_per_prompt > 1 ? record->choices_per_prompt : 1;
    if (count < record->choice_count)
        count = record->choice_count;
    return count < MAX_TRACKED_CHOICES ? (size_t)count : MAX_TRACKED_CHOICES;
}

/* Each keeps its choice's position, so one that never came is "error", as the conventions ask. */
static void add_finish_reasons(struct draft *draft, const struct record *record)
{
    size_t count = count_finish_reasons(record);
    if (!count)
        return;
    for (size_t i = 0; i < count; i++) {
        struct text given =
            i < record->tracked_choices ? record->choices[i].finish_reason : NO_TEXT;
        draft->finish_reasons[i] = given.data ? given : TEXT("error");
    }
    struct attribute *reasons = add(&draft->span, "gen_ai.response.finish_reasons", VALUE_TEXTS);
    reasons->texts.items = draft->finish_reasons;
    reasons->texts.count = count;
}

static void add_response(struct draft *draft, const struct record *record, const struct plan *plan)
{
    struct span *span = &draft->span;
    const struct token_counts *tokens = &record->tokens;
    add_text(span, "gen_ai.response.id", record->response_id);
    add_text(span, "gen_ai.response.model", record->response_model);
    add_finish_reasons(draft, record);
    add_seconds(span, "gen_ai.response.time_to_first_chunk", record_ttft_ns(record));
    add_count(span, "gen_ai.usage.input_tokens", tokens->input);
    add_count(span, "gen_ai.usage.output_tokens", tokens->output);
    add_count(span, "gen_ai.usage.cache_read.input_tokens", tokens->cached);
    add_count(span, "gen_ai.usage.cache_write.input_tokens", tokens->cache_written);
    /* Its name up to version 1.41 of the conventions, which Phoenix and Langfuse still read. They
     * do not know the new one. */
    add_count(span, "gen_ai.usage.cache_creation.input_tokens", tokens->cache_written);
    add_count(span, "gen_ai.usage.reasoning.output_tokens", tokens->reasoning);
    add_seconds(span, "tracecar.tpot_s", record->timeline.tpot_ns);
    add_count(span, "tracecar.output.chunks", record->output_chunks);
    if (record->client_blocked_ns > 0)
        add_seconds(span, "tracecar.client_blocked_s", record->client_blocked_ns);
    if (plan->omitted_choices)
        add_count(span, "tracecar.choices.omitted", plan->omitted_choices);
}

static void add_stall(struct draft *draft, const struct record *record)
{
    if (!record->max_stall_start_ns || record->max_stall_ns == UNKNOWN)
        return;
    draft->event = (struct span_event){
        "longest_stall",
        record->max_stall_start_ns + record->unix_offset_ns,
        {TEXT("tracecar.stall.duration_s"), VALUE_SECONDS, .integer = record->max_stall_ns},
    };
    draft->span.event = &draft->event;
}

static void add_cache_miss(struct span *span, const struct cache_miss *miss)
{
    add_text(span, "tracecar.cache.previous_request_id", miss->previous_request_id);
    add_string(span, "tracecar.cache.miss_reason", miss_reason_names[miss->reason]);
    add_string(span, "tracecar.cache.miss_detail", miss_detail_names[miss->detail]);
    add_text(span, "tracecar.cache.miss_at", miss->at);
    add_count(span, "tracecar.cache.miss_offset", miss->offset);
    add_count(span, "tracecar.cache.miss_bytes", miss->bytes);
    add_count(span, "tracecar.cache.missed_tokens", miss->missed_tokens);
    span->links = &miss->previous;
    span->link_count = !span_id_is_zero(&miss->previous.span_id);
}

static void fill_client_span(struct draft *draft, const struct span_group *group,
                             const struct plan *plan)
{
    const struct record *record = group->record;
    struct span *span = begin(draft, record, SPAN_CLIENT, record->engine_span_id,
                              record->server_span_id, record->timeline.start_ns, record->end_ns);
    span->name = join(draft, text_of(request_type_names[record->type]), " ", record->model);
    add_engine_address(draft, record);
    add_request(span, record);
    add_response(draft, record, plan);
    add_cache_miss(span, &record->cache_miss);
    if (record->prompt_truncated == TRISTATE_TRUE)
        add(span, "tracecar.prompt.truncated", VALUE_BOOL)->integer = true;
    const struct content *content = span_group_content(group);
    add_string(span, "gen_ai.tool.definitions", content->tool_definitions);
    add_string(span, "gen_ai.system_instructions", content->system_instructions);
    add_string(span, "gen_ai.input.messages", content->input_messages);
    add_string(span, "gen_ai.output.messages", content->output_messages);
    if (content->truncated)
        add(span, "tracecar.content.truncated", VALUE_BOOL)->integer = true;
    add_ending(draft, group, record->outcome == OUTCOME_ERROR);
    if (is_shown_by_engine(record, STAGE_DECODE))
        add_stall(draft, record);
}

/* The first decode span that was running when the longest stall began. */
static bool owns_stall(const struct record *record, const struct plan *plan, size_t position)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct phase_span *span = &plan->spans[i];
        if (span->kind == STAGE_DECODE &&
            (span->choice == UNKNOWN || (span->stage.start_ns <= record->max_stall_start_ns &&
                                         record->max_stall_start_ns <= span->stage.end_ns)))
            return i == position;
    }
    return false;
}

/* Computed, so that the store and the exporter give a phase the same id without keeping it. */
static struct span_id phase_span_id(const struct record *record, size_t position)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    struct span_id id;
    uint64_t bits;
    memcpy(&bits, &record->engine_span_id, sizeof(bits));
    bits += golden_ratio * (position + 1);
    if (!bits)
        bits = 1; /* an id of zero is invalid */
    memcpy(&id, &bits, sizeof(id));
    return id;
}

static void fill_phase_span(struct draft *draft, const struct record *record,
                            const struct plan *plan, size_t position)
{
    const struct phase_span *phase = &plan->spans[position];
    const struct stage *stage = &phase->stage;
    struct span *span = begin(draft, record, SPAN_INTERNAL, phase_span_id(record, position),
                              record->engine_span_id, stage->start_ns, stage->end_ns);
    span->name = text_of(stage_names[phase->kind]);
    add_string(span, "tracecar.timing.source", timing_source_names[stage->source]);
    if (stage_was_cut(stage))
        add_seconds(span, "tracecar.timing.reported_s", stage->reported_ns);
    add_count(span, "tracecar.choice.index", phase->choice);
    if (phase->kind == STAGE_QUEUE) {
        add_count(span, "tracecar.queue.ahead", record->queued_behind);
        span->links = record->slot_holders;
        span->link_count = record->slot_holder_count;
    }
    if (phase->kind == STAGE_DECODE && owns_stall(record, plan, position))
        add_stall(draft, record);
}

void spans_derive(const struct span_group *group, size_t first, size_t count, span_visitor *visit,
                  void *context)
{
    struct draft draft;
    struct plan plan;
    plan_phase_spans(&plan, group->record);
    first += missing_spans(group->record);
    for (size_t i = first; i < first + count && i < UPPER_SPANS + plan.count; i++) {
        if (i == 0)
            fill_server_span(&draft, group);
        else if (i == 1)
            fill_client_span(&draft, group, &plan);
        else
            fill_phase_span(&draft, group->record, &plan, i - UPPER_SPANS);
        visit(context, &draft.span);
    }
}

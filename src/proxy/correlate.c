/* A request's ids: reads them from its head or generates them, and writes the headers that pass
 * them to the engine and to the client. */
#include "base/skim.h"
#include "http/fields.h"
#include "io/random.h"
#include "recording.h"
#include "sessions.h"

enum {
    GENERATED_ID_BYTES = 16
};

/* Any value may be a credential, and so may an argument with no value. */
static struct text keep_redacted_query(struct record *record, struct text query)
{
    struct buf redacted = BUF(MAX_HEAD_BYTES);
    while (query.data && redacted.len <= MAX_LABEL_BYTES) {
        struct text value = text_split(&query, '&');
        struct text name = text_split(&value, '=');
        if (value.data) {
            buf_add(&redacted, name);
            buf_putc(&redacted, '=');
        }
        buf_puts(&redacted, query.data ? "REDACTED&" : "REDACTED");
    }
    struct text kept = record_keep(record, buf_text(&redacted));
    buf_fini(&redacted);
    return kept;
}

static void set_route(struct recording *recording, const struct route *route)
{
    recording->route = route;
    recording->record->route = route->name;
    recording->record->type = route->type;
    recording->record->provider = route->provider;
}

static void read_target(struct recording *recording, struct record *record,
                        const struct request_head *head)
{
    struct text query = request_head_origin_form(head->target), model;
    struct text path = text_split(&query, '?');
    record->method = record_keep(record, head->method);
    record->path = record_keep(record, path);
    if (query.len)
        record->query = keep_redacted_query(record, query);

    struct buf decoded = BUF(MAX_HEAD_BYTES);
    const struct route *route =
        route_find(head->method, request_head_routed_path(head->target, &decoded), &model);
    if (route) {
        set_route(recording, route);
        record->model = record_keep(record, model);
    }
    buf_fini(&decoded);
}

static void read_tracestate(struct buf *tracestate, const struct request_head *head)
{
    struct buf joined = BUF(MAX_HEAD_BYTES);
    request_head_join(head, TEXT("tracestate"), &joined);
    tracestate_clean(tracestate, buf_text(&joined));
    buf_fail(tracestate, joined.error);
    buf_fini(&joined);
}

static void send_context(struct buf *fields, const struct trace_context *context,
                         const struct buf *tracestate)
{
    char value[TRACEPARENT_BYTES];
    traceparent_format(context, value);
    if (tracestate->len)
        fields_add(fields, TEXT("tracestate"), buf_text(tracestate));
    fields_add(fields, TEXT("traceparent"), (struct text){value, sizeof(value)});
    buf_fail(fields, tracestate->error);
}

/* Keeps as many whole members as fit. A sampling threshold that we set is in the first member, so
 * it is never cut off. */
static struct text keep_tracestate(struct record *record, struct text list)
{
    if (list.len > MAX_LABEL_BYTES) {
        list.len = MAX_LABEL_BYTES;
        while (list.len && list.data[list.len] != ',')
            list.len--;
    }
    return list.len ? record_keep(record, list) : NO_TEXT;
}

static void mint_span_id(struct span_id *id)
{
    do
        random_fill(id, sizeof(*id));
    while (span_id_is_zero(id));
}

/* Decides whether our spans are sampled, and makes one of them the engine's parent. */
static void continue_trace(struct record *record, const struct proxy_config *config,
                           const struct trace_context *parent, struct text tracestate,
                           struct buf *fields)
{
    bool is_probe = record->route && record->type == REQUEST_OTHER;
    bool parent_is_sampled = parent && parent->flags & TRACE_FLAG_SAMPLED;
    struct sampling_decision sampling = NOT_SAMPLED;
    if (!is_probe || parent_is_sampled)
        sampling = sampler_decide(&config->sampler, &record->trace_id, parent, tracestate);
    record->recorded = sampling.sampled || config->records_unsampled;
    record->trace_flags |= sampling.sampled ? TRACE_FLAG_SAMPLED : 0;

    struct trace_context outgoing = {
        record->trace_id,
        record->type == REQUEST_OTHER ? record->server_span_id : record->engine_span_id,
        record->trace_flags,
    };
    struct buf stamped = BUF(MAX_HEAD_BYTES);
    tracestate_set_threshold(&stamped, tracestate, sampling.threshold);
    record->tracestate = keep_tracestate(record, buf_text(&stamped));
    send_context(fields, &outgoing, &stamped);
    buf_fini(&stamped);
}

static void read_trace_context(struct record *record, const struct request_head *head,
                               const struct proxy_config *config, struct buf *fields)
{
    struct trace_context parent;
    struct buf tracestate = BUF(MAX_HEAD_BYTES);
    size_t count;
    struct text header = request_head_find(head, TEXT("traceparent"), &count);
    bool has_parent = count == 1 && traceparent_parse(&parent, header);
    if (has_parent) {
        record->trace_id = parent.trace_id;
        record->caller_span_id = parent.span_id;
        record->trace_flags = parent.flags & TRACE_FLAG_RANDOM;
        read_tracestate(&tracestate, head);
        buf_fail(fields, tracestate.error);
    } else {
        /* A new trace does not claim the random flag: some OpenTelemetry releases reject 03. */
        random_fill(&record->trace_id, sizeof(record->trace_id));
    }
    mint_span_id(&record->server_span_id);
    mint_span_id(&record->engine_span_id);

    /* With tracing disabled, the engine gets the caller's context or none. A context that we made
     * up would overrule the engine's own sampler. */
    if (!config->tracing_disabled)
        continue_trace(record, config, has_parent ? &parent : NULL, buf_text(&tracestate), fields);
    else if (has_parent)
        send_context(fields, &parent, &tracestate);
    buf_fini(&tracestate);
}

static void read_request_id(struct recording *recording, struct record *record,
                            const struct request_head *head)
{
    struct text given = request_head_find(head, TEXT("x-request-id"), NULL);
    if (given.len && field_value_is_valid(given)) {
        buf_add(&recording->request_id, given);
    } else {
        uint8_t bytes[GENERATED_ID_BYTES];
        random_fill(bytes, sizeof(bytes));
        buf_add_hex(&recording->request_id, bytes, sizeof(bytes));
        recording->has_generated_id = true;
    }
    record->request_id = record_keep(record, buf_text(&recording->request_id));
}

static void read_session(struct record *record, const struct request_head *head,
                         const struct identity_config *config)
{
    int64_t turn;
    if (text_to_int(request_head_find(head, TEXT("x-turn-id"), NULL), &turn) && turn >= 0)
        record->turn_id = turn;
    identity_read_head(record, config, head);
}

void correlate_request(struct recording *recording, const struct request_head *head,
                       struct buf *fields)
{
    struct record *record = recording->record;
    record->http_version = text_is(head->version, "HTTP/1.0") ? "1.0" : "1.1";
    record->client_address = record_keep(record, head->client_address);
    record->user_agent = record_keep(record, request_head_find(head, TEXT("user-agent"), NULL));

    read_target(recording, record, head);
    read_trace_context(record, head, recording->recorder->config, fields);
    read_request_id(recording, record, head);
    if (record->type != REQUEST_OTHER || head->wants_websocket)
        read_session(record, head, &recording->recorder->config->observer.identity);
}

void correlate_count_session_turn(struct recording *recording)
{
    struct record *record = recording->record;
    if (record->session_id.len && record->type != REQUEST_OTHER)
        record->turn_id =
            sessions_take_turn(recording->recorder->sessions, record->session_id, record->turn_id);
}

void correlate_turn(struct recording *recording, const struct recording *connection,
                    const struct route *route, bool is_first)
{
    const struct record *from = connection->record;
    struct record *record = recording->record;
    set_route(recording, route);
    record->trace_id = from->trace_id;
    record->caller_span_id = from->server_span_id;
    mint_span_id(&record->server_span_id);
    mint_span_id(&record->engine_span_id);
    record->recorded = from->recorded;
    record->trace_flags = from->trace_flags;
    record->tracestate = record_keep(record, from->tracestate);
    record->request_id = record_keep(record, from->request_id);
    record->session_id = record_keep(record, from->session_id);
    record->caller = record_keep(record, from->caller);
    record->client = from->client;
    record->agent_id = record_keep(record, from->agent_id);
    record->identity = from->identity;
    record->turn_id = is_first ? from->turn_id : UNKNOWN;
    record->method = record_keep(record, from->method);
    record->path = record_keep(record, from->path);
    record->query = record_keep(record, from->query);
    record->user_agent = record_keep(record, from->user_agent);
    record->client_address = record_keep(record, from->client_address);
    record->http_version = from->http_version;
}

static const char *engine_id_prefix(const struct recording *recording)
{
    const char *prefix = recording->route->engine_id_prefix;
    return prefix ? prefix : recording->recorder->config->generate_id_prefix;
}

/* vLLM prefers the header to a request_id in the body, so a generated id must not be sent with one.
 * False if the body has none. */
static bool use_id_in_body(struct recording *recording, struct text body)
{
    if (!recording->observer)
        return body.len <= MIB && skim_is_string(skim_member(body, "request_id"));
    struct record *record = recording->record;
    record->engine_request_id = observer_request_id(recording->observer);
    if (!record->engine_request_id.data)
        return false;
    if (recording->recorder->config->join_engine_spans)
        stash_register_fixed(recording->recorder->stash, &recording->attempt,
                             engine_id_prefix(recording), record->engine_request_id,
                             record->dispatch_ns);
    return true;
}

/* If the engine drops traceparent, its spans carry only the request id. For the join, the stash
 * therefore makes that id unique. */
void correlate_for_engine(struct recording *recording, struct text body, struct buf *fields)
{
    struct record *record = recording->record;
    struct text request_id = buf_text(&recording->request_id);
    if (recording->has_generated_id && use_id_in_body(recording, body))
        return;
    if (!recording->recorder->config->join_engine_spans || record->type == REQUEST_OTHER) {
        fields_add(fields, TEXT("X-Request-Id"), request_id);
        return;
    }
    struct buf engine_id = BUF(MAX_HEAD_BYTES);
    buf_add(&engine_id, request_id);
    stash_register(recording->recorder->stash, &recording->attempt, engine_id_prefix(recording),
                   &engine_id, record->dispatch_ns);
    if (engine_id.len > request_id.len)
        record->engine_request_id = record_keep(record, buf_text(&engine_id));
    fields_add(fields, TEXT("X-Request-Id"), buf_text(&engine_id));
    buf_fail(fields, engine_id.error);
    buf_fini(&engine_id);
}

void correlate_for_client(const struct recording *recording, struct text request_id,
                          struct buf *fields)
{
    char trace_id[2 * sizeof(struct trace_id)];
    hex_encode(trace_id, recording->record->trace_id.bytes, sizeof(struct trace_id));
    fields_add(fields, TEXT("X-Request-Id"), request_id);
    fields_add(fields, TEXT("X-Trace-Id"), (struct text){trace_id, sizeof(trace_id)});
}

#include "observe/observer.h"

#include <stdlib.h>

#include "base/prefetch.h"
#include "capture.h"
#include "observe/body.h"
#include "observe/dialects/dialect.h"
#include "prompt_measure.h"
#include "request.h"
#include "usage_filter.h"

enum {
    MAX_ESCAPE_BYTES = 6, /* the longest JSON escape for one byte of text */
    ACCEPTED = 202,
};

struct observer {
    const struct route *route;
    const struct observer_config *config;
    struct reading reading;
    struct framer framer;
    struct content content;
    size_t prompt_bytes; /* of the content, as counted in the allowance */
    struct body_format request_format;
    bool missed_request;
    enum framing declared_framing;
    bool declared_json;
    bool declared_length;
    bool awaits_first_byte; /* which settles the framing of what may be a stream */
    bool encoded;           /* the body is compressed, and so unreadable */
    bool refused;           /* the status is not 2xx */
    bool lost_message;      /* one was too large to read, or had no room */
    bool concluded;
    int64_t blocked_ns;
    int64_t blocked_before_output_ns;
    struct gaps gaps;

    bool asked_for_usage;
    struct usage_filter filter;
    bool may_restore;
    bool restores;
    struct restorer restorer;
};

/* By the path alone. Where it takes several types of request, the engine may read the body as
 * another type than we do. */
static bool may_have_additions(const struct route *route)
{
    return route->type == REQUEST_CHAT || route->type == REQUEST_TEXT_COMPLETION ||
           route->type == REQUEST_INFER || route->type == REQUEST_GENERATE_CONTENT;
}

struct observer *observer_new(const struct route *route, const struct observer_config *config,
                              struct record *record)
{
    struct observer *observer = calloc(1, sizeof(*observer));
    if (!observer)
        return NULL;
    observer->route = route;
    observer->config = config;
    observer->filter = USAGE_FILTER;
    observer->filter.moves_fingerprint = config->engine && config->engine->moves_fingerprint;
    record->resembled_engine = route->dialect->engine;
    observer->may_restore = config->undo.count && may_have_additions(route);
    restorer_init(&observer->restorer, &config->undo, record);
    reading_init(&observer->reading, record);
    return observer;
}

static void drop_content(struct observer *observer)
{
    allowance_shrink(observer->config->content_allowance, observer->prompt_bytes, 0);
    observer->prompt_bytes = 0;
    content_fini(&observer->content);
    transcript_free(observer->reading.transcript);
    observer->reading.transcript = NULL;
    free(observer->reading.error_message);
    observer->reading.error_message = NULL;
}

void observer_free(struct observer *observer)
{
    if (!observer)
        return;
    framer_fini(&observer->framer);
    drop_content(observer);
    buf_fini(&observer->filter.bytes);
    restorer_fini(&observer->restorer);
    free(observer);
}

void observer_prefetch(const struct observer *observer)
{
    prefetch(observer, sizeof(*observer));
}

void observer_read_request_header(struct observer *observer, struct text name, struct text value)
{
    body_format_note(&observer->request_format, name, value);
    if (engine_is_resume_header(name))
        observer->reading.record->demand.may_resume = true;
}

/* Prompts may not use the last quarter of the allowance, which is kept for outputs under way. */
static void begin_capture(struct observer *observer, struct text json)
{
    const struct observer_config *config = observer->config;
    struct allowance *allowance = config->content_allowance;
    capture_prompt(&observer->content, json, config->max_content_bytes);
    size_t bytes = content_bytes(&observer->content);
    if (allowance_grow(allowance, 0, bytes, allowance ? allowance->max_bytes / 4 : 0)) {
        observer->prompt_bytes = bytes;
    } else {
        content_fini(&observer->content);
        observer->content.truncated = true;
    }
    observer->reading.transcript = transcript_new(config->max_content_bytes, allowance);
}

static void read_request_json(struct observer *observer, struct text json)
{
    const struct observer_config *config = observer->config;
    struct reading *reading = &observer->reading;
    observer->route = route_for_body(observer->route, json);
    reading->record->type = observer->route->type;
    reading->record->provider = observer->route->provider;
    observer->missed_request = !request_read(reading, observer->route, json);
    if (atomic_load_explicit(&config->measures_prompts, memory_order_relaxed))
        prompt_measure(reading->record, json);
    if (config->capture_content && reading->record->recorded)
        begin_capture(observer, json);
    identity_read_body(observer->reading.record, &observer->config->identity, json);
}

/* Asking for usage makes some engines move `system_fingerprint` from each finish to the usage
 * event. We can put it back only in the last finish, so that works only with a single choice. */
static bool can_hide_usage(const struct observer *observer)
{
    return !observer->filter.moves_fingerprint || reading_expected_choices(&observer->reading) == 1;
}

const struct route *observer_read_request(struct observer *observer, struct buf *body)
{
    struct record *record = observer->reading.record;
    record->demand.body_bytes = (int64_t)body->len;
    if (body_is_plain(&observer->request_format)) {
        read_request_json(observer, buf_text(body));
        if (observer->config->request_usage && record->left_usage_unasked &&
            observer->reading.plain_prompt.data && can_hide_usage(observer))
            observer->asked_for_usage = request_ask_for_usage(body, observer->reading.plain_prompt);
        if (observer->config->request_usage)
            record->left_usage_unasked = false;
    } else {
        struct buf json = body_decode(&observer->request_format, buf_text(body));
        read_request_json(observer, buf_text(&json));
        record->left_usage_unasked = false;
        buf_fini(&json);
    }
    return observer->route;
}

bool observer_request_may_reach(const struct observer *observer, size_t body_len, size_t json_len)
{
    return body_len >= json_len || observer->request_format.encoding.len;
}

bool observer_reads_slowly(const struct observer *observer, size_t body_len)
{
    const struct observer_config *config = observer->config;
    bool is_only_skimmed = !config->capture_content && body_is_plain(&observer->request_format) &&
                           !atomic_load_explicit(&config->measures_prompts, memory_order_relaxed);
    return observer_request_may_reach(observer, body_len, is_only_skimmed ? MIB : 128 * KIB);
}

struct text observer_request_id(const struct observer *observer)
{
    return observer->reading.own_request_id;
}

struct text observer_request_encoding(const struct observer *observer)
{
    return observer->request_format.encoding;
}

void observer_read_header(struct observer *observer, struct text name, struct text value)
{
    if (text_is_nocase(name, "content-type")) {
        struct text type = text_trim(text_split(&value, ';'));
        observer->declared_json = text_is_nocase(type, "application/json");
        if (text_is_nocase(type, "text/event-stream"))
            observer->declared_framing = FRAMING_SSE;
        else if (text_is_nocase(type, "application/x-ndjson"))
            observer->declared_framing = FRAMING_NDJSON;
    } else if (text_is_nocase(name, "content-length")) {
        observer->declared_length = true;
    } else if (text_is_nocase(name, "content-encoding")) {
        observer->encoded = value.len && !text_is_nocase(value, "identity");
    } else if (text_is_nocase(name, "server")) {
        reading_note_sign(&observer->reading, SIGN_SERVER, value);
    } else if (observer->route->dialect->read_header) {
        observer->route->dialect->read_header(&observer->reading, name, value);
    }
}

static void set_framing(struct observer *observer, enum framing framing)
{
    struct reading *reading = &observer->reading;
    struct record *record = reading->record;
    size_t max_text_bytes = reading->transcript ? observer->config->max_content_bytes : 0;
    framer_fini(&observer->framer);
    framer_init(&observer->framer, framing, MAX_LABEL_BYTES + MAX_ESCAPE_BYTES * max_text_bytes);
    observer->framer.document.kept.allowance = observer->config->reading_allowance;
    if (!observer->refused) {
        reading->streamed = framing != FRAMING_WHOLE;
        /* A second call, once the first byte has corrected the framing, may undo the mismatch. */
        if (!observer->missed_request && reading->streamed != record->stream)
            record->stream_mismatch = !record->stream_mismatch;
        record->stream = reading->streamed;
    }
    record->output_chunks = reading->streamed && !observer->encoded ? 0 : UNKNOWN;
}

void observer_begin_reply(struct observer *observer, int status)
{
    struct reading *reading = &observer->reading;
    struct record *record = reading->record;
    observer->refused = status < 200 || status > 299;
    record->generated_nothing = status / 100 == 3 || status == ACCEPTED;

    /* Proxies that split prefill from decode label their streams as JSON. */
    enum framing framing = observer->declared_framing;
    bool is_sized_json = observer->declared_json && observer->declared_length;
    if (framing == FRAMING_WHOLE && record->stream && !observer->refused &&
        !(observer->declared_json && observer->encoded))
        framing = observer->route->dialect->stream_framing;
    if (framing == FRAMING_NDJSON && is_sized_json)
        framing = FRAMING_WHOLE;
    set_framing(observer, framing);

    bool may_be_events = observer->declared_json && !observer->refused &&
                         observer->route->dialect->stream_framing == FRAMING_SSE;
    observer->awaits_first_byte = framing == FRAMING_SSE || may_be_events;
    reading->missed = observer->encoded || status == ACCEPTED;
    if (framing != FRAMING_SSE || observer->encoded)
        observer->asked_for_usage = false;
    observer->restores = observer->may_restore && !observer->refused && !observer->encoded &&
                         (observer->declared_json || observer->declared_framing == FRAMING_SSE);
}

/* Content-Type can be wrong, so the first byte decides: events never begin as JSON does. */
static void look_at_first_byte(struct observer *observer, struct text bytes)
{
    size_t at = 0;
    while (at < bytes.len && bytes.data[at] && strchr(" \t\r\n", bytes.data[at]))
        at++;
    bytes = text_after(bytes, at);
    observer->awaits_first_byte = !bytes.len;
    if (observer->concluded || !bytes.len)
        return;
    if (observer->framer.framing != FRAMING_SSE) {
        if (bytes.data[0] == 'd' || bytes.data[0] == 'e') /* "data:" or "event:" */
            set_framing(observer, FRAMING_SSE);
    } else if (skim_is_object(bytes) || skim_is_array(bytes)) {
        bool has_lines = observer->route->dialect->stream_framing == FRAMING_NDJSON;
        set_framing(observer, has_lines ? FRAMING_NDJSON : FRAMING_WHOLE);
        observer->filter.passing_long_event = true;
    }
}

bool observer_edits_reply(const struct observer *observer)
{
    return observer->asked_for_usage || observer->restores;
}

void observer_note_blocked(struct observer *observer, int64_t blocked_ns)
{
    observer->blocked_ns += blocked_ns;
}

void observer_note_backlog(struct observer *observer, bool has_backlog)
{
    observer->reading.pacing.has_backlog = has_backlog;
}

/* `blocked_ns` is all the time for which the client has held the engine back so far. */
static void note_gap(struct observer *observer, int64_t now_ns, int64_t blocked_ns, int64_t min_ns)
{
    struct record *record = observer->reading.record;
    int64_t gap_ns =
        now_ns - record->last_output_ns - (blocked_ns - observer->blocked_before_output_ns);
    if (gap_ns < min_ns)
        return;
    stall_add_gap(&observer->gaps, (struct stall){record->last_output_ns, gap_ns});
    if (gap_ns > record->max_stall_ns) {
        record->max_stall_ns = gap_ns;
        record->max_stall_start_ns = record->last_output_ns;
    }
}

static void count_output(struct observer *observer, int64_t now_ns)
{
    struct reading *reading = &observer->reading;
    struct record *record = reading->record;
    record->output_chunks++;
    if (record->output_chunks == 1)
        record->first_output_ns = now_ns;
    else
        note_gap(observer, now_ns, observer->blocked_ns, 0);
    record->last_output_ns = now_ns;
    observer->blocked_before_output_ns = observer->blocked_ns;
    if (reading->has_first_choices_output)
        pacing_note_output(&reading->pacing, record, now_ns, reading->output_bytes,
                           reading_first_choices_tokens(reading));
}

static void read_frame(struct observer *observer, const struct frame *frame, int64_t now_ns)
{
    struct reading *reading = &observer->reading;
    reading->now_ns = now_ns;
    reading->has_output = reading->has_first_choices_output = reading->only_usage = false;
    reading->has_added_usage = false;
    reading->output_bytes = 0;
    /* The record is published at the end mark. Later events are ignored, or they would count only
     * when they happened to arrive in the same read. */
    if (frame->kind != FRAME_EVENT || observer->concluded || observer_saw_end_mark(observer))
        return;

    struct text document = text_trim(frame->data);
    observer->lost_message |= !frame->data.data;
    /* A batch that had to be shortened is not read, since its sums would look complete. */
    if (!frame->data.data || (frame->lost_items && skim_is_array(document)))
        observer->reading.missed = true;
    else if (frame->named_error || observer->refused)
        reading_fail(reading, document);
    else if (text_is(document, "[DONE]"))
        reading->end_mark = true;
    else
        observer->route->dialect->read_document(reading, document);

    if (reading->has_output)
        count_output(observer, now_ns);
}

static struct text restore(struct observer *observer, struct text bytes, bool is_last)
{
    if (!observer->restores)
        return bytes;
    bool is_streamed = observer->framer.framing != FRAMING_WHOLE;
    return restorer_pass(&observer->restorer, bytes, is_streamed, is_last);
}

struct text observer_read_body(struct observer *observer, struct text bytes, int64_t now_ns)
{
    if (observer->encoded)
        return bytes;
    if (observer->awaits_first_byte)
        look_at_first_byte(observer, bytes);
    usage_filter_begin(&observer->filter);
    for (struct text rest = bytes; rest.len;) {
        struct frame frame = framer_next(&observer->framer, rest);
        read_frame(observer, &frame, now_ns);
        if (observer->asked_for_usage)
            usage_filter_add(&observer->filter, &observer->reading, &frame,
                             (struct text){rest.data, frame.consumed});
        rest = text_after(rest, frame.consumed);
    }
    if (observer->asked_for_usage)
        bytes = usage_filter_released(&observer->filter);
    return restore(observer, bytes, false);
}

struct text observer_end_body(struct observer *observer, bool complete, int64_t now_ns)
{
    usage_filter_begin(&observer->filter);
    if (complete) {
        struct frame frame = framer_finish(&observer->framer);
        read_frame(observer, &frame, now_ns);
        usage_filter_release_all(&observer->filter);
    } else {
        usage_filter_release_whole_events(&observer->filter);
    }
    /* Where a reply broke off, the unfinished event or member may be what tracecar had added. */
    return restore(observer, usage_filter_released(&observer->filter), complete);
}

bool observer_saw_end_mark(const struct observer *observer)
{
    return observer->reading.end_mark && observer->reading.streamed;
}

enum observer_verdict observer_verdict(const struct observer *observer, bool body_complete)
{
    const struct reading *reading = &observer->reading;
    const struct route *route = observer->route;
    if (observer->refused)
        return VERDICT_UNDECIDED;
    if (reading->failed)
        return reading->rejected ? VERDICT_REJECTED : VERDICT_FAILED;
    /* An engine may ignore `n`, so fewer choices than were asked for are accepted once the body
     * ends. */
    bool none_to_come = body_complete || reading->end_mark ||
                        reading->seen_choices >= reading_expected_choices(reading);
    if (reading_all_finished(reading) && none_to_come)
        return VERDICT_FINISHED;
    /* On a route that takes several types of request, the reply may have shown another type. */
    bool has_sign = route_is_generation(route) && reading->record->type == route->type &&
                    !route->dialect->has_no_end_mark;
    return has_sign && !reading->missed ? VERDICT_UNFINISHED : VERDICT_UNDECIDED;
}

struct text observer_error_detail(const struct observer *observer)
{
    return observer->reading.error_detail;
}

static void keep_stalls(struct record *record, const struct gaps *gaps)
{
    size_t count = stall_count_in_gaps(gaps, record->choice_count);
    if (!count)
        return;
    record->stalls = record_alloc(record, count * sizeof(struct stall));
    if (!record->stalls)
        return;
    memcpy(record->stalls, gaps->longest, count * sizeof(struct stall));
    record->stall_count = count;
}

/* A message that could not be read may have held output, so the times from the wire are dropped. A
 * request that did not end well keeps its first output, which shows the phase that it reached. */
static void drop_wire_times(struct observer *observer)
{
    struct record *record = observer->reading.record;
    observer->content.truncated |= observer->reading.transcript != NULL;
    observer->gaps = (struct gaps){0};
    record->output_chunks = record->max_stall_ns = UNKNOWN;
    if (record->outcome != OUTCOME_OK)
        return;
    record->first_output_ns = record->last_output_ns = 0;
    for (size_t i = 0; i < record->tracked_choices; i++)
        record->choices[i].first_output_ns = record->choices[i].last_output_ns = 0;
}

/* The silence after a stream's last output is a gap too. If the stream finished, a short one is
 * only the time that its closing events took. */
static void note_last_gap(struct observer *observer)
{
    const struct record *record = observer->reading.record;
    int64_t blocked_ns = record->client_blocked_ns == UNKNOWN ? 0 : record->client_blocked_ns;
    bool has_finished = record->outcome == OUTCOME_OK || reading_all_finished(&observer->reading);
    if (record->first_output_ns)
        note_gap(observer, record->end_ns, blocked_ns, has_finished ? MIN_STALL_NS : 0);
}

void observer_digest_reply(struct observer *observer)
{
    observer->reading.digests_reply = true;
}

struct reply_digest observer_reply_digest(const struct observer *observer)
{
    const struct reading *reading = &observer->reading;
    bool is_whole =
        reading->record->outcome == OUTCOME_OK && !reading->missed && !observer->lost_message;
    return is_whole && reading->record->choice_count <= 1 ? reading->digest
                                                          : (struct reply_digest){0};
}

void observer_conclude(struct observer *observer, struct content *content)
{
    struct reading *reading = &observer->reading;
    struct record *record = reading->record;
    observer->concluded = true;
    note_last_gap(observer);
    if (observer->lost_message)
        drop_wire_times(observer);
    reading_settle(reading);
    keep_stalls(record, &observer->gaps);
    transcript_write(reading->transcript, record, &observer->content);
    *content = observer->content;
    content->error_message = reading->error_message;
    reading->error_message = NULL;
    observer->content = (struct content){0};
    drop_content(observer);
}

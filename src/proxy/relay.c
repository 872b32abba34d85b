/* Relays the response from the engine to the client. */
#include "base/prefetch.h"
#include "exchange.h"
#include "http/fields.h"
#include "io/log.h"
#include "turns.h"

enum {
    RESUME_BELOW_BYTES = 16 * 1024,
    TYPICAL_EVENT_BYTES = 256,
    LARGE_READ_BYTES = 1024, /* a smaller one did not fill libcurl's buffer */
};

/* Logs each change once. The plain load avoids an atomic write in the usual case. */
static void note_reachable(struct traffic *traffic, const struct failure *failure)
{
    bool unreachable = failure != NULL;
    if (traffic->engine_unreachable == unreachable)
        return;
    if (atomic_exchange(&traffic->engine_unreachable, unreachable) != unreachable)
        log_line("%s", failure ? failure->message : "the engine is answering again");
}

static void end_body(struct exchange *exchange, bool complete)
{
    if (exchange->recording.observer && !exchange->body_ended &&
        exchange->reply.state != REPLY_UNSTARTED)
        reply_add(&exchange->reply,
                  observer_end_body(exchange->recording.observer, complete, clock_now_ns()));
    exchange->body_ended = true;
}

/* With many streams open, an exchange has left the processor's cache by the time that its next
 * event comes. */
static void on_readable(struct call_handler *handler)
{
    struct exchange *exchange = OWNER_OF(handler, struct exchange, handler);
    prefetch(exchange, sizeof(*exchange));
    observer_prefetch(exchange->recording.observer);
    prefetch(exchange->recording.record, offsetof(struct record, inline_text));
    prefetch(exchange->reply.pending.data, TYPICAL_EVENT_BYTES);
    prefetch(exchange->client, offsetof(struct client, timer));
}

/* Returns why the response cannot be relayed, or NULL if it can. */
static const char *defect_of(const struct exchange *exchange, const struct response_head *head)
{
    /* Only libmicrohttpd can send a 101. */
    bool switches = head->status == MHD_HTTP_SWITCHING_PROTOCOLS;
    bool fits = reply_head_fits(buf_text(&head->fields), exchange->response_room_bytes);
    if (head->fields.error == ERROR_TOO_LARGE ||
        (!fits && (switches || head->fields.len > MAX_RESPONSE_HEAD_BYTES)))
        return "the engine's response headers do not fit in --max-header-size";
    if (switches && !exchange->tunnel)
        return "the engine switched protocols without being asked";
    if (head->has_other_coding)
        return "the engine used a Transfer-Encoding that it was not asked for";
    return NULL;
}

static void start_reply(struct exchange *exchange, const struct response_head *head)
{
    const struct recording *recording = &exchange->recording;
    if (!recording->observer || !observer_edits_reply(recording->observer))
        reply_start(&exchange->reply, head->status, head->content_length);
    else
        reply_start_edited(&exchange->reply, head->status, head->content_length,
                           recording->record->stream);
}

static void replace_reply(struct exchange *exchange)
{
    struct buf answer = BUF(MIB);
    bool is_post = strcmp(exchange->method, "POST") == 0;
    struct text posted = is_post ? buf_text(&exchange->body) : NO_TEXT;
    int status = exchange->host->config->replaced_route.answer(posted, &answer);
    exchange->recording.record->status = exchange->recording.relayed_status = status;
    reply_start(&exchange->reply, status, (int64_t)answer.len);
    reply_add(&exchange->reply, buf_text(&answer));
    buf_fail(&exchange->reply.pending, answer.error);
    buf_fini(&answer);
}

static void on_head(struct call_handler *handler, const struct response_head *head)
{
    struct exchange *exchange = OWNER_OF(handler, struct exchange, handler);
    struct record *record = exchange->recording.record;
    struct buf *fields = &exchange->reply.fields;
    note_reachable(exchange->host->traffic, NULL);
    record->engine_status = head->status;
    record->head_ns = exchange->last_heard_ns = clock_now_ns();
    exchange_wake(exchange);
    if (head->status / 100 == 2)
        exchange_begin_diagnosis(exchange);

    bool switches = head->status == MHD_HTTP_SWITCHING_PROTOCOLS;
    exchange->head_defect = defect_of(exchange, head);
    if (exchange->head_defect)
        return;
    response_head_forward(head, &exchange->engine_view, fields);

    exchange->remaining_bytes = head->content_length;
    if (exchange->recording.observer) {
        struct text rest = buf_text(&head->fields), name, value;
        while (fields_next(&rest, &name, &value))
            observer_read_header(exchange->recording.observer, name, value);
        observer_begin_reply(exchange->recording.observer, head->status);
        exchange->has_backlog = true;
        observer_note_backlog(exchange->recording.observer, true);
    }
    if (switches) {
        fields_add(fields, TEXT("Upgrade"), TEXT("websocket"));
        exchange_enter(exchange, EXCHANGE_TUNNELING);
        exchange->turns = turns_new(&exchange->recording, buf_text(&head->fields),
                                    exchange->host->traffic->slots);
    }
    correlate_for_client(&exchange->recording, buf_text(&exchange->recording.request_id), fields);
    record->status = exchange->recording.relayed_status = head->status;
    exchange->is_replaced &= head->status == MHD_HTTP_OK;
    if (exchange->is_replaced)
        replace_reply(exchange);
    else
        start_reply(exchange, head);
}

static bool on_body(struct call_handler *handler, struct text bytes)
{
    struct exchange *exchange = OWNER_OF(handler, struct exchange, handler);
    if (exchange->head_defect || exchange->is_replaced)
        return true;
    exchange_wake(exchange);
    if (reply_is_full(&exchange->reply)) {
        recording_pause(&exchange->recording);
        return false;
    }
    exchange->last_heard_ns = clock_now_ns();
    exchange->unchecked_bytes += bytes.len;
    if (exchange->remaining_bytes != UNKNOWN)
        exchange->remaining_bytes -= (int64_t)bytes.len;
    if (exchange->recording.observer)
        bytes = recording_observe(&exchange->recording, bytes, exchange->last_heard_ns);
    else
        progress_read(&exchange->recording.progress, bytes);
    if (!bytes.data) /* memory ran out while the reply was being edited */
        buf_fail(&exchange->reply.pending, ERROR_NO_MEMORY);
    reply_add(&exchange->reply, bytes);

    /* The client can tell from Content-Length that this is the end, perhaps before libcurl reports
     * it. */
    if (exchange->remaining_bytes == 0) {
        end_body(exchange, true);
        ending_by_engine(&exchange->recording, true);
    }
    return true;
}

static void fail_on_head_defect(struct exchange *exchange)
{
    exchange_fail(exchange, failure_of(FAILURE_BAD_RESPONSE, "%s", exchange->head_defect));
}

static void on_done(struct call_handler *handler, const struct failure *failure)
{
    struct exchange *exchange = OWNER_OF(handler, struct exchange, handler);
    exchange->link = NULL;
    if (exchange->head_defect) {
        fail_on_head_defect(exchange);
        return;
    }
    end_body(exchange, !failure);
    if (failure) {
        if (failure->kind == FAILURE_ENGINE_UNREACHABLE)
            note_reachable(exchange->host->traffic, failure);
        exchange_fail(exchange, *failure);
        return;
    }
    ending_by_engine(&exchange->recording, true);
    exchange_enter(exchange, EXCHANGE_FINISHED);
    reply_end(&exchange->reply, REPLY_COMPLETE);
    exchange_wake(exchange);
}

/* One write by the engine can take us many reads. Until the socket has been empty once, the time
 * between reads is our delay, and must not be measured as the engine's. */
static void check_backlog(struct exchange *exchange)
{
    if (exchange->has_backlog && exchange->recording.record->first_output_ns) {
        exchange->has_backlog = exchange->unchecked_bytes >= LARGE_READ_BYTES && exchange->link &&
                                !link_is_quiet(exchange->link);
        observer_note_backlog(exchange->recording.observer, exchange->has_backlog);
    }
    exchange->unchecked_bytes = 0;
}

static void advance(struct task *task)
{
    struct exchange *exchange = OWNER_OF(task, struct exchange, task);
    struct reply *reply = &exchange->reply;
    if (exchange->head_defect && exchange->state != EXCHANGE_FINISHED)
        fail_on_head_defect(exchange);
    check_backlog(exchange);

    enum flush_result flushed = reply_flush(reply);
    if (flushed != FLUSH_OK) {
        struct failure failure =
            flushed == FLUSH_CLIENT_LEFT ? failure_client_left() : failure_out_of_memory();
        failure.aborts_connection = true;
        exchange_fail(exchange, failure);
    }
    if (!exchange->link || reply->state == REPLY_UNSTARTED)
        return;
    if ((exchange->body.data || exchange->shared_body) && link_release_request(exchange->link))
        exchange_release_body(exchange);
    if (exchange->recording.paused_since_ns && reply->pending.len < RESUME_BELOW_BYTES) {
        recording_resume(&exchange->recording);
        exchange->last_heard_ns = clock_now_ns();
        link_resume(exchange->link); /* may call on_body at once */
    }
}

static void on_silence_check(struct timer *timer)
{
    struct exchange *exchange = OWNER_OF(timer, struct exchange, silence);
    struct loop *loop = exchange->host->loop;
    if (exchange->recording.paused_since_ns || exchange->engine_awaits_body)
        exchange->last_heard_ns = loop->now_ns;
    int64_t deadline_ns = exchange->last_heard_ns + exchange->host->config->engine_timeout_ns;
    if (exchange->state != EXCHANGE_CALLING)
        return;
    if (deadline_ns > loop->now_ns)
        timers_arm(&loop->timers, timer, deadline_ns);
    else
        exchange_fail(exchange, failure_of(FAILURE_ENGINE_TIMEOUT,
                                           "the engine sent nothing for --engine-timeout"));
}

void relay_watch_for_silence(struct exchange *exchange)
{
    exchange->last_heard_ns = clock_now_ns();
    if (exchange->host->config->engine_timeout_ns)
        on_silence_check(&exchange->silence);
}

void relay_init(struct exchange *exchange)
{
    exchange->task.run = advance;
    exchange->silence.on_due = on_silence_check;
    exchange->handler = (struct call_handler){
        .on_readable = on_readable, .on_head = on_head, .on_body = on_body, .on_done = on_done};
    exchange->remaining_bytes = UNKNOWN;
}

/* The request's body. That of inference is gathered and read before the engine is called. A large
 * one on any other route is passed on as it comes. */
#include "exchange.h"

enum {
    /* A stated length is only a claim, so no more than this is set aside on its word. */
    MAX_RESERVED_BYTES = 15 * MIB,
    /* For the option that --request-usage adds, beyond --max-body-size too. */
    SPLICE_ROOM_BYTES = KIB,
    /* Reading less holds up the worker for under a millisecond. */
    ERRAND_ABOVE_BYTES = 128 * KIB,
    PASS_ABOVE_BYTES = MIB,
    WINDOW_BYTES = 48 * KIB,
};

/* False once it has refused the request. */
static bool check_length(struct exchange *exchange, size_t bytes)
{
    size_t max_bytes = exchange->host->config->max_body_bytes;
    return bytes <= max_bytes ||
           exchange_refuse(exchange,
                           failure_of(FAILURE_BODY_TOO_LARGE,
                                      "the request body is larger than --max-body-size (%zu bytes)",
                                      max_bytes));
}

/* The same. */
static bool check_room(struct exchange *exchange, size_t more_bytes)
{
    size_t max_bytes = exchange->host->config->max_buffered_bytes;
    if (!check_length(exchange, exchange->body.len + more_bytes))
        return false;
    return exchange->host->traffic->buffered_bytes + more_bytes <= max_bytes ||
           exchange_refuse(exchange,
                           failure_of(FAILURE_BUFFERS_FULL,
                                      "the request bodies in hand would exceed --max-buffered-size "
                                      "(%zu bytes)",
                                      max_bytes));
}

/* False if memory ran out. */
static bool hold(struct exchange *exchange, struct text bytes)
{
    exchange->counted_bytes += bytes.len;
    exchange->host->traffic->buffered_bytes += bytes.len;
    buf_add(&exchange->body, bytes);
    return !exchange->body.error;
}

/* While some of a response is waiting, the client's deadline is for reading that. */
static void await(struct exchange *exchange, enum awaited awaited)
{
    if (exchange->client->awaited != AWAIT_READER)
        client_await(exchange->client, awaited);
}

static ssize_t give_body(struct call_handler *handler, char *out, size_t max_bytes)
{
    struct exchange *exchange = OWNER_OF(handler, struct exchange, handler);
    struct buf *body = &exchange->body;
    size_t len = body->len < max_bytes ? body->len : max_bytes;
    exchange->last_heard_ns = clock_now_ns();
    exchange->engine_awaits_body = !len && exchange->client->is_uploading;
    if (exchange->engine_awaits_body)
        return -1;
    memcpy(out, buf_text(body).data, len);
    buf_consume(body, len);
    exchange->counted_bytes -= len;
    exchange->host->traffic->buffered_bytes -= len;
    loop_defer(exchange->host->loop, &exchange->upload_task);
    return (ssize_t)len;
}

/* libcurl ends no call that is paused, even one whose response has come and whose sending it has
 * given up. The client may be waiting for that end, and so send no more. */
static void on_engine_readable(struct call_handler *handler)
{
    struct exchange *exchange = OWNER_OF(handler, struct exchange, handler);
    exchange->call_may_be_over = exchange->engine_awaits_body;
    loop_defer(exchange->host->loop, &exchange->upload_task);
}

static void keep_passing(struct task *task)
{
    struct exchange *exchange = OWNER_OF(task, struct exchange, upload_task);
    struct client *client = exchange->client;
    if (!exchange->link)
        return;
    if (client->is_uploading && client->suspended && exchange->body.len < WINDOW_BYTES) {
        await(exchange, AWAIT_REST_OF_REQUEST);
        client_resume(client);
    }
    if (exchange->engine_awaits_body &&
        (exchange->body.len || !client->is_uploading || exchange->call_may_be_over)) {
        exchange->engine_awaits_body = exchange->call_may_be_over = false;
        exchange->last_heard_ns = clock_now_ns();
        link_resume(exchange->link);
    }
}

/* However long the body takes, only a pause in it runs into --request-timeout. */
static bool pass_on(struct exchange *exchange, struct text bytes)
{
    if (exchange->state != EXCHANGE_FINISHED && !hold(exchange, bytes))
        exchange_fail(exchange, OUT_OF_MEMORY);
    /* The rest is dropped until the response is out. */
    if (exchange->state == EXCHANGE_FINISHED)
        return exchange->reply.state < REPLY_HANDED_OVER;
    bool is_full = exchange->body.len >= WINDOW_BYTES;
    if (is_full)
        client_suspend(exchange->client);
    await(exchange, is_full ? AWAIT_NOTHING : AWAIT_REST_OF_REQUEST);
    loop_defer(exchange->host->loop, &exchange->upload_task);
    return true;
}

static bool begin_passing(struct exchange *exchange, struct text bytes)
{
    exchange->handler.give_body = give_body;
    exchange->handler.on_readable = on_engine_readable;
    exchange->upload_task.run = keep_passing;
    exchange->recording.record->received_ns = clock_now_ns();
    dispatch_request(exchange);
    return pass_on(exchange, bytes);
}

bool upload_begin(struct exchange *exchange, const struct request_head *head)
{
    const struct proxy_config *config = exchange->host->config;
    size_t bytes = head->content_length > 0 ? (size_t)head->content_length : 0;
    exchange->body = BUF(config->max_body_bytes + SPLICE_ROOM_BYTES);
    exchange->has_body = head->chunked || head->content_length != UNKNOWN;
    exchange->stated_bytes = head->content_length;
    /* The engine gets nothing of a body that may yet prove too large. */
    exchange->may_pass_body = exchange->recording.record->type == REQUEST_OTHER &&
                              !text_is(head->method, "HEAD") &&
                              !(config->limits_every_body && head->chunked);
    if (exchange->may_pass_body && bytes > PASS_ABOVE_BYTES)
        return !config->limits_every_body || check_length(exchange, bytes);
    if (!check_room(exchange, bytes))
        return false;
    if (bytes >= KIB)
        bytes = bytes < MAX_RESERVED_BYTES ? bytes + SPLICE_ROOM_BYTES : MAX_RESERVED_BYTES;
    return !bytes || spares_lend(&exchange->host->spares, &exchange->body, bytes) ||
           exchange_refuse(exchange, OUT_OF_MEMORY);
}

bool upload_add(struct exchange *exchange, struct text bytes)
{
    if (exchange_passes_body(exchange))
        return pass_on(exchange, bytes);
    if (exchange->state != EXCHANGE_UPLOADING)
        return false;
    if (exchange->may_pass_body && (exchange->stated_bytes > PASS_ABOVE_BYTES ||
                                    exchange->body.len + bytes.len > PASS_ABOVE_BYTES))
        return begin_passing(exchange, bytes);
    return check_room(exchange, bytes.len) &&
           (hold(exchange, bytes) || exchange_refuse(exchange, OUT_OF_MEMORY));
}

/* Until it is done, the body, the observer and the record are the job's. */
static void read_large_body(struct job *job)
{
    struct exchange *exchange = OWNER_OF(job, struct exchange, reading);
    struct recording *recording = &exchange->recording;
    recording->route = observer_read_request(recording->observer, &exchange->body);
}

static void on_body_read(struct job *job)
{
    struct exchange *exchange = OWNER_OF(job, struct exchange, reading);
    exchange->recording.record->received_ns = clock_now_ns();
    if (exchange->client->hung_up)
        exchange_fail(exchange, CLIENT_LEFT);
    else
        dispatch_request(exchange);
}

bool upload_end(struct exchange *exchange)
{
    struct client *client = exchange->client;
    struct recording *recording = &exchange->recording;
    /* libmicrohttpd also comes back here when it is resumed with no response to send. */
    if (!client->is_uploading || exchange->reply.state >= REPLY_HANDED_OVER)
        return false;
    client->is_uploading = false;
    client_suspend(client);
    await(exchange, AWAIT_NOTHING);

    if (exchange_passes_body(exchange)) {
        loop_defer(exchange->host->loop, &exchange->upload_task);
    } else if (recording->observer &&
               observer_request_may_reach(recording->observer, exchange->body.len,
                                          ERRAND_ABOVE_BYTES)) {
        exchange->reading = (struct job){.run = read_large_body, .on_done = on_body_read};
        exchange_enter(exchange, EXCHANGE_READING);
        jobs_submit(&exchange->host->jobs, &exchange->reading);
    } else {
        if (recording->observer)
            recording->route = observer_read_request(recording->observer, &exchange->body);
        on_body_read(&exchange->reading);
    }
    return true;
}

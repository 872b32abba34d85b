/* Receives the request's body. An inference request is buffered and parsed before the engine is
 * called. A large body on any other route goes to passthrough.c. */
#include "exchange.h"

enum {
    /* Content-Length is only the client's claim, so no more than this is allocated in advance. */
    MAX_RESERVED_BYTES = 15 * MIB,
    /* For the option that --request-usage adds, beyond --max-body-size too. */
    SPLICE_ROOM_BYTES = KIB,
    PASS_ABOVE_BYTES = MIB,
};

/* False if it has refused the request. */
static bool check_length(struct exchange *exchange, size_t bytes)
{
    size_t max_bytes = exchange->host->config->max_body_bytes;
    if (bytes <= max_bytes)
        return true;
    return exchange_refuse(exchange,
                           failure_of(FAILURE_BODY_TOO_LARGE,
                                      "the request body is larger than --max-body-size (%zu bytes)",
                                      max_bytes));
}

/* False if it has refused the request. */
static bool check_room(struct exchange *exchange, size_t more_bytes)
{
    size_t max_bytes = exchange->host->config->max_buffered_bytes;
    if (!check_length(exchange, exchange->body.len + more_bytes))
        return false;
    if (exchange->host->traffic->buffered_bytes + more_bytes <= max_bytes)
        return true;
    return exchange_refuse(exchange,
                           failure_of(FAILURE_BUFFERS_FULL,
                                      "the request bodies in hand would exceed --max-buffered-size "
                                      "(%zu bytes)",
                                      max_bytes));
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
        return config->limits_every_body ? check_length(exchange, bytes) : true;
    if (!check_room(exchange, bytes))
        return false;
    if (bytes >= KIB)
        bytes = bytes < MAX_RESERVED_BYTES ? bytes + SPLICE_ROOM_BYTES : MAX_RESERVED_BYTES;
    if (bytes && !body_pool_lend(&exchange->host->body_pool, &exchange->body, bytes))
        return exchange_refuse(exchange, failure_out_of_memory());
    return true;
}

bool upload_add(struct exchange *exchange, struct text bytes)
{
    if (exchange_passes_body(exchange))
        return passthrough_add(exchange, bytes);
    if (exchange->state != EXCHANGE_UPLOADING)
        return false;
    if (exchange->may_pass_body && (exchange->stated_bytes > PASS_ABOVE_BYTES ||
                                    exchange->body.len + bytes.len > PASS_ABOVE_BYTES))
        return passthrough_begin(exchange, bytes);
    if (!check_room(exchange, bytes.len))
        return false;
    if (!exchange_buffer_body(exchange, bytes))
        return exchange_refuse(exchange, failure_out_of_memory());
    return true;
}

/* Runs on the job thread, which owns the body, the observer and the record until it is done. */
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
        exchange_fail(exchange, failure_client_left());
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
    exchange_await_upload(exchange, AWAIT_NOTHING);

    if (exchange_passes_body(exchange)) {
        loop_defer(exchange->host->loop, &exchange->upload_task);
    } else if (recording->observer &&
               observer_reads_slowly(recording->observer, exchange->body.len)) {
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

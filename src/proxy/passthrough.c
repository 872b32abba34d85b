/* Passes a large request body through to the engine as it arrives, on routes that are not
 * inference. Only a small window of it is held, and the client is suspended while that is full. */
#include "exchange.h"

enum {
    WINDOW_BYTES = 48 * KIB
};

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

/* libcurl never ends a paused call, even if the response has come and it has given up sending. The
 * client may be waiting for that end before it sends any more, so the call is resumed. */
static void on_engine_readable(struct call_handler *handler)
{
    struct exchange *exchange = OWNER_OF(handler, struct exchange, handler);
    exchange->call_may_be_over = exchange->engine_awaits_body;
    loop_defer(exchange->host->loop, &exchange->upload_task);
}

static void resume_both_sides(struct task *task)
{
    struct exchange *exchange = OWNER_OF(task, struct exchange, upload_task);
    struct client *client = exchange->client;
    if (!exchange->link)
        return;
    if (client->is_uploading && client->suspended && exchange->body.len < WINDOW_BYTES) {
        exchange_await_upload(exchange, AWAIT_REST_OF_REQUEST);
        client_resume(client);
    }
    if (exchange->engine_awaits_body &&
        (exchange->body.len || !client->is_uploading || exchange->call_may_be_over)) {
        exchange->engine_awaits_body = exchange->call_may_be_over = false;
        exchange->last_heard_ns = clock_now_ns();
        link_resume(exchange->link);
    }
}

/* Each piece restarts --request-timeout, so it limits pauses in the body and not its total time. */
bool passthrough_add(struct exchange *exchange, struct text bytes)
{
    if (exchange->state != EXCHANGE_FINISHED && !exchange_buffer_body(exchange, bytes))
        exchange_fail(exchange, failure_out_of_memory());
    /* The rest of the body is discarded until the response has been sent. */
    if (exchange->state == EXCHANGE_FINISHED)
        return exchange->reply.state < REPLY_HANDED_OVER;
    bool is_full = exchange->body.len >= WINDOW_BYTES;
    if (is_full)
        client_suspend(exchange->client);
    exchange_await_upload(exchange, is_full ? AWAIT_NOTHING : AWAIT_REST_OF_REQUEST);
    loop_defer(exchange->host->loop, &exchange->upload_task);
    return true;
}

bool passthrough_begin(struct exchange *exchange, struct text bytes)
{
    exchange->handler.give_body = give_body;
    exchange->handler.on_readable = on_engine_readable;
    exchange->upload_task.run = resume_both_sides;
    exchange->recording.record->received_ns = clock_now_ns();
    dispatch_request(exchange);
    return passthrough_add(exchange, bytes);
}

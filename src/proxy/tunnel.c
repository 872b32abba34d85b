#include "tunnel.h"

#include <errno.h>
#include <stdlib.h>

#include "http/fields.h"
#include "http/handshake.h"

enum {
    READ_BYTES = 16 * 1024,
    MAX_ANSWER_BYTES = 256 * 1024
};

enum tunnel_state {
    TUNNEL_CONNECTING,
    TUNNEL_HANDSHAKE,
    TUNNEL_UPGRADING, /* the 101 is on its way to the client */
    TUNNEL_OPEN,
    TUNNEL_DONE,
};

struct tunnel {
    struct client *client;
    struct call_handler *handler;
    struct call_handler connect_handler;
    enum tunnel_state state;
    struct link *link;
    struct turns *turns;
    struct task task;
    struct buf to_engine;
    struct buf to_client;
};

/* The handler may free the tunnel. */
static void finish(struct tunnel *tunnel, const struct failure *failure)
{
    tunnel->state = TUNNEL_DONE;
    tunnel->handler->on_done(tunnel->handler, failure);
}

/* Both return the bytes moved, 0 if they would block, and -1 at the end, as link_send does. */
static ssize_t client_send(struct tunnel *tunnel, struct text bytes)
{
    ssize_t sent = send(tunnel->client->watch.fd, bytes.data, bytes.len, MSG_NOSIGNAL);
    return sent < 0 && errno == EAGAIN ? 0 : sent;
}

static ssize_t client_receive(struct tunnel *tunnel, char *bytes, size_t max_bytes)
{
    ssize_t got = recv(tunnel->client->watch.fd, bytes, max_bytes, 0);
    if (got < 0 && errno == EAGAIN)
        return 0;
    return got > 0 ? got : -1;
}

static ssize_t engine_send(struct tunnel *tunnel, struct text bytes)
{
    return link_send(tunnel->link, bytes);
}

static ssize_t engine_receive(struct tunnel *tunnel, char *bytes, size_t max_bytes)
{
    return link_receive(tunnel->link, bytes, max_bytes);
}

typedef ssize_t receive_function(struct tunnel *, char *, size_t);
typedef ssize_t send_function(struct tunnel *, struct text);

static ssize_t fill(struct tunnel *tunnel, struct buf *buf, receive_function *receive)
{
    if (!buf_reserve(buf, READ_BYTES))
        return -1;
    ssize_t got = receive(tunnel, buf->data + buf->len, READ_BYTES);
    if (got > 0)
        buf->len += (size_t)got;
    return got;
}

static ssize_t drain(struct tunnel *tunnel, struct buf *buf, send_function *send_bytes)
{
    ssize_t sent = buf->len ? send_bytes(tunnel, buf_text(buf)) : 0;
    if (sent > 0)
        buf_consume(buf, (size_t)sent);
    return sent;
}

/* Moves bytes one step in one direction. It reads only when all earlier bytes have been sent, so it
 * never sees the end of the connection ahead of them. */
static ssize_t pump(struct tunnel *tunnel, enum side sender, struct buf *buf,
                    receive_function *receive, send_function *send_bytes)
{
    if (buf->len) {
        ssize_t sent = drain(tunnel, buf, send_bytes);
        if (sender == SIDE_ENGINE)
            turns_note_blocked(tunnel->turns, buf->len > 0);
        return sent;
    }
    ssize_t got = fill(tunnel, buf, receive);
    if (got > 0)
        turns_read(tunnel->turns, sender, buf_text(buf));
    return got;
}

static void relay(struct tunnel *tunnel)
{
    struct client *client = tunnel->client;
    ssize_t up = pump(tunnel, SIDE_CLIENT, &tunnel->to_engine, client_receive, engine_send);
    ssize_t down = pump(tunnel, SIDE_ENGINE, &tunnel->to_client, engine_receive, client_send);
    /* If sending to the engine failed, its last frames may still be there to read. */
    bool client_ended = tunnel->to_engine.len ? up == 0 && client->is_broken : up < 0;
    if (client_ended || down < 0) {
        turns_close(tunnel->turns,
                    client_ended || tunnel->to_client.len ? SIDE_CLIENT : SIDE_ENGINE);
        finish(tunnel, NULL);
        return;
    }
    if (down > 0 || !tunnel->to_client.len)
        client_await(client, tunnel->to_client.len ? AWAIT_READER : AWAIT_NOTHING);
    if (up > 0 || down > 0)
        loop_defer(client->front->loop, &tunnel->task);
}

static void run_handshake(struct tunnel *tunnel)
{
    ssize_t got;
    drain(tunnel, &tunnel->to_engine, engine_send);
    do
        got = fill(tunnel, &tunnel->to_client, engine_receive);
    while (got > 0 && tunnel->to_client.len < MAX_ANSWER_BYTES);

    struct response_head head = {0};
    struct buf body;
    enum handshake_progress progress =
        handshake_read_answer(buf_text(&tunnel->to_client), got < 0, &head, &body);
    bool failed = body.error || (progress == HANDSHAKE_INCOMPLETE && got != 0);
    if (progress != HANDSHAKE_INCOMPLETE && !failed)
        tunnel->handler->on_head(tunnel->handler, &head);
    buf_fini(&head.fields);

    if (failed) {
        struct failure failure =
            failure_of(FAILURE_ENGINE_BROKE, "the engine did not answer the WebSocket handshake");
        finish(tunnel, &failure);
    } else if (progress == HANDSHAKE_REFUSED) {
        tunnel->handler->on_body(tunnel->handler, buf_text(&body));
        finish(tunnel, NULL);
    } else if (progress == HANDSHAKE_ACCEPTED) {
        tunnel->state = TUNNEL_UPGRADING;
        buf_clear(&tunnel->to_client);
        buf_add(&tunnel->to_client, buf_text(&body));
    }
    buf_fini(&body);
}

static void run(struct task *task)
{
    struct tunnel *tunnel = OWNER_OF(task, struct tunnel, task);
    if (tunnel->state == TUNNEL_HANDSHAKE)
        run_handshake(tunnel);
    else if (tunnel->state == TUNNEL_OPEN)
        relay(tunnel);
}

static void on_connected(struct call_handler *handler, const struct failure *failure)
{
    struct tunnel *tunnel = OWNER_OF(handler, struct tunnel, connect_handler);
    if (failure) {
        tunnel->link = NULL;
        finish(tunnel, failure);
    } else if (link_watch_raw(tunnel->link, &tunnel->task)) {
        tunnel->state = TUNNEL_HANDSHAKE;
        loop_defer(tunnel->client->front->loop, &tunnel->task);
    } else {
        struct failure no_memory = failure_out_of_memory();
        finish(tunnel, &no_memory);
    }
}

struct tunnel *tunnel_open(struct client *client, struct upstream *upstream, const char *authority,
                           const struct upstream_request *request, struct call_handler *handler,
                           struct failure *failure)
{
    *failure = failure_of_shortage(ENOMEM);
    struct tunnel *tunnel = malloc(sizeof(*tunnel));
    if (!tunnel)
        return NULL;
    *tunnel = (struct tunnel){
        .client = client,
        .handler = handler,
        .connect_handler.on_done = on_connected,
        .task.run = run,
        .to_engine = BUF(MAX_HEAD_BYTES),
        .to_client = BUF(MAX_ANSWER_BYTES + READ_BYTES),
    };
    handshake_write_request(&tunnel->to_engine, request->target, request->fields, authority);
    if (!tunnel->to_engine.error)
        tunnel->link = upstream_call(upstream, NULL, &tunnel->connect_handler, failure);
    if (tunnel->link)
        return tunnel;
    tunnel_free(tunnel);
    return NULL;
}

void tunnel_free(struct tunnel *tunnel)
{
    if (!tunnel)
        return;
    client_end_upgrade(tunnel->client);
    loop_cancel(tunnel->client->front->loop, &tunnel->task);
    link_close(tunnel->link);
    buf_fini(&tunnel->to_engine);
    buf_fini(&tunnel->to_client);
    free(tunnel);
}

void tunnel_on_upgraded(struct tunnel *tunnel, struct text early, struct turns *turns)
{
    tunnel->turns = turns;
    turns_read(turns, SIDE_CLIENT, early);
    turns_read(turns, SIDE_ENGINE, buf_text(&tunnel->to_client));
    tunnel->state = TUNNEL_OPEN;
    buf_add(&tunnel->to_engine, early);
    if (client_watch(tunnel->client, WATCH_READ | WATCH_WRITE))
        client_shut(tunnel->client);
    tunnel_on_client_ready(tunnel);
}

void tunnel_on_client_ready(struct tunnel *tunnel)
{
    loop_defer(tunnel->client->front->loop, &tunnel->task);
}

/* An engine that does no work, and an OTLP sink that keeps nothing. Prints its port.
 *
 *   engine [... --port PORT] [... --otlp-traces-endpoint URL]   other words are ignored
 *
 *   GET  /metrics               a page of vLLM's size
 *   POST /v1/chat/completions   a whole reply, or a stream. A stream gets its first token at once;
 *                               with "max_tokens":2 it ends a tick later, otherwise it is held open
 *   POST /v1/completions        a whole reply
 *   POST /v1/traces             discarded
 *   POST /emit/TICKS/EVENTS     on each 1 ms tick, one event to each of the next EVENTS held
 *                               streams in turn; answers after the last tick
 *   POST /stream/TOKENS         every later chat gets a stream, with TOKENS more, a tick apart
 *   POST /stamp/1, /stamp/0     starts and stops sending the time, on quicker ticks, to each held
 *                               stream in turn
 *   POST /finish                ends every held stream
 *   POST /exports               how many exports came
 */

#include "net.h"
#include "replies.h"
#include "spans.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define TICK_NS 1000000
#define STAMP_TICK_NS 250000 /* a hold-up is underestimated by up to this */
#define READ_BYTES 16384
#define DISCARD_BYTES (1 << 20)

TAILQ_HEAD(streams, connection);

struct connection {
    int fd;
    struct streams *list; /* the one it is in, if any */
    TAILQ_ENTRY(connection) link;
    size_t tokens_sent;
    struct http_reader reader;
    size_t body_length;
    char body[2048]; /* the beginning, which is all that is looked at */
};

static struct {
    int epoll_fd;
    int listen_fd;
    int timer_fd;
    struct replies replies;
    struct streams held;
    struct streams ending;
    struct connection *emit_caller;
    long ticks_left;
    long events_per_tick;
    size_t tokens_for_all;
    bool stamping;
    unsigned long exports;
} engine;

/* A failed send needs no handling: the next read sees the connection's end. */
static void reply(const struct connection *connection, struct bytes bytes)
{
    send(connection->fd, bytes.data, bytes.length, MSG_NOSIGNAL);
}

static void move_to(struct connection *connection, struct streams *list)
{
    if (connection->list)
        TAILQ_REMOVE(connection->list, connection, link);
    connection->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, connection, link);
}

/* One tick at a time: after a delay it does not catch up, which would merge events. */
static void schedule_tick(void)
{
    uint64_t tick_ns = engine.stamping ? STAMP_TICK_NS : TICK_NS;
    uint64_t due_ns = (now_ns() / tick_ns + 1) * tick_ns;
    struct itimerspec due = {
        .it_value = {(time_t)(due_ns / 1000000000), (long)(due_ns % 1000000000)}};
    must(timerfd_settime(engine.timer_fd, TFD_TIMER_ABSTIME, &due, NULL), "timerfd_settime");
}

static void end_stream(struct connection *stream)
{
    reply(stream, engine.replies.stream_end);
    spans_add(stream->reader.traceparent);
    move_to(stream, NULL);
}

static void send_token(struct connection *stream)
{
    reply(stream, engine.replies.tokens[stream->tokens_sent++ % TOKEN_VARIANTS]);
}

static void advance_short_streams(void)
{
    for (struct connection *next, *stream = TAILQ_FIRST(&engine.ending); stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        if (stream->tokens_sent < engine.tokens_for_all)
            send_token(stream);
        else
            end_stream(stream);
    }
    if (!TAILQ_EMPTY(&engine.ending))
        schedule_tick();
}

static void send_stamp(struct connection *stream)
{
    reply(stream, replies_stamp());
    move_to(stream, &engine.held);
    schedule_tick();
}

static void tick(void)
{
    uint64_t expirations;
    if (read(engine.timer_fd, &expirations, sizeof(expirations)) < 0)
        return; /* rescheduled since it fired */

    advance_short_streams();
    if (engine.stamping && !TAILQ_EMPTY(&engine.held))
        send_stamp(TAILQ_FIRST(&engine.held));
    if (!engine.emit_caller)
        return;
    for (long i = 0; i < engine.events_per_tick && !TAILQ_EMPTY(&engine.held); i++) {
        struct connection *stream = TAILQ_FIRST(&engine.held);
        send_token(stream);
        move_to(stream, &engine.held);
    }
    if (--engine.ticks_left > 0) {
        schedule_tick();
    } else {
        reply(engine.emit_caller, engine.replies.empty_object);
        engine.emit_caller = NULL;
    }
}

/* Gateways rewrite the JSON, some with a space after the colon. */
static const char *body_value(const struct connection *connection, const char *key)
{
    const char *found = strstr(connection->body, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), " ") : "";
}

static void answer_whole(const struct connection *connection)
{
    reply(connection, engine.replies.completion);
    spans_add(connection->reader.traceparent);
}

static void answer_chat(struct connection *connection)
{
    if (!engine.tokens_for_all && *body_value(connection, "\"stream\":") != 't') {
        answer_whole(connection);
        return;
    }
    reply(connection, engine.replies.stream_start);
    connection->tokens_sent = 0;
    if (engine.tokens_for_all || strtol(body_value(connection, "\"max_tokens\":"), NULL, 10) == 2) {
        move_to(connection, &engine.ending);
        schedule_tick();
    } else {
        move_to(connection, &engine.held);
    }
}

static const char *path_after(const struct connection *connection, const char *prefix)
{
    const char *path = strchrnul(connection->reader.start_line, '/');
    return strncmp(path, prefix, strlen(prefix)) == 0 ? path + strlen(prefix) : NULL;
}

static void start_emitting(struct connection *caller, const char *arguments)
{
    char *slash;
    engine.ticks_left = strtol(arguments, &slash, 10);
    engine.events_per_tick = *slash ? strtol(slash + 1, NULL, 10) : 0;
    engine.emit_caller = caller;
    schedule_tick();
}

static void obey(const struct connection *caller)
{
    const char *argument;
    if (path_after(caller, "/v1/traces")) {
        engine.exports++;
    } else if (path_after(caller, "/finish")) {
        while (!TAILQ_EMPTY(&engine.held))
            end_stream(TAILQ_FIRST(&engine.held));
    } else if ((argument = path_after(caller, "/stream/"))) {
        engine.tokens_for_all = strtoul(argument, NULL, 10);
    } else if ((argument = path_after(caller, "/stamp/"))) {
        engine.stamping = *argument == '1';
        schedule_tick();
    }
}

static void answer(struct connection *connection)
{
    if (path_after(connection, "/v1/chat/completions")) {
        answer_chat(connection);
    } else if (path_after(connection, "/v1/completions")) {
        answer_whole(connection);
    } else if (path_after(connection, "/metrics")) {
        reply(connection, engine.replies.metrics);
    } else if (path_after(connection, "/emit/")) {
        start_emitting(connection, path_after(connection, "/emit/"));
    } else if (path_after(connection, "/exports")) {
        dprintf(connection->fd, "HTTP/1.1 200 OK\r\ncontent-length: 20\r\n\r\n%20lu",
                engine.exports);
    } else {
        obey(connection);
        reply(connection, engine.replies.empty_object);
    }
}

static size_t body_room(const struct connection *connection)
{
    return sizeof(connection->body) - 1 - connection->body_length;
}

static void consume(struct connection *connection, struct bytes input)
{
    struct bytes body;
    for (enum http_event event;
         (event = http_next(&connection->reader, &input, &body)) != HTTP_NEEDS_INPUT;) {
        if (event == HTTP_GOT_BODY) {
            size_t kept = body.length < body_room(connection) ? body.length : body_room(connection);
            memcpy(connection->body + connection->body_length, body.data, kept);
            connection->body_length += kept;
        } else {
            connection->body[connection->body_length] = '\0';
            connection->body_length = 0;
            answer(connection);
        }
    }
    if (connection->reader.expects_continue && http_body_ahead(&connection->reader)) {
        connection->reader.expects_continue = false;
        dprintf(connection->fd, "HTTP/1.1 100 Continue\r\n\r\n");
    }
}

static void receive(struct connection *connection)
{
    static char buffer[DISCARD_BYTES];

    /* With MSG_TRUNC, TCP drops the bytes instead of copying them. */
    size_t unwanted = body_room(connection) ? 0 : http_body_ahead(&connection->reader);
    ssize_t length =
        unwanted ? recv(connection->fd, buffer, unwanted < DISCARD_BYTES ? unwanted : DISCARD_BYTES,
                        MSG_DONTWAIT | MSG_TRUNC)
                 : recv(connection->fd, buffer, READ_BYTES, MSG_DONTWAIT);
    if (length > 0) {
        consume(connection, (struct bytes){buffer, (size_t)length});
    } else if (length == 0 || errno != EAGAIN) {
        if (engine.emit_caller == connection)
            engine.emit_caller = NULL;
        move_to(connection, NULL);
        close(connection->fd);
        free(connection);
    }
}

static void admit(void)
{
    struct connection *connection = must_allocate(sizeof(*connection));
    connection->fd = net_accept(engine.listen_fd);
    net_watch(engine.epoll_fd, EPOLL_CTL_ADD, connection->fd, EPOLLIN, connection);
}

int main(int argc, char **argv)
{
    unsigned port = 0;
    const char *spans_url = NULL;
    for (int i = 1; i + 1 < argc; i++) {
        if (strcmp(argv[i], "--port") == 0)
            port = (unsigned)positive_argument(argv[i + 1]);
        else if (strcmp(argv[i], "--otlp-traces-endpoint") == 0)
            spans_url = argv[i + 1];
    }
    if (spans_url)
        spans_start(spans_url);
    replies_init(&engine.replies, !spans_url);
    TAILQ_INIT(&engine.held);
    TAILQ_INIT(&engine.ending);
    engine.epoll_fd = must(epoll_create1(0), "epoll_create1");
    engine.timer_fd = must(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK), "timerfd_create");
    engine.listen_fd = net_listen(&port);
    net_watch(engine.epoll_fd, EPOLL_CTL_ADD, engine.listen_fd, EPOLLIN, &engine.listen_fd);
    net_watch(engine.epoll_fd, EPOLL_CTL_ADD, engine.timer_fd, EPOLLIN, &engine.timer_fd);
    printf("%u\n", port);
    fflush(stdout);

    for (;;) {
        struct epoll_event events[256];
        int count = epoll_wait(engine.epoll_fd, events, 256, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr == &engine.listen_fd)
                admit();
            else if (events[i].data.ptr == &engine.timer_fd)
                tick();
            else
                receive(events[i].data.ptr);
        }
    }
}

#include "grpc_connection.h"

#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "grpc_call.h"

enum {
    MAX_STREAMS = 16,
    WINDOW_BYTES = 4 * 1024 * 1024,
    READ_BYTES = 64 * 1024,
};

/* For a connection that is silent, and for a call with no sooner deadline of its own. */
static const int64_t idle_timeout_ns = ADMIN_IDLE_TIMEOUT_S * SECOND_NS;

struct stream {
    struct grpc_connection *connection;
    int32_t id;
    struct grpc_call call;
    struct timer deadline;
    bool answered;
    LIST_ENTRY(stream) sibling;
};

struct grpc_connection {
    struct grpc_connections *owner;
    union address peer;
    nghttp2_session *session;
    struct watch watch;
    struct timer idle;
    bool is_blocked;
    LIST_HEAD(, stream) streams;
    LIST_ENTRY(grpc_connection) sibling;
};

static void stream_free(struct stream *stream)
{
    timers_disarm(&stream->connection->owner->loop.timers, &stream->deadline);
    LIST_REMOVE(stream, sibling);
    grpc_call_fini(&stream->call);
    free(stream);
}

static void connection_free(struct grpc_connection *connection)
{
    struct grpc_connections *owner = connection->owner;
    nghttp2_session_del(connection->session);
    for (struct stream *stream = LIST_FIRST(&connection->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, sibling);
        stream_free(stream);
    }
    loop_unwatch(&owner->loop, &connection->watch);
    timers_disarm(&owner->loop.timers, &connection->idle);
    close(connection->watch.fd);
    LIST_REMOVE(connection, sibling);
    owner->count--;
    free(connection);
}

/* Nothing is read while answers are backed up. Frees the connection if it is over. */
static void flush(struct grpc_connection *connection)
{
    nghttp2_session *session = connection->session;
    connection->is_blocked = false;
    if (nghttp2_session_send(session) != 0) {
        connection_free(connection);
        return;
    }
    bool is_over = !nghttp2_session_want_read(session) && !nghttp2_session_want_write(session);
    uint32_t events = connection->is_blocked ? WATCH_WRITE : WATCH_READ;
    if (is_over || loop_watch(&connection->owner->loop, &connection->watch, events))
        connection_free(connection);
}

/* A GOAWAY without an error tells the sender that it may connect again. */
static void close_gracefully(struct grpc_connection *connection)
{
    if (nghttp2_session_terminate_session(connection->session, NGHTTP2_NO_ERROR) == 0)
        nghttp2_session_send(connection->session);
    connection_free(connection);
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

static ssize_t read_response(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
                             uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)context;
    struct buf *body = source->ptr;
    size_t len = body->len < room ? body->len : room;
    memcpy(out, body->data, len);
    buf_consume(body, len);
    if (body->len)
        return (ssize_t)len;
    nghttp2_nv trailer = header("grpc-status", "0");
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    if (nghttp2_submit_trailer(session, id, &trailer, 1) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return (ssize_t)len;
}

/* A refusal is all in the headers. Its message is our own ASCII, and needs no escaping. */
static int answer(struct stream *stream)
{
    struct grpc_call *call = &stream->call;
    enum grpc_status status = grpc_call_finish(call);
    char code[4];
    snprintf(code, sizeof(code), "%d", (uint8_t)status);
    const nghttp2_nv headers[] = {
        header(":status", call->is_grpc ? "200" : "415"),
        header("content-type", "application/grpc"),
        header("grpc-accept-encoding", "identity,gzip"),
        header("grpc-status", code),
        header("grpc-message", call->answer.message),
    };
    nghttp2_data_provider body = {.source.ptr = &call->answer.body, .read_callback = read_response};
    stream->answered = true;
    timers_disarm(&stream->connection->owner->loop.timers, &stream->deadline);
    /* A success has a body, and its status comes in a trailer instead of the last two headers. */
    bool has_body = status == GRPC_OK;
    size_t header_count = ARRAY_COUNT(headers) - (has_body ? 2 : 0);
    if (nghttp2_submit_response(stream->connection->session, stream->id, headers, header_count,
                                has_body ? &body : NULL) != 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    return 0;
}

static void refuse_as_late(struct stream *stream)
{
    answer_error(&stream->call.answer, MHD_HTTP_REQUEST_TIMEOUT,
                 "the batch had not arrived by its deadline");
}

static void on_deadline(struct timer *timer)
{
    struct stream *stream = OWNER_OF(timer, struct stream, deadline);
    refuse_as_late(stream);
    if (answer(stream) == 0)
        flush(stream->connection);
    else
        connection_free(stream->connection);
}

/* NULL if it has had its answer. */
static struct stream *open_stream(nghttp2_session *session, int32_t id)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    return stream && !stream->answered ? stream : NULL;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct grpc_connection *connection = context;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct stream *stream = malloc(sizeof(*stream));
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    *stream = (struct stream){connection, frame->hd.stream_id, .deadline.on_due = on_deadline};
    grpc_call_init(&stream->call, &connection->owner->services, &connection->peer,
                   &connection->owner->buffered_bytes);
    LIST_INSERT_HEAD(&connection->streams, stream, sibling);
    return nghttp2_session_set_stream_user_data(session, stream->id, stream);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                     void *context)
{
    (void)flags, (void)context;
    struct stream *stream = open_stream(session, frame->hd.stream_id);
    if (stream && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        grpc_call_add_header(&stream->call, (struct text){(const char *)name, name_len},
                             (struct text){(const char *)value, value_len});
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t len, void *context)
{
    (void)flags, (void)context;
    struct stream *stream = open_stream(session, id);
    if (!stream)
        return 0;
    grpc_call_add_data(&stream->call, (struct text){(const char *)bytes, len});
    return stream->call.answer.status == MHD_HTTP_OK ? 0 : answer(stream);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct loop *loop = &((struct grpc_connection *)context)->owner->loop;
    struct stream *stream = open_stream(session, frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    struct grpc_call *call = &stream->call;
    if (!stream->deadline.due_ns) {
        bool is_sooner = call->timeout_ns != UNKNOWN && call->timeout_ns < idle_timeout_ns;
        timers_arm(&loop->timers, &stream->deadline,
                   clock_now_ns() + (is_sooner ? call->timeout_ns : idle_timeout_ns));
        grpc_call_end_headers(call);
    }
    if (call->answer.status != MHD_HTTP_OK)
        return answer(stream);
    if (!(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    /* A sender that has given up will send the batch again. */
    if (clock_now_ns() >= stream->deadline.due_ns)
        refuse_as_late(stream);
    else
        grpc_call_end(call);
    return answer(stream);
}

/* After an early refusal, the sender is asked to stop sending (RFC 9113, 8.1). */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)context;
    int32_t id = frame->hd.stream_id;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->hd.flags & NGHTTP2_FLAG_END_STREAM &&
        nghttp2_session_get_stream_remote_close(session, id) == 0)
        return nghttp2_submit_rst_stream(session, 0, id, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)code, (void)context;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream)
        stream_free(stream);
    return 0;
}

static ssize_t send_bytes(nghttp2_session *session, const uint8_t *bytes, size_t len, int flags,
                          void *context)
{
    (void)session, (void)flags;
    struct grpc_connection *connection = context;
    ssize_t sent = send(connection->watch.fd, bytes, len, MSG_NOSIGNAL);
    connection->is_blocked = sent < 0 && errno == EAGAIN;
    if (sent >= 0)
        return sent;
    return connection->is_blocked ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
}

/* False if the sender has gone, or has broken the protocol. */
static bool receive(struct grpc_connection *connection)
{
    uint8_t bytes[READ_BYTES];
    ssize_t got = recv(connection->watch.fd, bytes, sizeof(bytes), 0);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    ssize_t used = nghttp2_session_mem_recv(connection->session, bytes, (size_t)got);
    if (used == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
        answer_log_refused_spans(
            MHD_HTTP_HTTP_VERSION_NOT_SUPPORTED,
            "--otlp-grpc-listen takes gRPC without TLS: make the exporter insecure, "
            "or send OTLP/HTTP to the admin port");
    return used >= 0;
}

static void on_ready(struct watch *watch, uint32_t events)
{
    struct grpc_connection *connection = OWNER_OF(watch, struct grpc_connection, watch);
    if (events != WATCH_WRITE && !receive(connection)) {
        connection_free(connection);
        return;
    }
    timers_arm(&connection->owner->loop.timers, &connection->idle,
               clock_now_ns() + idle_timeout_ns);
    flush(connection);
}

static void on_idle(struct timer *timer)
{
    close_gracefully(OWNER_OF(timer, struct grpc_connection, idle));
}

static bool start_session(struct grpc_connection *connection)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES},
    };
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return false;
    nghttp2_session_callbacks_set_send_callback(callbacks, send_bytes);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session *session;
    if (nghttp2_session_server_new(&session, callbacks, connection) == 0)
        connection->session = session;
    nghttp2_session_callbacks_del(callbacks);
    if (!connection->session)
        return false;
    if (nghttp2_submit_settings(session, 0, settings, ARRAY_COUNT(settings)) != 0)
        return false;
    return nghttp2_session_set_local_window_size(session, 0, 0, WINDOW_BYTES) == 0;
}

void grpc_connection_open(struct grpc_connections *connections, int fd, const union address *peer)
{
    struct grpc_connection *connection = malloc(sizeof(*connection));
    if (!connection) {
        close(fd);
        return;
    }
    *connection = (struct grpc_connection){.owner = connections,
                                           .peer = *peer,
                                           .watch = {.on_ready = on_ready, .fd = fd},
                                           .idle.on_due = on_idle};
    LIST_INSERT_HEAD(&connections->all, connection, sibling);
    connections->count++;
    timers_arm(&connections->loop.timers, &connection->idle, clock_now_ns() + idle_timeout_ns);
    if (start_session(connection))
        flush(connection);
    else
        connection_free(connection);
}

void grpc_connections_close(struct grpc_connections *connections)
{
    for (struct grpc_connection *connection = LIST_FIRST(&connections->all), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, sibling);
        close_gracefully(connection);
    }
}

#include "reply.h"

#include <inttypes.h>
#include <netinet/tcp.h>

#include "direct_write.h"
#include "http/fields.h"
#include "io/tuning.h"

enum {
    /* libmicrohttpd allocates the block with the response, and a chunked one never uses it. */
    CHUNKED_BLOCK_BYTES = 64,
    PLAIN_BLOCK_BYTES = 64 * 1024,
    MAX_IDLE_PENDING_BYTES = 16 * 1024,
    FULL_BYTES = 64 * 1024,
    MAX_MEASURED_BYTES = MIB,
    MANY_CONNECTIONS = 128,
    HEAD_OVERHEAD_BYTES = 512, /* the status line, and the framing headers */
};

/* Reading from the engine is paused long before this limit, so it only has to hold a response head.
 */
static const size_t max_pending_bytes = MAX_HEAD_BYTES;

void reply_init(struct reply *reply, struct client *client, const struct request_head *request,
                struct task *on_progress)
{
    *reply = (struct reply){
        .client = client,
        .on_progress = on_progress,
        .fields = BUF(MAX_HEAD_BYTES),
        .engines_length = UNKNOWN,
        .answers_head = text_is(request->method, "HEAD"),
        .can_chunk = !text_is(request->version, MHD_HTTP_VERSION_1_0),
        .guaranteed_room_bytes = request->guaranteed_response_room_bytes,
        .pending = BUF(max_pending_bytes),
    };
}

bool reply_head_fits(struct text fields, size_t room_bytes)
{
    /* On the wire, a field's two NULs become ": " and CRLF. The first test is an upper bound, which
     * saves counting the fields. */
    size_t bytes = HEAD_OVERHEAD_BYTES + fields.len;
    if (bytes + fields.len <= room_bytes)
        return true;
    for (struct text name, value; fields_next(&fields, &name, &value);)
        bytes += 2;
    return bytes <= room_bytes;
}

void reply_start(struct reply *reply, int status, int64_t length)
{
    reply->state = REPLY_HEAD_KNOWN;
    reply->status = status;
    reply->length = length;
}

void reply_start_edited(struct reply *reply, int status, int64_t engines_length, bool is_stream)
{
    reply_start(reply, status, UNKNOWN);
    reply->engines_length = engines_length;
    reply->awaits_length = engines_length != UNKNOWN && !is_stream;
}

/* If the head has left with neither the engine's length nor chunks, closing the connection would
 * pass for the end of the body. */
static void show_break(struct reply *reply)
{
    if (reply->engines_length != UNKNOWN && reply->length == UNKNOWN && !reply->awaits_length &&
        !reply->can_chunk)
        client_reset(reply->client);
}

void reply_end(struct reply *reply, enum reply_ending ending)
{
    if (reply->ending != REPLY_OPEN)
        return;
    reply->ending = ending;
    if (ending == REPLY_BROKEN)
        show_break(reply);
}

static bool has_body(const struct reply *reply)
{
    return !reply->answers_head && reply->status != MHD_HTTP_NO_CONTENT &&
           reply->status != MHD_HTTP_NOT_MODIFIED;
}

static bool is_chunked(const struct reply *reply)
{
    return reply->length == UNKNOWN && reply->can_chunk;
}

void reply_add(struct reply *reply, struct text bytes)
{
    bool is_without_library = reply->state == REPLY_WITHOUT_LIBRARY && has_body(reply);
    if (reply->state == REPLY_DIRECT || (is_without_library && is_chunked(reply)))
        direct_write_add_chunk(&reply->pending, bytes);
    else if (reply->state < REPLY_DIRECT || is_without_library)
        buf_add(&reply->pending, bytes);
}

bool reply_is_full(const struct reply *reply)
{
    return reply->pending.len >= (reply->awaits_length ? MAX_MEASURED_BYTES : FULL_BYTES);
}

/* libmicrohttpd sends the head with MSG_MORE, which holds it back until some body follows. */
static void push_head(const struct reply *reply)
{
    setsockopt(reply->client->watch.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void write_head(struct reply *reply)
{
    struct buf *out = &reply->pending;
    buf_printf(out, "HTTP/1.1 %d %s\r\nConnection: close\r\n", reply->status,
               MHD_get_reason_phrase_for((unsigned)reply->status));
    fields_write(out, buf_text(&reply->fields));
    if (reply->length != UNKNOWN && reply->status != MHD_HTTP_NO_CONTENT)
        buf_printf(out, "Content-Length: %" PRId64 "\r\n", reply->length);
    else if (is_chunked(reply) && has_body(reply))
        buf_puts(out, "Transfer-Encoding: chunked\r\n");
    buf_puts(out, "\r\n");
    buf_fail(out, reply->fields.error);
    buf_fini(&reply->fields);
}

/* `state` is REPLY_DIRECT or REPLY_WITHOUT_LIBRARY. */
static void take_over(struct reply *reply, enum reply_state state)
{
    struct buf unframed = reply->pending;
    reply->pending = BUF(max_pending_bytes);
    reply->state = state;
    if (state == REPLY_WITHOUT_LIBRARY)
        write_head(reply);
    reply_add(reply, buf_text(&unframed));
    buf_fini(&unframed);
}

static ssize_t read_pending(void *context, uint64_t position, char *out, size_t max_bytes)
{
    struct reply *reply = context;
    struct client *client = reply->client;
    struct buf *pending = &reply->pending;
    if (reply->state == REPLY_ABORTED || pending->error)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (client->suspended)
        return 0;

    bool direct = is_chunked(reply) && client->front->config->direct_writes;
    if (reply->ending == REPLY_OPEN && (direct || !pending->len)) {
        if (position == 0 && !pending->len)
            push_head(reply);
        client_suspend(client);
        client_await(client, AWAIT_NOTHING);
        if (direct)
            take_over(reply, REPLY_DIRECT);
        /* `out` is most of the connection's memory, and a direct stream never uses it. Giving it
         * back costs some page faults later, which is worth it only when there are many streams. */
        if (direct && client->front->counts->connections > MANY_CONNECTIONS)
            tuning_release_pages(out, max_bytes);
        loop_defer(client->front->loop, reply->on_progress);
        return 0;
    }
    if (!pending->len)
        return reply->ending == REPLY_COMPLETE ? MHD_CONTENT_READER_END_OF_STREAM
                                               : MHD_CONTENT_READER_END_WITH_ERROR;

    size_t len = pending->len < max_bytes ? pending->len : max_bytes;
    memcpy(out, pending->data, len);
    buf_consume(pending, len);
    client_await(client, AWAIT_READER);
    loop_defer(client->front->loop, reply->on_progress);
    return (ssize_t)len;
}

static bool add_headers(const struct reply *reply, struct MHD_Response *response)
{
    if (reply->fields.error)
        return false;
    struct text rest = buf_text(&reply->fields), name, value;
    while (fields_next(&rest, &name, &value)) {
        /* libmicrohttpd refuses an empty value. To the client, a space means the same. */
        if (MHD_add_response_header(response, name.data, value.len ? value.data : " ") != MHD_YES)
            return false;
    }
    if (reply->client->front->draining && reply->status != MHD_HTTP_SWITCHING_PROTOCOLS)
        return MHD_add_response_header(response, "Connection", "close") == MHD_YES;
    return true;
}

/* Takes `response`, which may be NULL. False if memory ran out. */
static bool queue(struct reply *reply, struct MHD_Response *response)
{
    if (!response)
        return false;
    struct client *client = reply->client;
    bool ok = add_headers(reply, response);
    if (ok)
        ok = MHD_queue_response(client->connection, (unsigned)reply->status, response) == MHD_YES;
    MHD_destroy_response(response);
    buf_fini(&reply->fields);
    if (ok) {
        client_await(client, AWAIT_READER);
        client_resume(client);
    }
    return ok;
}

static void on_upgraded(void *context, struct MHD_Connection *connection, void *request_context,
                        const char *early_bytes, size_t early_len, MHD_socket fd,
                        struct MHD_UpgradeResponseHandle *upgrade)
{
    (void)context, (void)connection, (void)fd;
    struct client *client = request_context;
    client->upgrade = upgrade;
    client->front->handler->on_upgrade(client->exchange, (struct text){early_bytes, early_len});
}

static bool queue_head(struct reply *reply)
{
    reply->state = REPLY_HANDED_OVER;
    if (reply->status == MHD_HTTP_SWITCHING_PROTOCOLS)
        return queue(reply, MHD_create_response_for_upgrade(on_upgraded, NULL));
    if (reply->client->is_uploading ||
        !reply_head_fits(buf_text(&reply->fields), reply->guaranteed_room_bytes)) {
        push_head(reply);
        take_over(reply, REPLY_WITHOUT_LIBRARY);
        return true;
    }
    bool is_whole = reply->ending == REPLY_COMPLETE && reply->length == (int64_t)reply->pending.len;
    if (reply->status == MHD_HTTP_NO_CONTENT || (is_whole && has_body(reply)))
        return queue(reply, MHD_create_response_from_buffer(reply->pending.len, reply->pending.data,
                                                            MHD_RESPMEM_PERSISTENT));
    reply->state = REPLY_BY_LIBRARY;
    struct MHD_Response *response = MHD_create_response_from_callback(
        reply->length == UNKNOWN ? MHD_SIZE_UNKNOWN : (uint64_t)reply->length,
        is_chunked(reply) ? CHUNKED_BLOCK_BYTES : PLAIN_BLOCK_BYTES, read_pending, reply, NULL);
    /* Without this option, a response with no body would be followed by a last chunk. */
    if (response && reply->length == UNKNOWN && !has_body(reply))
        MHD_set_response_options(response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);
    return queue(reply, response);
}

static enum flush_result flush_direct(struct reply *reply)
{
    struct client *client = reply->client;
    if (reply->state == REPLY_WITHOUT_LIBRARY && reply->ending == REPLY_COMPLETE &&
        is_chunked(reply) && has_body(reply)) {
        buf_puts(&reply->pending, "0\r\n\r\n");
        reply->can_chunk = false; /* so that the last chunk is added once */
    }
    size_t len_before = reply->pending.len;
    if (reply->pending.error)
        return FLUSH_NO_MEMORY;
    /* libmicrohttpd sends the last chunk later in this turn. */
    bool last_chunk_follows = reply->state == REPLY_DIRECT && reply->ending == REPLY_COMPLETE;
    if (!direct_write_flush(client, &reply->pending, last_chunk_follows))
        return FLUSH_CLIENT_LEFT;
    if (client_watch(client, reply->pending.len ? WATCH_WRITE : 0))
        return FLUSH_NO_MEMORY;
    if (reply->pending.len) {
        if (reply->pending.len < len_before || client->awaited != AWAIT_READER)
            client_await(client, AWAIT_READER);
    } else if (reply->ending != REPLY_OPEN) {
        /* When it is resumed with no response queued, libmicrohttpd calls upload_end again, which
         * closes the connection. */
        if (reply->state == REPLY_WITHOUT_LIBRARY)
            client_close_lingering(client);
        reply->state = REPLY_HANDED_OVER;
        client_await(client, client->is_uploading ? AWAIT_REST_OF_REQUEST : AWAIT_READER);
        client_resume(client);
    } else if (client->awaited != AWAIT_NOTHING) {
        bool owes_body = client->is_uploading && !client->suspended;
        client_await(client, owes_body ? AWAIT_REST_OF_REQUEST : AWAIT_NOTHING);
        if (reply->pending.capacity > MAX_IDLE_PENDING_BYTES)
            buf_fini(&reply->pending);
    }
    return FLUSH_OK;
}

/* More than has come, even if the edit made the body longer. */
static int64_t length_of_broken(const struct reply *reply)
{
    int64_t len = (int64_t)reply->pending.len;
    return reply->engines_length > len ? reply->engines_length : len + 1;
}

enum flush_result reply_flush(struct reply *reply)
{
    if (reply->awaits_length && !reply->pending.error) {
        if (reply->ending == REPLY_OPEN && !reply_is_full(reply))
            return FLUSH_OK;
        if (reply->ending == REPLY_COMPLETE)
            reply->length = (int64_t)reply->pending.len;
        else if (reply->ending == REPLY_BROKEN)
            reply->length = length_of_broken(reply);
        reply->awaits_length = false;
    }
    if (reply->pending.error)
        return FLUSH_NO_MEMORY;
    if (reply->state == REPLY_HEAD_KNOWN && !queue_head(reply))
        return FLUSH_NO_MEMORY;
    if (reply->state == REPLY_DIRECT || reply->state == REPLY_WITHOUT_LIBRARY)
        return flush_direct(reply);
    if (reply->state == REPLY_BY_LIBRARY && (reply->pending.len || reply->ending != REPLY_OPEN))
        client_resume(reply->client);
    return FLUSH_OK;
}

void reply_abort(struct reply *reply)
{
    if (reply->state == REPLY_OVER)
        return; /* the connection may go on to another request */
    show_break(reply);
    reply->state = REPLY_ABORTED;
    client_shut(reply->client);
}

void reply_fini(struct reply *reply)
{
    buf_fini(&reply->fields);
    buf_fini(&reply->pending);
}

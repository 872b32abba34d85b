/* One call to the engine, on one libcurl handle. */
#include "link.h"

#include <errno.h>
#include <stdlib.h>

#include "http/fields.h"
#include "http/handshake.h"
#include "io/curl_setup.h"

enum {
    /* libcurl holds its receive buffer for the whole call, and a stream's events are small. */
    STREAM_BUFFER_BYTES = 2 * 1024,
    WHOLE_BUFFER_BYTES = 32 * 1024,
    /* Fits in one segment on loopback. libcurl's own 64 KiB leaves a few bytes for a second. */
    SEND_BYTES = 65000,
    /* libcurl also holds its send buffer for the whole call, so only a body above this size gets
     * one of double the size. */
    HUGE_BODY_BYTES = 512 * KIB,
    MAX_RETAINED_LIST_BYTES = 4 * 1024,
    TOO_LARGE_RESULT = 100, /* CURLE_TOO_LARGE, from libcurl 8.6 */
    HTTP_OK = 200,
    FIRST_REFUSAL_STATUS = 300,
};

static size_t on_header_line(char *line, size_t size, size_t count, void *context)
{
    struct link *link = context;
    link->transfer.keeps_unread = false;
    if (link->head.complete)
        return size * count;
    response_head_add_line(&link->head, (struct text){line, size * count});
    if (link->head.complete) {
        link->handler->on_head(link->handler, &link->head);
        buf_fini(&link->head.fields);
    }
    return size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct link *link = context;
    if (!link->head.complete)
        return 0;
    bool taken = link->handler->on_body(link->handler, (struct text){bytes, size * count});
    return taken ? size * count : CURL_WRITEFUNC_PAUSE;
}

static size_t on_wants_body(char *out, size_t size, size_t count, void *context)
{
    struct link *link = context;
    ssize_t len = link->handler->give_body(link->handler, out, size * count);
    return len < 0 ? CURL_READFUNC_PAUSE : (size_t)len;
}

/* When a reused connection dies without an answer, libcurl silently sends the request again. This
 * aborts the second attempt, because the engine may already have run the first. */
static int on_about_to_send(void *context, char *remote_ip, char *local_ip, int remote_port,
                            int local_port)
{
    (void)remote_ip, (void)local_ip, (void)remote_port, (void)local_port;
    struct link *link = context;
    if (link->transfer.request_left || !driver_adopt_connection(&link->transfer))
        return CURL_PREREQFUNC_ABORT;
    link->transfer.request_left = true;
    return CURL_PREREQFUNC_OK;
}

static bool configure(struct link *link)
{
    const struct upstream_config *config = link->upstream->config;
    CURL *easy = link->transfer.easy;
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
                     (long)(config->connect_timeout_ns / MILLISECOND_NS));
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, link->error_text);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header_line);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, link);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, link);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_about_to_send);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, link);
    curl_easy_setopt(easy, CURLOPT_CURLU, link->upstream->url);
    /* The remaining options allocate, and so can fail. The first two override any proxy that the
     * environment sets. */
    if (curl_easy_setopt(easy, CURLOPT_PROXY, ""))
        return false;
    if (curl_easy_setopt(easy, CURLOPT_NOPROXY, "*"))
        return false;
    if (curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, config->unix_path))
        return false;
    return curl_setup_handle(easy, config->ca_file);
}

/* Keeps libcurl from sharing the link's connection with other links. */
static bool isolate_connection(struct link *link, bool is_single_use)
{
    CURL *easy = link->transfer.easy;
    if (is_single_use) {
        if (curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, 1L))
            return false;
        return curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L) == CURLE_OK;
    }
    link->cache = curl_share_init();
    if (!link->cache)
        return false;
    if (curl_share_setopt(link->cache, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT))
        return false;
    return curl_easy_setopt(easy, CURLOPT_SHARE, link->cache) == CURLE_OK;
}

static bool open_transfer(struct link *link, bool is_single_use)
{
    link->transfer.easy = curl_easy_init();
    if (!link->transfer.easy)
        return false;
    if (!isolate_connection(link, is_single_use))
        return false;
    if (!configure(link))
        return false;
    return driver_attach(&link->transfer);
}

struct link *link_new(struct upstream *upstream, bool is_single_use)
{
    struct link *link = calloc(1, sizeof(*link));
    if (!link)
        return NULL;
    link->upstream = upstream;
    link->transfer.driver = &upstream->driver;
    link->header_list = BUF(MAX_HEAD_BYTES);
    upstream->link_count++;
    if (open_transfer(link, is_single_use))
        return link;
    link_close(link);
    return NULL;
}

static bool is_idle(const struct link *link)
{
    return link->state == LINK_IN_COOLDOWN || link->state == LINK_READY;
}

static struct link_list *list_of(struct link *link)
{
    return link->state == LINK_IN_COOLDOWN ? &link->upstream->in_cooldown : &link->upstream->ready;
}

void link_schedule_expiry(struct upstream *upstream)
{
    struct loop *loop = upstream->driver.loop;
    if (!upstream->expiry.due_ns)
        timers_arm(&loop->timers, &upstream->expiry,
                   loop->now_ns + upstream->config->idle_timeout_ns + KEEP_ALIVE_COOLDOWN_NS);
}

static void park(struct link *link)
{
    link->carried_stream = link->head.is_stream;
    bool needs_cooldown =
        link->carried_stream &&
        (link->head.status != HTTP_OK || keep_alive_needs_cooldown(&link->upstream->keep_alive));
    link->state = needs_cooldown ? LINK_IN_COOLDOWN : LINK_READY;
    link->idle_since_ns = link->upstream->driver.loop->now_ns;
    TAILQ_INSERT_TAIL(list_of(link), link, idle);
    link_schedule_expiry(link->upstream);
}

int64_t link_idle_ns(const struct link *link)
{
    return link->upstream->driver.loop->now_ns - link->idle_since_ns;
}

void link_unpark(struct link *link)
{
    if (is_idle(link))
        TAILQ_REMOVE(list_of(link), link, idle);
    link->state = LINK_CALLING;
}

void link_close(struct link *link)
{
    if (!link)
        return;
    link_unpark(link);
    /* Removing a paused transfer can deliver the bytes that it holds. on_body rejects them while
     * the head is marked incomplete. */
    link->head.complete = false;
    link->transfer.keeps_unread = false;
    driver_stop(&link->transfer);
    curl_easy_cleanup(link->transfer.easy);
    curl_share_cleanup(link->cache);
    driver_detach(&link->transfer);
    buf_fini(&link->header_list);
    buf_fini(&link->head.fields);
    link->upstream->link_count--;
    free(link);
}

/* Builds the curl_slist in one block: the lines, then the nodes that point at them. */
static struct curl_slist *build_header_list(struct buf *list, struct text fields)
{
    struct text name, value;
    bool has_accept = false, has_content_type = false;
    size_t count = 0;
    buf_clear(list);
    for (; fields_next(&fields, &name, &value); count++) {
        has_accept |= text_equals_nocase(name, TEXT("accept"));
        has_content_type |= text_equals_nocase(name, TEXT("content-type"));
        buf_add(list, name);
        buf_puts(list, value.len ? ": " : ";"); /* libcurl's spelling of an empty header */
        buf_add(list, (struct text){value.data, value.len + 1});
    }
    /* A bare name stops libcurl from adding that header itself. */
    const char *unwanted[] = {
        "Expect:", has_accept ? NULL : "Accept:", has_content_type ? NULL : "Content-Type:"};
    for (size_t i = 0; i < ARRAY_COUNT(unwanted); i++) {
        if (unwanted[i]) {
            buf_add(list, (struct text){unwanted[i], strlen(unwanted[i]) + 1});
            count++;
        }
    }
    while (list->len % sizeof(void *) && !list->error)
        buf_putc(list, '\0');
    if (list->error || !buf_reserve(list, count * sizeof(struct curl_slist)))
        return NULL;

    struct curl_slist *nodes = (struct curl_slist *)(void *)(list->data + list->len);
    char *line = list->data;
    for (size_t i = 0; i < count; i++, line += strlen(line) + 1)
        nodes[i] = (struct curl_slist){line, i + 1 < count ? &nodes[i + 1] : NULL};
    return nodes;
}

bool link_start(struct link *link, const struct upstream_request *request,
                struct call_handler *handler)
{
    CURL *easy = link->transfer.easy;
    link->head = (struct response_head){0};
    link->handler = handler;
    link->state = request ? LINK_CALLING : LINK_CONNECTING;
    link->transfer.request_left = false;
    link->transfer.socket_errno = 0;
    if (!request) {
        if (curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L))
            return false;
        return driver_start(&link->transfer);
    }

    link->body_len = handler->give_body ? SIZE_MAX : request->body.len;
    link->transfer.keeps_unread = link->upstream->is_plaintext && link->body_len;
    struct curl_slist *headers = build_header_list(&link->header_list, request->fields);
    if (!headers)
        return false;
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE,
                     (long)(request->expects_stream ? STREAM_BUFFER_BYTES : WHOLE_BUFFER_BYTES));
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE,
                     (long)(request->body.len > HUGE_BODY_BYTES ? 2 * SEND_BYTES : SEND_BYTES));
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    if (strcmp(request->method, "HEAD") == 0) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (handler->give_body) {
        curl_easy_setopt(easy, CURLOPT_POST, 1L);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->stated_bytes);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_wants_body);
        curl_easy_setopt(easy, CURLOPT_READDATA, link);
    } else if (request->body.data) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body.data);
    }
    if (curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method))
        return false;
    if (curl_easy_setopt(easy, CURLOPT_REQUEST_TARGET, request->target))
        return false;
    return driver_start(&link->transfer);
}

static struct failure describe_failure(struct link *link, CURLcode result)
{
    long os_errno = link->transfer.socket_errno;
    if (!os_errno)
        curl_easy_getinfo(link->transfer.easy, CURLINFO_OS_ERRNO, &os_errno);
    const char *cause = link->error_text[0] ? link->error_text : curl_easy_strerror(result);
    bool resend_refused = result == CURLE_COULDNT_CONNECT || result == CURLE_ABORTED_BY_CALLBACK;

    /* libcurl 7 reports an oversized header as a lack of memory. A real lack is ruled out by the
     * reserve in io/curl_memory.c. */
    bool is_too_large = result == CURLE_OUT_OF_MEMORY || (int)result == TOO_LARGE_RESULT;
    if (is_too_large && link->head.status && !link->head.complete)
        return failure_of(FAILURE_BAD_RESPONSE,
                          "a header of the engine's response is over 100 KiB");
    if (result == CURLE_OUT_OF_MEMORY || link->transfer.socket_errno == ENOMEM)
        return failure_out_of_memory();
    if (link->transfer.request_left && (resend_refused || result == CURLE_GOT_NOTHING || !result))
        return failure_of(FAILURE_ENGINE_BROKE,
                          "the engine closed the connection without answering");
    if (link->transfer.request_left)
        return failure_of(FAILURE_ENGINE_BROKE, "the engine's response broke off: %s", cause);
    if (os_errno == EMFILE || os_errno == ENFILE)
        return failure_of_shortage((int)os_errno);

    const struct upstream_config *config = link->upstream->config;
    if (result == CURLE_COULDNT_CONNECT && os_errno)
        cause = strerror((int)os_errno);
    return failure_of(FAILURE_ENGINE_UNREACHABLE, "cannot connect to the engine at %s: %s",
                      config->unix_path ? config->unix_path : config->origin, cause);
}

static void note_close(struct link *link)
{
    keep_alive_note_close(&link->upstream->keep_alive, link->carried_stream, link_idle_ns(link));
}

bool link_on_ready(struct transfer *transfer)
{
    struct link *link = OWNER_OF(transfer, struct link, transfer);
    if (is_idle(link)) {
        note_close(link);
        link_close(link);
        return false;
    }
    if (link->state == LINK_RAW)
        loop_defer(transfer->driver->loop, link->raw_task);
    else if (link->handler->on_readable && driver_is_reading(transfer))
        link->handler->on_readable(link->handler);
    return link->state != LINK_RAW;
}

/* An engine may refuse a body and close before it has all of it. libcurl then reports that it
 * could not send, and leaves the refusal unread. */
static bool relay_early_refusal(struct link *link)
{
    struct text unread = buf_text(&link->transfer.unread);
    struct response_head head = {0};
    struct buf body;
    enum handshake_progress progress =
        handshake_read_answer(unread, unread.len < MAX_UNREAD_BYTES, &head, &body);
    bool is_whole =
        progress == HANDSHAKE_REFUSED && head.status >= FIRST_REFUSAL_STATUS && !body.error;
    if (is_whole) {
        link->handler->on_head(link->handler, &head);
        link->handler->on_body(link->handler, buf_text(&body));
    }
    buf_fini(&head.fields);
    buf_fini(&body);
    return is_whole;
}

void link_on_transfer_end(struct transfer *transfer, CURLcode result)
{
    struct link *link = OWNER_OF(transfer, struct link, transfer);
    struct call_handler *handler = link->handler;
    if (result == CURLE_OK && link->state == LINK_CONNECTING) {
        handler->on_done(handler, NULL);
        return;
    }
    if (result != CURLE_OK || !link->head.complete) {
        struct failure failure = describe_failure(link, result);
        bool was_refused = relay_early_refusal(link);
        /* At a steady request rate, every close may race with a request, so that none is ever seen
         * on an idle link. So this close counts too. */
        if (link->idle_since_ns && !link->head.status && !was_refused)
            note_close(link);
        link_close(link);
        handler->on_done(handler, was_refused ? NULL : &failure);
        return;
    }
    driver_stop(&link->transfer);
    if (link->header_list.capacity > MAX_RETAINED_LIST_BYTES)
        buf_fini(&link->header_list);
    if (link->cache && !LIST_EMPTY(&link->transfer.sockets))
        park(link);
    else
        link_close(link);
    handler->on_done(handler, NULL);
}

bool link_is_quiet(const struct link *link)
{
    return driver_is_quiet(&link->transfer);
}

void link_resume(struct link *link)
{
    curl_easy_pause(link->transfer.easy, CURLPAUSE_CONT);
}

static bool has_sent_request(struct link *link)
{
    curl_off_t sent = 0;
    curl_easy_getinfo(link->transfer.easy, CURLINFO_SIZE_UPLOAD_T, &sent);
    return link->transfer.request_left && (size_t)sent >= link->body_len;
}

bool link_release_request(struct link *link)
{
    if (!has_sent_request(link))
        return false;
    curl_easy_setopt(link->transfer.easy, CURLOPT_HTTPHEADER, NULL);
    buf_fini(&link->header_list);
    return true;
}

bool link_watch_raw(struct link *link, struct task *task)
{
    link->state = LINK_RAW;
    link->raw_task = task;
    return driver_watch_raw(&link->transfer);
}

ssize_t link_send(struct link *link, struct text bytes)
{
    size_t sent = 0;
    CURLcode result = curl_easy_send(link->transfer.easy, bytes.data, bytes.len, &sent);
    return result == CURLE_OK || result == CURLE_AGAIN ? (ssize_t)sent : -1;
}

ssize_t link_receive(struct link *link, char *bytes, size_t max_bytes)
{
    size_t got = 0;
    CURLcode result = curl_easy_recv(link->transfer.easy, bytes, max_bytes, &got);
    if (result == CURLE_AGAIN)
        return 0;
    return result == CURLE_OK && got ? (ssize_t)got : -1;
}

#include "frontend.h"

#include <stdlib.h>

#include "head_reader.h"

enum {
    SHARD_CONNECTIONS = 64,
    RUNS_PER_WAKE = 32
};

struct front_shard {
    struct front *front;
    struct MHD_Daemon *daemon;
    size_t client_count;
    struct watch watch;
    struct task task;
    struct timer next_turn;
    TAILQ_ENTRY(front_shard) order;
};

static void shard_wake(struct front_shard *shard)
{
    loop_defer(shard->front->loop, &shard->task);
}

static void count_client(struct front_shard *shard, bool arrived)
{
    struct front *front = shard->front;
    size_t change = arrived ? 1 : (size_t)-1;
    shard->client_count += change;
    front->counts->connections += change;

    TAILQ_REMOVE(&front->shards, shard, order);
    if (shard->client_count < SHARD_CONNECTIONS)
        TAILQ_INSERT_HEAD(&front->shards, shard, order);
    else
        TAILQ_INSERT_TAIL(&front->shards, shard, order);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                          enum MHD_ConnectionNotificationCode code)
{
    struct front_shard *shard = context;
    struct front *front = shard->front;
    struct client *client = *socket_context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        client = client_new(front, &shard->task, connection);
        *socket_context = client;
        if (client) {
            TAILQ_INSERT_TAIL(&front->clients, client, order);
            count_client(shard, true);
        }
    } else if (client) {
        TAILQ_REMOVE(&front->clients, client, order);
        count_client(shard, false);
        client_free(client);
    }
}

/* The only callback that sees the target before it is decoded. What it returns becomes the
 * request's context. */
static void *on_request_line(void *context, const char *target, struct MHD_Connection *connection)
{
    (void)context;
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (client)
        client_begin_request(client, target ? target : "");
    if (target)
        head_reader_skip_cookies_and_query(connection, target);
    return client;
}

static bool take_head(struct client *client, const char *method, const char *version)
{
    struct request_head head;
    head_reader_read(&head, client, method, version);
    return client->front->handler->on_head(client->front->host, client, &head);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_len, void **request_context)
{
    (void)context, (void)connection, (void)url;
    struct client *client = *request_context;
    struct text piece = {upload, *upload_len};
    *upload_len = 0;
    if (!client)
        return MHD_NO;
    const struct request_handler *handler = client->front->handler;
    bool keep_open;
    if (!client->exchange)
        keep_open = take_head(client, method, version);
    else if (piece.len)
        keep_open = handler->on_upload(client->exchange, piece);
    else
        keep_open = handler->on_upload_end(client->exchange);
    return keep_open ? MHD_YES : MHD_NO;
}

static void on_request_end(void *context, struct MHD_Connection *connection, void **request_context,
                           enum MHD_RequestTerminationCode code)
{
    struct client *client = *request_context;
    *request_context = NULL;
    if (!client)
        return;
    if (!client->exchange) {
        /* libmicrohttpd gave up on the head, and has sent any answer of its own. */
        client->front->counts->unparsed_requests++;
        client_close_lingering(client);
    }
    client_end_request(client);
    client_await(client, AWAIT_NEXT_REQUEST);
    /* When a content reader fails, libmicrohttpd 0.9.75 frees the connection only at its next
     * timeout check. With the default timeout, that waits until every older connection has gone. */
    if (code != MHD_REQUEST_TERMINATED_COMPLETED_OK) {
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 1U);
        shard_wake(context);
    }
}

static void shard_free(struct front_shard *shard)
{
    struct loop *loop = shard->front->loop;
    loop_unwatch(loop, &shard->watch);
    if (shard->daemon)
        MHD_stop_daemon(shard->daemon);
    loop_cancel(loop, &shard->task);
    timers_disarm(&loop->timers, &shard->next_turn);
    TAILQ_REMOVE(&shard->front->shards, shard, order);
    free(shard);
}

static bool has_work(struct front_shard *shard)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    return MHD_get_timeout(shard->daemon, &timeout_ms) == MHD_YES && timeout_ms == 0;
}

/* An empty shard is kept only if no other shard has room. */
static bool is_surplus(struct front_shard *shard)
{
    struct front_shard *other = TAILQ_FIRST(&shard->front->shards);
    if (other == shard)
        other = TAILQ_NEXT(shard, order);
    return !shard->client_count && other && other->client_count < SHARD_CONNECTIONS;
}

/* Each run takes a connection one step, such as one read. */
static void run_shard(struct task *task)
{
    struct front_shard *shard = OWNER_OF(task, struct front_shard, task);
    struct loop *loop = shard->front->loop;
    for (int runs = 0; runs < RUNS_PER_WAKE; runs++) {
        MHD_run(shard->daemon);
        if (!has_work(shard)) {
            if (is_surplus(shard))
                shard_free(shard);
            return;
        }
    }
    timers_arm(&loop->timers, &shard->next_turn, loop->now_ns);
}

static void on_next_turn(struct timer *timer)
{
    shard_wake(OWNER_OF(timer, struct front_shard, next_turn));
}

static void on_daemon_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    shard_wake(OWNER_OF(watch, struct front_shard, watch));
}

static struct front_shard *shard_new(struct front *front)
{
    struct front_shard *shard = calloc(1, sizeof(*shard));
    if (!shard)
        return NULL;
    shard->front = front;
    shard->watch.on_ready = on_daemon_ready;
    shard->task.run = run_shard;
    shard->next_turn.on_due = on_next_turn;
    TAILQ_INSERT_HEAD(&front->shards, shard, order);

    struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT,
         (intptr_t)(front->config->max_header_bytes + POOL_EXTRA_BYTES), NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, shard},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_request_line, shard},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_request_end, shard},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, NULL},
        /* From 1.0 this refuses folded headers, which head_reader.c can no longer see. */
        {MHD_OPTION_STRICT_FOR_CLIENT, head_reader_library_checks_lines(), NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    shard->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE |
            MHD_USE_SUPPRESS_DATE_NO_CLOCK,
        0, NULL, NULL, on_request, shard, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (shard->daemon) {
        shard->watch.fd = MHD_get_daemon_info(shard->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
        if (!loop_watch(front->loop, &shard->watch, WATCH_READ))
            return shard;
    }
    shard_free(shard);
    return NULL;
}

bool frontend_adopt(struct front *front, int fd, const struct sockaddr *peer, socklen_t peer_len)
{
    struct front_shard *shard = TAILQ_FIRST(&front->shards);
    if (!shard || shard->client_count >= SHARD_CONNECTIONS)
        shard = shard_new(front);
    if (!shard)
        return false;
    size_t count_before = shard->client_count;
    MHD_add_connection(shard->daemon, fd, peer, peer_len); /* closes `fd` if it fails */
    /* libmicrohttpd 1.0 adds the connection only when it next runs, and the connection counts must
     * be current for the next accept. */
    if (shard->client_count == count_before)
        MHD_run(shard->daemon);
    shard_wake(shard);
    return true;
}

void frontend_init(struct front *front)
{
    lingering_init(&front->lingering, front->loop, front->config->max_connections);
    TAILQ_INIT(&front->shards);
    TAILQ_INIT(&front->clients);
}

void frontend_fini(struct front *front)
{
    for (struct front_shard *shard = TAILQ_FIRST(&front->shards), *next; shard; shard = next) {
        next = TAILQ_NEXT(shard, order);
        shard_free(shard);
    }
    lingering_abort_all(&front->lingering);
}

void frontend_drain(struct front *front)
{
    front->draining = true;
    struct client *client;
    TAILQ_FOREACH(client, &front->clients, order) {
        if (client->awaited == AWAIT_NEXT_REQUEST || client->awaited == AWAIT_FIRST_REQUEST)
            client_await(client, client->awaited);
    }
}

void frontend_cut_all(struct front *front, struct failure failure)
{
    struct client *client;
    TAILQ_FOREACH(client, &front->clients, order)
        client_cut(client, failure);
}

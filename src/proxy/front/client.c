#include "client.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "http/fields.h"
#include "io/address.h"

/* A request may already be on its way when the drain begins. */
static const int64_t drain_grace_ns = 100 * MILLISECOND_NS;

static int64_t timeout_ns(const struct client *client)
{
    const struct front_config *config = client->front->config;
    switch (client->awaited) {
    case AWAIT_FIRST_REQUEST:
        if (!client->front->draining && config->request_timeout_ns &&
            (!config->idle_timeout_ns || config->request_timeout_ns < config->idle_timeout_ns))
            return config->request_timeout_ns;
        /* fall through */
    case AWAIT_NEXT_REQUEST:
        return client->front->draining ? drain_grace_ns : config->idle_timeout_ns;
    case AWAIT_REST_OF_REQUEST:
        return config->request_timeout_ns;
    case AWAIT_READER:
        return (config->reader_timeout_ns + 1) / 2; /* see reader_moved */
    case AWAIT_NOTHING:
        break;
    }
    return 0;
}

static void set_deadline(struct client *client)
{
    struct loop *loop = client->front->loop;
    int64_t wait_ns = timeout_ns(client);
    client->deadline_ns = wait_ns ? clock_now_ns() + wait_ns : 0;
    if (wait_ns && (!client->timer.due_ns || client->timer.due_ns > client->deadline_ns))
        timers_arm(&loop->timers, &client->timer, client->deadline_ns);
}

void client_await(struct client *client, enum awaited awaited)
{
    client->awaited = awaited;
    client->unsent_bytes = UNKNOWN;
    set_deadline(client);
}

/* A socket turns writable only once much of its buffer is free, which can take a slow but live
 * reader a long time. So the buffer is compared half a timeout apart. */
static bool reader_moved(struct client *client)
{
    int before = client->unsent_bytes;
    if (ioctl(client->watch.fd, SIOCOUTQ, &client->unsent_bytes) != 0)
        return false;
    return client->unsent_bytes != before;
}

void client_cut(struct client *client, struct failure failure)
{
    if (client->exchange)
        client->front->handler->on_failure(client->exchange, failure);
    else if (failure.kind == FAILURE_REQUEST_TIMEOUT)
        refusal_send(client->watch.fd, &failure, NO_TEXT);
    client_shut(client);
}

static void on_due(struct timer *timer)
{
    struct client *client = OWNER_OF(timer, struct client, timer);
    struct loop *loop = client->front->loop;
    if (!client->deadline_ns)
        return;
    if (client->deadline_ns > loop->now_ns)
        timers_arm(&loop->timers, timer, client->deadline_ns);
    else if (client->awaited == AWAIT_READER && reader_moved(client))
        set_deadline(client);
    else if (client->awaited == AWAIT_REST_OF_REQUEST)
        client_cut(client, failure_of(FAILURE_REQUEST_TIMEOUT,
                                      "the request did not arrive within --request-timeout"));
    else
        client_cut(client, failure_of(FAILURE_READER_TIMEOUT,
                                      "the client read nothing for --reader-timeout"));
}

static void on_ready(struct watch *watch, uint32_t events)
{
    struct client *client = OWNER_OF(watch, struct client, watch);
    if (events & (WATCH_HANGUP | WATCH_BROKEN))
        client->hung_up = true;
    if (events & WATCH_BROKEN)
        client->is_broken = true;
    if (client->exchange)
        client->front->handler->on_ready(client->exchange);
    /* libmicrohttpd is edge-triggered, and can miss an end of file that arrives with the last
     * bytes. Once it has read those, we shut the socket down, which is an event that it cannot
     * miss. */
    if (client->hung_up && client->awaited != AWAIT_READER && client->awaited != AWAIT_NOTHING)
        timers_arm(&client->front->loop->timers, &client->hangup_check,
                   client->front->loop->now_ns + MILLISECOND_NS);
}

static void on_hangup_check(struct timer *timer)
{
    struct client *client = OWNER_OF(timer, struct client, hangup_check);
    struct loop *loop = client->front->loop;
    int unread_bytes = 0;
    if (client->awaited == AWAIT_READER || client->awaited == AWAIT_NOTHING)
        return;
    if (ioctl(client->watch.fd, SIOCINQ, &unread_bytes) == 0 && unread_bytes)
        timers_arm(&loop->timers, timer, loop->now_ns + MILLISECOND_NS);
    else
        client_shut(client);
}

enum error client_watch(struct client *client, uint32_t events)
{
    return loop_watch(client->front->loop, &client->watch, events | WATCH_HANGUP | WATCH_EDGES);
}

struct client *client_new(struct front *front, struct task *daemon,
                          struct MHD_Connection *connection)
{
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct client *client = malloc(sizeof(*client));
    if (client)
        *client = (struct client){
            .front = front,
            .daemon = daemon,
            .connection = connection,
            .watch = {.on_ready = on_ready, .fd = fd},
            .timer.on_due = on_due,
            .hangup_check.on_due = on_hangup_check,
            .target = BUF(MAX_HEAD_BYTES),
        };
    if (!client || client_watch(client, 0)) {
        shutdown(fd, SHUT_RDWR);
        free(client);
        return NULL;
    }
    const void *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    address_format_host(peer, client->address);
    client->is_on_loopback = address_is_loopback(peer);
    client_await(client, AWAIT_FIRST_REQUEST);
    return client;
}

void client_free(struct client *client)
{
    struct loop *loop = client->front->loop;
    client_end_request(client);
    loop_unwatch(loop, &client->watch);
    timers_disarm(&loop->timers, &client->timer);
    timers_disarm(&loop->timers, &client->hangup_check);
    buf_fini(&client->target);
    free(client);
}

void client_begin_request(struct client *client, const char *target)
{
    client->arrival_ns = clock_now_ns();
    client->is_uploading = true;
    buf_clear(&client->target);
    buf_puts(&client->target, target);
    client_await(client, AWAIT_REST_OF_REQUEST);
}

void client_end_request(struct client *client)
{
    if (client->exchange)
        client->front->handler->on_end(client->exchange);
    client->exchange = NULL;
}

void client_suspend(struct client *client)
{
    if (!client->suspended)
        MHD_suspend_connection(client->connection);
    client->suspended = true;
}

void client_resume(struct client *client)
{
    if (!client->suspended)
        return;
    client->suspended = false;
    MHD_resume_connection(client->connection);
    loop_defer(client->front->loop, client->daemon);
}

bool client_has_left(const struct client *client)
{
    struct pollfd state = {.fd = client->watch.fd, .events = POLLRDHUP};
    return client->hung_up || poll(&state, 1, 0) == 1;
}

void client_shut(struct client *client)
{
    shutdown(client->watch.fd, SHUT_RDWR);
    client_await(client, AWAIT_NOTHING);
    client_resume(client);
}

void client_reset(struct client *client)
{
    /* Connecting to no address drops the connection and keeps the descriptor: see connect(2). */
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    (void)connect(client->watch.fd, &nowhere, sizeof(nowhere));
}

void client_end_upgrade(struct client *client)
{
    if (!client->upgrade)
        return;
    MHD_upgrade_action(client->upgrade, MHD_UPGRADE_ACTION_CLOSE);
    client->upgrade = NULL;
    loop_defer(client->front->loop, client->daemon);
}

void client_close_lingering(struct client *client)
{
    if (!client->hung_up)
        lingering_close(&client->front->lingering, fcntl(client->watch.fd, F_DUPFD_CLOEXEC, 0));
}

/* The gRPC intake's listener and thread. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "grpc_connection.h"
#include "io/log.h"

static const int64_t pause_ns = 100 * MILLISECOND_NS;

struct grpc_server {
    struct grpc_connections connections;
    struct watch listener;
    struct timer pause;
    struct wakeup stop;
    bool stopping;
    pthread_t thread;
};

static void pause_accepting(struct grpc_server *server)
{
    struct loop *loop = &server->connections.loop;
    loop_unwatch(loop, &server->listener);
    timers_arm(&loop->timers, &server->pause, loop->now_ns + pause_ns);
}

static void on_pause_over(struct timer *timer)
{
    struct grpc_server *server = OWNER_OF(timer, struct grpc_server, pause);
    if (loop_watch(&server->connections.loop, &server->listener, WATCH_READ))
        pause_accepting(server);
}

static void on_connection(struct watch *watch, uint32_t events)
{
    (void)events;
    struct grpc_server *server = OWNER_OF(watch, struct grpc_server, listener);
    struct grpc_connections *connections = &server->connections;
    union address peer;
    int fd =
        accept4(watch->fd, &peer.any, &(socklen_t){sizeof(peer)}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 && connections->count < connections->services.config->max_connections) {
        grpc_connection_open(connections, fd, &peer);
    } else if (fd >= 0) {
        answer_log_refused_spans(MHD_HTTP_TOO_MANY_REQUESTS,
                                 "the gRPC intake is at --max-admin-connections");
        close(fd);
    } else if (errno != EAGAIN) {
        pause_accepting(server); /* out of descriptors, the loop would spin */
    }
}

static void on_stop(struct wakeup *wakeup)
{
    OWNER_OF(wakeup, struct grpc_server, stop)->stopping = true;
}

static void *run(void *argument)
{
    struct grpc_server *server = argument;
    pthread_setname_np(pthread_self(), "grpc");
    while (!server->stopping)
        loop_turn(&server->connections.loop);
    grpc_connections_close(&server->connections);
    return NULL;
}

static void server_free(struct grpc_server *server)
{
    if (server->listener.fd >= 0)
        close(server->listener.fd);
    wakeup_fini(&server->stop);
    loop_fini(&server->connections.loop);
    free(server);
}

/* False with errno. */
static bool listen_and_run(struct grpc_server *server, union address *address)
{
    struct loop *loop = &server->connections.loop;
    server->listener = (struct watch){.on_ready = on_connection, .fd = -1};
    /* Both are set up even if the first fails, so that server_free can finish both. */
    bool has_loop = loop_init(loop);
    bool has_wakeup = wakeup_init(&server->stop, loop, on_stop);
    if (!has_loop || !has_wakeup)
        return false;
    server->listener.fd = address_listen(address, false);
    if (server->listener.fd < 0)
        return false;
    if (loop_watch(loop, &server->listener, WATCH_READ))
        return false;
    errno = pthread_create(&server->thread, NULL, run, server);
    return errno == 0;
}

struct grpc_server *grpc_server_start(const struct admin_config *config, union address *address,
                                      struct joiner *joiner)
{
    struct grpc_server *server = calloc(1, sizeof(*server));
    if (!server)
        return NULL;
    server->connections.services = (struct services){.config = config, .joiner = joiner};
    server->pause.on_due = on_pause_over;
    if (listen_and_run(server, address))
        return server;

    char text[ADDRESS_TEXT_BYTES];
    const char *cause = strerror(errno);
    address_format(address, text);
    log_line("cannot listen on %s (--otlp-grpc-listen): %s", text, cause);
    server_free(server);
    return NULL;
}

void grpc_server_stop(struct grpc_server *server)
{
    if (!server)
        return;
    wakeup_send(&server->stop);
    pthread_join(server->thread, NULL);
    server_free(server);
}

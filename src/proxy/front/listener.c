#include "listener.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "io/log.h"

enum {
    ACCEPTS_PER_TURN = 32,
    MAX_ACCEPTS_AT_CLOSE = 65536
};

static const int64_t pause_ns = 50 * MILLISECOND_NS;
static const int64_t log_interval_ns = 60 * SECOND_NS;

static void refuse(struct listener *listener, int fd, struct failure failure)
{
    struct front *front = listener->front;
    front->counts->refused_connections++;
    if (front->loop->now_ns >= listener->quiet_until_ns) {
        log_line("refusing connections: %s", failure.message);
        listener->quiet_until_ns = front->loop->now_ns + log_interval_ns;
    }
    refusal_send(fd, &failure, NO_TEXT);
    lingering_close(&front->lingering, fd);
}

static void admit(struct listener *listener, int fd, const union address *peer, socklen_t peer_len)
{
    struct front *front = listener->front;
    size_t limit = front->config->max_connections;
    if (front->counts->connections >= limit)
        refuse(listener, fd,
               failure_of(FAILURE_OVERLOADED, "tracecar is at --max-connections (%zu)", limit));
    else if (!frontend_adopt(front, fd, &peer->any, peer_len))
        refuse(listener, fd, failure_of_shortage(errno));
}

static int open_reserve_fd(void)
{
    return open("/", O_PATH | O_CLOEXEC);
}

static bool refuse_one_with_reserve_fd(struct listener *listener)
{
    if (listener->reserve_fd < 0)
        return false;
    close(listener->reserve_fd);
    int fd = accept4(listener->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        refuse(listener, fd, failure_of_shortage(EMFILE));
    lingering_abort_all(&listener->front->lingering);
    listener->reserve_fd = open_reserve_fd();
    return fd >= 0;
}

/* False when there is nothing more to accept for now. */
static bool accept_one(struct listener *listener)
{
    struct loop *loop = listener->front->loop;
    union address peer;
    socklen_t peer_len = sizeof(peer);
    int fd = accept4(listener->watch.fd, &peer.any, &peer_len, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        admit(listener, fd, &peer, peer_len);
        return true;
    }
    if (errno == EAGAIN)
        return false;
    if (errno == ECONNABORTED)
        return true;
    bool lacks_descriptors = errno == EMFILE || errno == ENFILE;
    if (lacks_descriptors && refuse_one_with_reserve_fd(listener))
        return true;
    /* Pause accepting, or the listener would stay readable and the loop would spin. */
    loop_unwatch(loop, &listener->watch);
    timers_arm(&loop->timers, &listener->pause, loop->now_ns + pause_ns);
    return false;
}

static void accept_some(struct listener *listener, int limit)
{
    while (limit-- > 0 && accept_one(listener))
        continue;
}

static void on_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    accept_some(OWNER_OF(watch, struct listener, watch), ACCEPTS_PER_TURN);
}

static void on_pause_over(struct timer *timer)
{
    struct listener *listener = OWNER_OF(timer, struct listener, pause);
    struct loop *loop = listener->front->loop;
    if (listener->reserve_fd < 0)
        listener->reserve_fd = open_reserve_fd();
    if (loop_watch(loop, &listener->watch, WATCH_READ))
        timers_arm(&loop->timers, timer, loop->now_ns + pause_ns);
}

bool listener_open(struct listener *listener, struct front *front, union address *address,
                   bool shared)
{
    *listener = (struct listener){
        .front = front,
        .watch.on_ready = on_ready,
        .pause.on_due = on_pause_over,
        .reserve_fd = open_reserve_fd(),
    };
    listener->watch.fd = address_listen(address, shared);
    if (listener->watch.fd < 0)
        return false;
    return !loop_watch(front->loop, &listener->watch, WATCH_READ);
}

void listener_close(struct listener *listener)
{
    accept_some(listener, MAX_ACCEPTS_AT_CLOSE);
    listener_fini(listener);
}

void listener_fini(struct listener *listener)
{
    struct loop *loop = listener->front->loop;
    timers_disarm(&loop->timers, &listener->pause);
    loop_unwatch(loop, &listener->watch);
    if (listener->watch.fd >= 0)
        close(listener->watch.fd);
    if (listener->reserve_fd >= 0)
        close(listener->reserve_fd);
    listener->watch.fd = listener->reserve_fd = -1;
}

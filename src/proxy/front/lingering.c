#include "lingering.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MIN_SOCKETS = 64,
    DISCARD_BYTES = 64 * 1024
};

static const int64_t idle_timeout_ns = 5 * SECOND_NS;
static const int64_t total_timeout_ns = 30 * SECOND_NS;

struct lingering_socket {
    struct lingering *owner;
    struct watch watch;
    struct timer timer;
    int64_t since_ns;
    int64_t heard_ns;
    TAILQ_ENTRY(lingering_socket) order;
};

/* Returns false once the client has closed its side, or the socket has failed. */
static bool discard_input(int fd)
{
    char discarded[DISCARD_BYTES];
    ssize_t got = recv(fd, discarded, sizeof(discarded), MSG_DONTWAIT | MSG_TRUNC);
    return got > 0 || (got < 0 && errno == EAGAIN);
}

static void finish(struct lingering_socket *entry)
{
    struct lingering *owner = entry->owner;
    loop_unwatch(owner->loop, &entry->watch);
    timers_disarm(&owner->loop->timers, &entry->timer);
    discard_input(entry->watch.fd);
    close(entry->watch.fd);
    TAILQ_REMOVE(&owner->all, entry, order);
    owner->count--;
    free(entry);
}

static void on_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct lingering_socket *entry = OWNER_OF(watch, struct lingering_socket, watch);
    entry->heard_ns = clock_now_ns();
    if (!discard_input(watch->fd) || entry->heard_ns - entry->since_ns > total_timeout_ns)
        finish(entry);
}

static void on_due(struct timer *timer)
{
    struct lingering_socket *entry = OWNER_OF(timer, struct lingering_socket, timer);
    struct loop *loop = entry->owner->loop;
    if (entry->heard_ns + idle_timeout_ns > loop->now_ns)
        timers_arm(&loop->timers, timer, entry->heard_ns + idle_timeout_ns);
    else
        finish(entry);
}

void lingering_init(struct lingering *lingering, struct loop *loop, size_t max_count)
{
    *lingering = (struct lingering){.loop = loop,
                                    .max_count = max_count > MIN_SOCKETS ? max_count : MIN_SOCKETS};
    TAILQ_INIT(&lingering->all);
}

void lingering_abort_all(struct lingering *lingering)
{
    for (struct lingering_socket *entry = TAILQ_FIRST(&lingering->all), *next; entry;
         entry = next) {
        next = TAILQ_NEXT(entry, order);
        finish(entry);
    }
}

void lingering_close(struct lingering *lingering, int fd)
{
    if (fd < 0)
        return;
    if (lingering->count == lingering->max_count)
        finish(TAILQ_FIRST(&lingering->all));
    shutdown(fd, SHUT_WR);
    struct lingering_socket *entry = malloc(sizeof(*entry));
    if (!entry) {
        close(fd);
        return;
    }
    *entry = (struct lingering_socket){
        .owner = lingering,
        .watch = {.on_ready = on_ready, .fd = fd},
        .timer = {.on_due = on_due},
        .since_ns = clock_now_ns(),
    };
    TAILQ_INSERT_TAIL(&lingering->all, entry, order);
    lingering->count++;
    timers_arm(&lingering->loop->timers, &entry->timer, entry->since_ns + idle_timeout_ns);
    if (loop_watch(lingering->loop, &entry->watch, WATCH_READ))
        finish(entry);
}

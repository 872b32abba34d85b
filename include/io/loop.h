/* One worker's event loop. A turn handles ready descriptors, then due timers, then tasks.
 *
 * Library callbacks only note what happened and defer a task, so neither library is ever
 * re-entered. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/queue.h>

#include "base/error.h"
#include "io/clock.h"
#include "io/timers.h"

#define OWNER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

enum {
    LOOP_BATCH = 128
};

#define WATCH_READ EPOLLIN
#define WATCH_WRITE EPOLLOUT
#define WATCH_HANGUP EPOLLRDHUP
#define WATCH_EDGES EPOLLET                /* only changes are reported */
#define WATCH_BROKEN (EPOLLERR | EPOLLHUP) /* reported without being asked for */

struct watch {
    void (*on_ready)(struct watch *watch, uint32_t events);
    int fd;
    uint32_t events; /* 0 while not registered */
};

struct task {
    void (*run)(struct task *task);
    bool deferred;
    TAILQ_ENTRY(task) order;
};

/* How another thread gets the loop's attention. */
struct wakeup {
    struct watch watch;
    void (*on_wake)(struct wakeup *wakeup);
};

struct loop {
    int epoll_fd;
    /* When this turn began. The process may have been paused since, so read the clock instead
     * to start a measurement, or a deadline that a peer must meet. */
    int64_t now_ns;
    struct timers timers;
    TAILQ_HEAD(, task) tasks;
    struct epoll_event batch[LOOP_BATCH];
    int batch_next;
    int batch_count;
    int catch_up_turns;
    bool has_just_caught_up;
};

/* False with errno set. Call loop_fini either way. */
MUST_CHECK bool loop_init(struct loop *loop);
void loop_fini(struct loop *loop);
void loop_turn(struct loop *loop);

/* Does nothing if `events` are those already registered. A failure also sets errno. */
MUST_CHECK enum error loop_watch(struct loop *loop, struct watch *watch, uint32_t events);
/* No event is delivered afterwards, even one from this turn. */
void loop_unwatch(struct loop *loop, struct watch *watch);
void loop_defer(struct loop *loop, struct task *task);
void loop_cancel(struct loop *loop, struct task *task);

/* False with errno set. Call wakeup_fini either way. */
MUST_CHECK bool wakeup_init(struct wakeup *wakeup, struct loop *loop,
                            void (*on_wake)(struct wakeup *));
void wakeup_fini(struct wakeup *wakeup);
/* Any thread. */
void wakeup_send(const struct wakeup *wakeup);

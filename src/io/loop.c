#include "io/loop.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MAX_TASKS_PER_TURN = 1024, /* so that a task which defers itself cannot starve the sockets */
    MAX_WAIT_MS = 60000,
    MAX_CATCH_UP_TURNS = 512,
};

/* A longer time between two turns may mean that the process was paused. */
static const int64_t min_pause_ns = 100 * MILLISECOND_NS;

bool loop_init(struct loop *loop)
{
    *loop = (struct loop){.epoll_fd = epoll_create1(EPOLL_CLOEXEC), .now_ns = clock_now_ns()};
    TAILQ_INIT(&loop->tasks);
    return loop->epoll_fd >= 0;
}

void loop_fini(struct loop *loop)
{
    if (loop->epoll_fd >= 0)
        close(loop->epoll_fd);
}

enum error loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    int operation = watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (!events)
        loop_unwatch(loop, watch);
    else if (events != watch->events && epoll_ctl(loop->epoll_fd, operation, watch->fd, &event))
        return errno == ENOSPC ? ERROR_TOO_LARGE : ERROR_NO_MEMORY;
    watch->events = events;
    return NO_ERROR;
}

void loop_unwatch(struct loop *loop, struct watch *watch)
{
    if (!watch->events)
        return;
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->events = 0;
    for (int i = loop->batch_next; i < loop->batch_count; i++) {
        if (loop->batch[i].data.ptr == watch)
            loop->batch[i].data.ptr = NULL;
    }
}

void loop_defer(struct loop *loop, struct task *task)
{
    if (!task->deferred)
        TAILQ_INSERT_TAIL(&loop->tasks, task, order);
    task->deferred = true;
}

void loop_cancel(struct loop *loop, struct task *task)
{
    if (task->deferred)
        TAILQ_REMOVE(&loop->tasks, task, order);
    task->deferred = false;
}

static int wait_ms(const struct loop *loop)
{
    if (!TAILQ_EMPTY(&loop->tasks) || loop->catch_up_turns || loop->has_just_caught_up)
        return 0;
    if (!loop->timers.earliest)
        return -1;
    int64_t wait_ns = loop->timers.earliest->due_ns - loop->now_ns;
    int64_t rounded_up_ms = (wait_ns + MILLISECOND_NS - 1) / MILLISECOND_NS;
    if (wait_ns <= 0)
        return 0;
    return rounded_up_ms > MAX_WAIT_MS ? MAX_WAIT_MS : (int)rounded_up_ms;
}

/* After a pause, such as a SIGSTOP, timers wait until the input that arrived meanwhile has been
 * read, so that a peer which answered in time is not timed out. It has all been read once
 * epoll_wait returns less than a full batch. */
static bool is_catching_up(struct loop *loop, int64_t since_last_turn_ns)
{
    bool saw_all = loop->batch_count >= 0 && loop->batch_count < LOOP_BATCH;
    if (loop->catch_up_turns) {
        loop->catch_up_turns = saw_all ? 0 : loop->catch_up_turns - 1;
        loop->has_just_caught_up = true;
        return true;
    }
    if (since_last_turn_ns > min_pause_ns && !loop->has_just_caught_up)
        loop->catch_up_turns = MAX_CATCH_UP_TURNS;
    loop->has_just_caught_up = false;
    return loop->catch_up_turns > 0;
}

void loop_turn(struct loop *loop)
{
    int64_t last_turn_ns = loop->now_ns;
    loop->batch_count = epoll_wait(loop->epoll_fd, loop->batch, LOOP_BATCH, wait_ms(loop));
    loop->now_ns = clock_now_ns();
    for (loop->batch_next = 0; loop->batch_next < loop->batch_count;) {
        struct epoll_event event = loop->batch[loop->batch_next++];
        struct watch *watch = event.data.ptr;
        if (watch)
            watch->on_ready(watch, event.events);
    }

    struct timer *timer;
    bool runs_timers = !is_catching_up(loop, loop->now_ns - last_turn_ns);
    while (runs_timers && (timer = loop->timers.earliest) && timer->due_ns <= loop->now_ns) {
        timers_disarm(&loop->timers, timer);
        timer->on_due(timer);
    }

    struct task *task;
    for (int ran = 0; ran < MAX_TASKS_PER_TURN && (task = TAILQ_FIRST(&loop->tasks)); ran++) {
        loop_cancel(loop, task);
        task->run(task);
    }
}

static void on_wakeup_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct wakeup *wakeup = OWNER_OF(watch, struct wakeup, watch);
    eventfd_read(watch->fd, &(eventfd_t){0});
    wakeup->on_wake(wakeup);
}

bool wakeup_init(struct wakeup *wakeup, struct loop *loop, void (*on_wake)(struct wakeup *))
{
    *wakeup =
        (struct wakeup){{on_wakeup_ready, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), 0}, on_wake};
    return wakeup->watch.fd >= 0 && !loop_watch(loop, &wakeup->watch, WATCH_READ);
}

void wakeup_fini(struct wakeup *wakeup)
{
    if (wakeup->watch.fd >= 0)
        close(wakeup->watch.fd);
}

void wakeup_send(const struct wakeup *wakeup)
{
    eventfd_write(wakeup->watch.fd, 1);
}

#include "scheduler.h"

#include "clock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define STALL_RECHECK_NS (5 * NS_PER_MS)

struct sim_waiter {
    TAILQ_ENTRY(sim_waiter) link;
    int wake_fd;
    bool granted;
};

void scheduler_init(struct scheduler *scheduler, unsigned slots)
{
    *scheduler = (struct scheduler){.lock = PTHREAD_MUTEX_INITIALIZER, .free_slots = slots};
    TAILQ_INIT(&scheduler->waiters);
}

/* Called with the lock held, which it gives up while it waits. */
static bool wait_in_line(struct scheduler *scheduler, int client_fd)
{
    struct sim_waiter waiter = {.wake_fd = eventfd(0, EFD_CLOEXEC)};
    if (waiter.wake_fd < 0) {
        perror("tracecar-sim: cannot queue a request");
        return false;
    }
    TAILQ_INSERT_TAIL(&scheduler->waiters, &waiter, link);
    pthread_mutex_unlock(&scheduler->lock);

    struct pollfd watched[] = {{.fd = waiter.wake_fd, .events = POLLIN},
                               {.fd = client_fd, .events = POLLRDHUP}};
    while (poll(watched, 2, -1) < 0 && errno == EINTR)
        continue;

    pthread_mutex_lock(&scheduler->lock);
    if (!waiter.granted)
        TAILQ_REMOVE(&scheduler->waiters, &waiter, link);
    close(waiter.wake_fd);
    return waiter.granted;
}

bool scheduler_acquire_slot(struct scheduler *scheduler, int client_fd)
{
    bool acquired = true;
    pthread_mutex_lock(&scheduler->lock);
    if (scheduler->free_slots > 0)
        scheduler->free_slots--;
    else
        acquired = wait_in_line(scheduler, client_fd);
    pthread_mutex_unlock(&scheduler->lock);
    return acquired;
}

void scheduler_release_slot(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    struct sim_waiter *next = TAILQ_FIRST(&scheduler->waiters);
    if (next) {
        TAILQ_REMOVE(&scheduler->waiters, next, link);
        next->granted = true;
        eventfd_write(next->wake_fd, 1);
    } else {
        scheduler->free_slots++;
    }
    pthread_mutex_unlock(&scheduler->lock);
}

bool scheduler_prefill(struct scheduler *scheduler, uint64_t duration_ns, int client_fd)
{
    pthread_mutex_lock(&scheduler->lock);
    uint64_t start_ns = sim_clock_now_ns();
    if (start_ns < scheduler->prefilling_until_ns)
        start_ns = scheduler->prefilling_until_ns;
    uint64_t end_ns = start_ns + duration_ns;
    scheduler->prefilling_until_ns = end_ns;
    pthread_mutex_unlock(&scheduler->lock);

    if (sim_clock_sleep_until(end_ns, client_fd, POLLRDHUP))
        return true;

    /* Give the time back, unless another prefill is already planned behind it. */
    pthread_mutex_lock(&scheduler->lock);
    if (scheduler->prefilling_until_ns == end_ns)
        scheduler->prefilling_until_ns = start_ns;
    pthread_mutex_unlock(&scheduler->lock);
    return false;
}

static uint64_t prefilling_until_ns(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    uint64_t until_ns = scheduler->prefilling_until_ns;
    pthread_mutex_unlock(&scheduler->lock);
    return until_ns;
}

bool scheduler_decode(struct scheduler *scheduler, uint64_t due_ns, int client_fd)
{
    if (!sim_clock_sleep_until(due_ns, client_fd, POLLRDHUP))
        return false;

    /* Later prefills do not lengthen this stall, so they cannot starve decoding;
     * a cancelled one shortens it. */
    uint64_t stall_end_ns = prefilling_until_ns(scheduler);
    for (;;) {
        uint64_t now_ns = sim_clock_now_ns();
        if (now_ns >= stall_end_ns || now_ns >= prefilling_until_ns(scheduler))
            return true;
        uint64_t recheck_ns = now_ns + STALL_RECHECK_NS;
        if (!sim_clock_sleep_until(recheck_ns < stall_end_ns ? recheck_ns : stall_end_ns, client_fd,
                                   POLLRDHUP))
            return false;
    }
}

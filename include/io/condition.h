/* Waiting until a monotonic instant. pthread_cond_clockwait would need glibc 2.30. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "io/clock.h"

static inline void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* For a condition made by condition_init. False once the time has come. */
static inline bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock,
                                        int64_t until_ns)
{
    struct timespec until = clock_timespec(until_ns);
    return pthread_cond_timedwait(condition, lock, &until) == 0;
}

/* Detaches the thread and returns false if it has not ended by then. It polls, because the deadline
 * of pthread_timedjoin_np is on the wall clock, which may step. */
static inline bool thread_join_until(pthread_t thread, int64_t until_ns)
{
    const struct timespec pause = clock_timespec(MILLISECOND_NS);
    while (pthread_tryjoin_np(thread, NULL) != 0) {
        if (clock_now_ns() >= until_ns) {
            pthread_detach(thread);
            return false;
        }
        nanosleep(&pause, NULL);
    }
    return true;
}

/* Time, in nanoseconds. Intervals use the monotonic clock, which is never 0. */
#pragma once

#include <time.h>

#include "base/units.h"

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static inline int64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* Monotonic too, but it goes on while the machine is suspended. It is for ages. */
static inline int64_t clock_uptime_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME);
}

static inline int64_t clock_unix_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME);
}

/* Add it to a monotonic instant for Unix time. */
static inline int64_t clock_unix_offset_ns(void)
{
    /* Being descheduled between the readings would shift a whole trace. */
    const int64_t max_gap_ns = 20000;
    for (int tries_left = 3;; tries_left--) {
        int64_t before_ns = clock_now_ns(), unix_ns = clock_unix_ns();
        if (clock_now_ns() - before_ns < max_gap_ns || !tries_left)
            return unix_ns - before_ns;
    }
}

static inline struct timespec clock_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / SECOND_NS, .tv_nsec = ns % SECOND_NS};
}

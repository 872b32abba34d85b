#include "clock.h"

#include <errno.h>
#include <poll.h>
#include <time.h>

static uint64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t sim_clock_now_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

uint64_t sim_clock_unix_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

bool sim_clock_sleep_until(uint64_t deadline_ns, int fd, short events)
{
    struct pollfd watched = {.fd = fd, .events = events};
    int ready;
    do {
        uint64_t now_ns = sim_clock_now_ns();
        uint64_t left_ns = deadline_ns > now_ns ? deadline_ns - now_ns : 0;
        struct timespec left = {(time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S)};
        ready = ppoll(&watched, 1, &left, NULL);
    } while (ready < 0 && errno == EINTR);
    return ready == 0;
}

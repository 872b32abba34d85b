#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

uint64_t sim_clock_now_ns(void);
uint64_t sim_clock_unix_ns(void);

/* Sleeps until a monotonic deadline. False if `fd` reported `events` or a hang-up first. */
bool sim_clock_sleep_until(uint64_t deadline_ns, int fd, short events);

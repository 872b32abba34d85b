/* Timers in a pairing heap. They live inside their owners, so arming one cannot fail. */
#pragma once

#include <stdint.h>

struct timer {
    void (*on_due)(struct timer *timer);
    int64_t due_ns; /* 0 while not armed */
    struct timer *child;
    struct timer *next;
    struct timer *previous; /* the previous sibling, or the parent of a first child */
};

struct timers {
    struct timer *earliest;
};

/* Both accept a timer in either state. */
void timers_arm(struct timers *timers, struct timer *timer, int64_t due_ns);
void timers_disarm(struct timers *timers, struct timer *timer);

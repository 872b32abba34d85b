#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* Shares out the slots and the one simulated accelerator. Any thread. Calls that take a
 * `client_fd` block, and return false as soon as that client hangs up. */
struct scheduler {
    pthread_mutex_t lock;
    unsigned free_slots; /* 0 whenever anyone waits */
    TAILQ_HEAD(, sim_waiter) waiters;
    uint64_t prefilling_until_ns;
};

void scheduler_init(struct scheduler *scheduler, unsigned slots);

/* First come, first served. After true, the caller owes a release. */
bool scheduler_acquire_slot(struct scheduler *scheduler, int client_fd);
void scheduler_release_slot(struct scheduler *scheduler);

/* Takes the accelerator for `duration_ns`, after the prefills already under way. */
bool scheduler_prefill(struct scheduler *scheduler, uint64_t duration_ns, int client_fd);

/* Waits until `due_ns`, then for the prefills under way at that moment. */
bool scheduler_decode(struct scheduler *scheduler, uint64_t due_ns, int client_fd);

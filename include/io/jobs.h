/* A thread that does a loop's long computations, one after another, so that its sockets do not
 * wait for them. */
#pragma once

#include <pthread.h>

#include "io/loop.h"

TAILQ_HEAD(errand_list, errand);

struct errand {
    void (*run)(struct errand *errand); /* on the thread */
    /* On the loop. Without it, `run` may free the errand. */
    void (*on_done)(struct errand *errand);
    struct errand_list *list;
    TAILQ_ENTRY(errand) order;
};

struct errands {
    const char *name; /* of the thread */
    struct wakeup wakeup;
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct errand_list waiting, done;
    const struct errand *running;
    bool is_ending;
};

/* False with errno set. errands_fini is due either way, and sees those still waiting through. */
MUST_CHECK bool errands_init(struct errands *errands, struct loop *loop, const char *name);
void errands_fini(struct errands *errands);

void errands_send(struct errands *errands, struct errand *errand);
/* Of an errand with `on_done`, which then does not follow. Waits if it is running. */
void errands_recall(struct errands *errands, struct errand *errand);
/* For any thread that has done an errand's work itself: has `on_done` follow on the loop. */
void errands_report(struct errands *errands, struct errand *errand);
/* Calls `on_done` for those that are done, as the loop does by itself while it runs. */
void errands_collect(struct errands *errands);

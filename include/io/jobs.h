/* A thread that does a loop's long computations, one after another, so that its sockets do not
 * wait for them. */
#pragma once

#include <pthread.h>

#include "io/loop.h"

TAILQ_HEAD(job_list, job);

struct job {
    void (*run)(struct job *job); /* on the thread */
    /* On the loop. Without it, `run` may free the job. */
    void (*on_done)(struct job *job);
    struct job_list *list;
    TAILQ_ENTRY(job) order;
};

struct jobs {
    const char *name; /* of the thread */
    struct wakeup wakeup;
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job_list waiting, done;
    const struct job *running;
    bool is_ending;
};

/* False with errno set. Call jobs_fini either way, and first runs the jobs still waiting. */
MUST_CHECK bool jobs_init(struct jobs *jobs, struct loop *loop, const char *name);
void jobs_fini(struct jobs *jobs);

void jobs_submit(struct jobs *jobs, struct job *job);
/* For a job with `on_done`, which is then not called. Waits if the job is running. */
void jobs_cancel(struct jobs *jobs, struct job *job);
/* For any thread that has done a job's work itself. The loop then calls `on_done`. */
void jobs_report_done(struct jobs *jobs, struct job *job);
/* Calls `on_done` for those that are done, as the loop does by itself while it runs. */
void jobs_collect(struct jobs *jobs);

#include "io/jobs.h"

#include <errno.h>

/* `list` may be NULL. */
static void move_to(struct job *job, struct job_list *list)
{
    if (job->list)
        TAILQ_REMOVE(job->list, job, order);
    job->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, job, order);
}

/* Called with the lock held, which it releases while the job runs. */
static void run_one(struct jobs *jobs, struct job *job)
{
    bool reports = job->on_done != NULL;
    move_to(job, NULL);
    jobs->running = job;
    pthread_mutex_unlock(&jobs->lock);
    job->run(job);
    pthread_mutex_lock(&jobs->lock);
    jobs->running = NULL;
    if (reports)
        move_to(job, &jobs->done);
    pthread_mutex_unlock(&jobs->lock);
    if (reports) {
        pthread_cond_signal(&jobs->changed);
        wakeup_send(&jobs->wakeup);
    }
    pthread_mutex_lock(&jobs->lock);
}

static void *run(void *argument)
{
    struct jobs *jobs = argument;
    pthread_setname_np(pthread_self(), jobs->name);
    pthread_mutex_lock(&jobs->lock);
    for (struct job *job; (job = TAILQ_FIRST(&jobs->waiting)) || !jobs->is_ending;) {
        if (job)
            run_one(jobs, job);
        else
            pthread_cond_wait(&jobs->changed, &jobs->lock);
    }
    pthread_mutex_unlock(&jobs->lock);
    return NULL;
}

void jobs_collect(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    for (struct job *job; (job = TAILQ_FIRST(&jobs->done));) {
        move_to(job, NULL);
        pthread_mutex_unlock(&jobs->lock);
        job->on_done(job);
        pthread_mutex_lock(&jobs->lock);
    }
    pthread_mutex_unlock(&jobs->lock);
}

static void on_wake(struct wakeup *wakeup)
{
    jobs_collect(OWNER_OF(wakeup, struct jobs, wakeup));
}

bool jobs_init(struct jobs *jobs, struct loop *loop, const char *name)
{
    *jobs = (struct jobs){
        .name = name, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&jobs->waiting);
    TAILQ_INIT(&jobs->done);
    if (!wakeup_init(&jobs->wakeup, loop, on_wake))
        return false;
    int error = pthread_create(&jobs->thread, NULL, run, jobs);
    if (error)
        errno = error;
    jobs->has_thread = !error;
    return jobs->has_thread;
}

void jobs_fini(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    jobs->is_ending = true;
    pthread_mutex_unlock(&jobs->lock);
    pthread_cond_signal(&jobs->changed);
    if (jobs->has_thread)
        pthread_join(jobs->thread, NULL);
    jobs_collect(jobs);
    wakeup_fini(&jobs->wakeup);
}

void jobs_submit(struct jobs *jobs, struct job *job)
{
    pthread_mutex_lock(&jobs->lock);
    move_to(job, &jobs->waiting);
    pthread_mutex_unlock(&jobs->lock);
    pthread_cond_signal(&jobs->changed);
}

void jobs_report_done(struct jobs *jobs, struct job *job)
{
    pthread_mutex_lock(&jobs->lock);
    move_to(job, &jobs->done);
    pthread_mutex_unlock(&jobs->lock);
    wakeup_send(&jobs->wakeup);
}

void jobs_cancel(struct jobs *jobs, struct job *job)
{
    pthread_mutex_lock(&jobs->lock);
    while (jobs->running == job)
        pthread_cond_wait(&jobs->changed, &jobs->lock);
    move_to(job, NULL);
    pthread_mutex_unlock(&jobs->lock);
}

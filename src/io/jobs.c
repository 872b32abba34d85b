#include "io/jobs.h"

#include <errno.h>

/* `list` may be NULL. */
static void move_to(struct errand *errand, struct errand_list *list)
{
    if (errand->list)
        TAILQ_REMOVE(errand->list, errand, order);
    errand->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, errand, order);
}

/* Holds the lock before and after. */
static void run_one(struct errands *errands, struct errand *errand)
{
    bool reports = errand->on_done != NULL;
    move_to(errand, NULL);
    errands->running = errand;
    pthread_mutex_unlock(&errands->lock);
    errand->run(errand);
    pthread_mutex_lock(&errands->lock);
    errands->running = NULL;
    if (reports)
        move_to(errand, &errands->done);
    pthread_mutex_unlock(&errands->lock);
    if (reports) {
        pthread_cond_signal(&errands->changed);
        wakeup_send(&errands->wakeup);
    }
    pthread_mutex_lock(&errands->lock);
}

static void *run(void *argument)
{
    struct errands *errands = argument;
    pthread_setname_np(pthread_self(), errands->name);
    pthread_mutex_lock(&errands->lock);
    for (struct errand *errand; (errand = TAILQ_FIRST(&errands->waiting)) || !errands->is_ending;) {
        if (errand)
            run_one(errands, errand);
        else
            pthread_cond_wait(&errands->changed, &errands->lock);
    }
    pthread_mutex_unlock(&errands->lock);
    return NULL;
}

void errands_collect(struct errands *errands)
{
    pthread_mutex_lock(&errands->lock);
    for (struct errand *errand; (errand = TAILQ_FIRST(&errands->done));) {
        move_to(errand, NULL);
        pthread_mutex_unlock(&errands->lock);
        errand->on_done(errand);
        pthread_mutex_lock(&errands->lock);
    }
    pthread_mutex_unlock(&errands->lock);
}

static void on_wake(struct wakeup *wakeup)
{
    errands_collect(OWNER_OF(wakeup, struct errands, wakeup));
}

bool errands_init(struct errands *errands, struct loop *loop, const char *name)
{
    *errands = (struct errands){
        .name = name, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&errands->waiting);
    TAILQ_INIT(&errands->done);
    if (!wakeup_init(&errands->wakeup, loop, on_wake))
        return false;
    int error = pthread_create(&errands->thread, NULL, run, errands);
    if (error)
        errno = error;
    errands->has_thread = !error;
    return errands->has_thread;
}

void errands_fini(struct errands *errands)
{
    pthread_mutex_lock(&errands->lock);
    errands->is_ending = true;
    pthread_mutex_unlock(&errands->lock);
    pthread_cond_signal(&errands->changed);
    if (errands->has_thread)
        pthread_join(errands->thread, NULL);
    errands_collect(errands);
    wakeup_fini(&errands->wakeup);
}

void errands_send(struct errands *errands, struct errand *errand)
{
    pthread_mutex_lock(&errands->lock);
    move_to(errand, &errands->waiting);
    pthread_mutex_unlock(&errands->lock);
    pthread_cond_signal(&errands->changed);
}

void errands_report(struct errands *errands, struct errand *errand)
{
    pthread_mutex_lock(&errands->lock);
    move_to(errand, &errands->done);
    pthread_mutex_unlock(&errands->lock);
    wakeup_send(&errands->wakeup);
}

void errands_recall(struct errands *errands, struct errand *errand)
{
    pthread_mutex_lock(&errands->lock);
    while (errands->running == errand)
        pthread_cond_wait(&errands->changed, &errands->lock);
    move_to(errand, NULL);
    pthread_mutex_unlock(&errands->lock);
}

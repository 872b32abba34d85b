#include "history/engine_history.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/queue.h"
#include "engine/engine_writer.h"
#include "io/condition.h"
#include "io/log.h"

/* About ten minutes of samples. Runs may take as much again, so samples never crowd them out. */
#define MAX_QUEUE_BYTES (256 * KIB)
/* A transaction ends once it has this much, so that it fits in the smallest write-ahead log. */
#define BATCH_BYTES (8 * KIB)
#define MAX_BATCH_CHANGES (BATCH_BYTES / sizeof(struct engine_change) + 1)

static const int64_t write_interval_ns = SECOND_NS;
static const int64_t max_enforcing_interval_ns = 60 * SECOND_NS;
static const int64_t max_stop_wait_ns = SECOND_NS;

struct engine_history {
    pthread_t thread;
    struct data_dir *dir;
    struct engine_writer writer; /* only the thread uses it */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct queue changes; /* each stays until it has been written */
    size_t queued_bytes;
    struct span_id counted_run;
    int64_t counted_preemptions;
    bool is_failing;
    bool is_stopping;
};

/* Logs only when writing starts to fail. The caller holds the lock. */
static void note_failure(struct engine_history *history, const char *cause)
{
    if (!history->is_failing && history->dir)
        log_line("cannot keep the engine's runs and samples in %s/" ENGINE_FILE ": %s",
                 data_dir_config(history->dir)->path, cause);
    history->is_failing = true;
}

static void note_success(struct engine_history *history)
{
    if (history->is_failing && history->dir)
        log_line("the engine's runs and samples are being kept again");
    history->is_failing = false;
}

static void drop_oldest(struct engine_history *history, size_t count)
{
    while (count--) {
        struct engine_change *change = queue_pop(&history->changes);
        history->queued_bytes -= change->bytes;
        free(change);
    }
}

/* This and the next are called with the lock held, which they give up while they write. */
static void write_queued(struct engine_history *history)
{
    while (history->changes.count) {
        struct engine_change *batch[MAX_BATCH_CHANGES];
        size_t count = 0;
        for (size_t bytes = 0; count < history->changes.count && bytes < BATCH_BYTES; count++) {
            batch[count] = queue_at(&history->changes, count);
            bytes += batch[count]->bytes;
        }
        pthread_mutex_unlock(&history->lock);
        bool ok = engine_writer_write(&history->writer, batch, count);
        pthread_mutex_lock(&history->lock);
        if (!ok) {
            note_failure(history, history->writer.database.problem);
            return;
        }
        drop_oldest(history, count);
        if (!history->changes.count)
            note_success(history);
    }
}

/* Returns when it is next due. Like a request, a sample may outlive --retention by a tenth. */
static int64_t enforce_limits(struct engine_history *history)
{
    bool is_done;
    pthread_mutex_unlock(&history->lock);
    bool ok = engine_writer_enforce_limits(&history->writer, &is_done);
    pthread_mutex_lock(&history->lock);
    if (!ok)
        note_failure(history, history->writer.database.problem);

    int64_t retention_ns = data_dir_config(history->dir)->retention_ns;
    int64_t interval_ns = is_done ? max_enforcing_interval_ns : 0;
    if (retention_ns)
        interval_ns = MIN(retention_ns / 10, interval_ns);
    return clock_now_ns() + interval_ns;
}

static void wait_until(struct engine_history *history, int64_t due_ns)
{
    while (!history->is_stopping && condition_wait_until(&history->changed, &history->lock, due_ns))
        continue;
}

static void write_to_disk(struct engine_history *history)
{
    for (int64_t enforcing_due_ns = 0; !history->is_stopping;) {
        write_queued(history);
        if (clock_now_ns() >= enforcing_due_ns)
            enforcing_due_ns = enforce_limits(history);
        wait_until(history, clock_now_ns() + write_interval_ns);
    }
    write_queued(history);
}

/* The database is not opened until there is a whole batch, so an idle engine costs no memory. */
static void write_to_memory(struct engine_history *history)
{
    while (!history->is_stopping) {
        if (history->queued_bytes >= BATCH_BYTES)
            write_queued(history);
        if (!history->is_stopping)
            pthread_cond_wait(&history->changed, &history->lock);
    }
}

static void *run_thread(void *argument)
{
    struct engine_history *history = argument;
    pthread_setname_np(pthread_self(), "engine-history");
    pthread_mutex_lock(&history->lock);
    if (history->dir)
        write_to_disk(history);
    else
        write_to_memory(history);
    pthread_mutex_unlock(&history->lock);
    engine_writer_close(&history->writer);
    return NULL;
}

struct engine_history *engine_history_start(struct data_dir *dir)
{
    struct engine_history *history = malloc(sizeof(*history));
    if (!history)
        return NULL;
    *history = (struct engine_history){.dir = dir,
                                       .writer.dir = dir,
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .counted_preemptions = UNKNOWN};
    condition_init(&history->changed);
    if (pthread_create(&history->thread, NULL, run_thread, history) == 0)
        return history;
    free(history);
    return NULL;
}

void engine_history_begin_stop(struct engine_history *history)
{
    if (!history)
        return;
    pthread_mutex_lock(&history->lock);
    history->is_stopping = true;
    pthread_cond_broadcast(&history->changed);
    pthread_mutex_unlock(&history->lock);
}

bool engine_history_stop(struct engine_history *history, int64_t deadline_ns)
{
    if (!history)
        return true;
    engine_history_begin_stop(history);
    if (!history->dir) {
        pthread_join(history->thread, NULL);
    } else if (!thread_join_until(history->thread,
                                  MIN(deadline_ns, clock_now_ns() + max_stop_wait_ns))) {
        log_line("%s/" ENGINE_FILE " is stuck; leaving without waiting for it",
                 data_dir_config(history->dir)->path);
        return false; /* the thread keeps `history`, until the process ends */
    }
    drop_oldest(history, history->changes.count);
    queue_fini(&history->changes);
    free(history);
    return true;
}

/* Storing the increase lets a reader add up any range of samples without those before it. A count
 * that has fallen was reset, at a value that is not known. */
static void count_preemptions(struct engine_history *history, struct engine_change *change)
{
    int64_t total = change->sample.load.preemptions, previous = history->counted_preemptions;
    if (total == UNKNOWN)
        return;
    bool is_same_run = memcmp(&history->counted_run, &change->run_id, sizeof(change->run_id)) == 0;
    if (is_same_run && previous != UNKNOWN && total >= previous)
        change->new_preemptions = total - previous;
    history->counted_run = change->run_id;
    history->counted_preemptions = total;
}

/* Takes `change`, which is NULL if memory ran out. */
static void enqueue(struct engine_history *history, struct engine_change *change)
{
    if (!change)
        return;
    size_t max_bytes = change->type == ENGINE_CHANGE_RUN ? 2 * MAX_QUEUE_BYTES : MAX_QUEUE_BYTES;
    pthread_mutex_lock(&history->lock);
    if (change->type == ENGINE_CHANGE_SAMPLE)
        count_preemptions(history, change);
    if (history->queued_bytes < max_bytes && queue_push(&history->changes, change)) {
        history->queued_bytes += change->bytes;
    } else {
        note_failure(history, "the disk is not keeping up");
        free(change);
    }
    if (!history->dir && history->queued_bytes >= BATCH_BYTES)
        pthread_cond_broadcast(&history->changed);
    pthread_mutex_unlock(&history->lock);
}

void engine_history_put_run(struct engine_history *history, const struct engine_run *run)
{
    enqueue(history, engine_change_of_run(run));
}

void engine_history_add_sample(struct engine_history *history, struct span_id run,
                               const struct engine_sample *sample)
{
    enqueue(history, engine_change_of_sample(run, sample));
}

void engine_history_add_models(struct engine_history *history, struct span_id run, int64_t unix_ns,
                               const struct loaded_models *models)
{
    enqueue(history, engine_change_of_models(run, unix_ns, models));
}

#include "history/engine_history.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/queue.h"
#include "engine/engine_live.h"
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
static const int64_t max_wait_ns = SECOND_NS; /* for the thread, by a reader or at the exit */

struct engine_history {
    pthread_t thread;
    struct data_dir *dir;
    int64_t retention_ns;

    /* Only a database in memory is used by a reader too. Never hold both locks. */
    pthread_mutex_t writer_lock;
    struct engine_writer writer;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct queue changes; /* each stays until it has been written */
    size_t queued_bytes;
    struct span_id counted_run;
    int64_t counted_preemptions;
    uint64_t rounds_asked, rounds_done; /* of writing, for a reader */
    struct engine_write_status status;
    bool is_stopping;
};

const char *engine_history_dir(const struct engine_history *history)
{
    return history->dir ? data_dir_config(history->dir)->path : NULL;
}

/* Logs only when writing starts or stops failing. `cause` is NULL after a success. The caller holds
 * the lock. */
static void note_health(struct engine_history *history, const char *cause)
{
    char *problem = history->status.problem;
    if (history->dir && cause && !problem[0])
        log_line("cannot keep the engine's runs and samples in %s/" ENGINE_FILE ": %s",
                 engine_history_dir(history), cause);
    if (history->dir && !cause && problem[0])
        log_line("the engine's runs and samples are being kept again");
    snprintf(problem, sizeof(history->status.problem), "%s", cause ? cause : "");
}

/* These two trade the queue's lock for the writer's, and back. */
static void begin_writing(struct engine_history *history)
{
    pthread_mutex_unlock(&history->lock);
    pthread_mutex_lock(&history->writer_lock);
}

static void end_writing(struct engine_history *history, bool ok)
{
    char problem[sizeof(history->writer.database.problem)];
    memcpy(problem, history->writer.database.problem, sizeof(problem));
    pthread_mutex_unlock(&history->writer_lock);
    pthread_mutex_lock(&history->lock);
    if (!ok)
        note_health(history, problem);
}

static void drop_oldest(struct engine_history *history, size_t count)
{
    while (count--) {
        struct engine_change *change = queue_pop(&history->changes);
        history->queued_bytes -= change->bytes;
        free(change);
    }
}

static void write_queued(struct engine_history *history)
{
    while (history->changes.count) {
        struct engine_change *batch[MAX_BATCH_CHANGES];
        size_t count = 0;
        for (size_t bytes = 0; count < history->changes.count && bytes < BATCH_BYTES; count++) {
            batch[count] = queue_at(&history->changes, count);
            bytes += batch[count]->bytes;
        }
        begin_writing(history);
        bool ok = engine_writer_write(&history->writer, batch, count);
        end_writing(history, ok);
        if (!ok)
            return;
        drop_oldest(history, count);
        if (!history->changes.count)
            note_health(history, NULL);
    }
}

/* Returns when it is next due. Like a request, a sample may outlive --retention by a tenth. */
static int64_t enforce_limits(struct engine_history *history)
{
    bool is_done;
    begin_writing(history);
    bool ok = engine_writer_enforce_limits(&history->writer, &is_done);
    end_writing(history, ok);

    int64_t interval_ns = is_done ? max_enforcing_interval_ns : 0;
    if (history->retention_ns)
        interval_ns = MIN(history->retention_ns / 10, interval_ns);
    return clock_now_ns() + interval_ns;
}

/* Memory is written only for a whole batch or a reader, so an idle engine never opens a database.
 */
static void wait_for_round(struct engine_history *history)
{
    int64_t due_ns = clock_now_ns() + write_interval_ns;
    while (!history->is_stopping && history->rounds_done == history->rounds_asked) {
        if (!history->dir)
            pthread_cond_wait(&history->changed, &history->lock);
        else if (!condition_wait_until(&history->changed, &history->lock, due_ns))
            return;
    }
}

static void *run_thread(void *argument)
{
    struct engine_history *history = argument;
    pthread_setname_np(pthread_self(), "engine-history");
    pthread_mutex_lock(&history->lock);
    if (!history->dir)
        wait_for_round(history);
    for (int64_t enforcing_due_ns = 0; !history->is_stopping; wait_for_round(history)) {
        uint64_t round = history->rounds_asked;
        write_queued(history);
        if (clock_now_ns() >= enforcing_due_ns)
            enforcing_due_ns = enforce_limits(history);
        history->rounds_done = round;
        history->status.is_stuck = false;
        pthread_cond_broadcast(&history->changed);
    }
    if (history->dir)
        write_queued(history);
    pthread_mutex_unlock(&history->lock);
    engine_writer_close(&history->writer);
    return NULL;
}

struct engine_history *engine_history_start(struct data_dir *dir, int64_t retention_ns)
{
    struct engine_history *history = malloc(sizeof(*history));
    if (!history)
        return NULL;
    *history = (struct engine_history){.dir = dir,
                                       .retention_ns = retention_ns,
                                       .writer_lock = PTHREAD_MUTEX_INITIALIZER,
                                       .writer = {.dir = dir, .retention_ns = retention_ns},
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
                                  MIN(deadline_ns, clock_now_ns() + max_wait_ns))) {
        log_line("%s/" ENGINE_FILE " is stuck; leaving without waiting for it",
                 engine_history_dir(history));
        return false; /* the thread keeps `history`, until the process ends */
    }
    drop_oldest(history, history->changes.count);
    queue_fini(&history->changes);
    free(history);
    return true;
}

/* The caller holds the lock. Returns the round's number. */
static uint64_t ask_for_round(struct engine_history *history)
{
    pthread_cond_broadcast(&history->changed);
    return ++history->rounds_asked;
}

struct engine_write_status engine_history_catch_up(struct engine_history *history)
{
    int64_t deadline_ns = clock_now_ns() + max_wait_ns;
    pthread_mutex_lock(&history->lock);
    uint64_t round = ask_for_round(history);
    while (history->rounds_done < round && !history->status.is_stuck) {
        if (!condition_wait_until(&history->changed, &history->lock, deadline_ns))
            history->status.is_stuck = history->rounds_done < round;
    }
    struct engine_write_status status = history->status;
    pthread_mutex_unlock(&history->lock);
    return status;
}

struct database *engine_history_lock_memory(struct engine_history *history)
{
    pthread_mutex_lock(&history->writer_lock);
    return &history->writer.database;
}

void engine_history_unlock_memory(struct engine_history *history)
{
    pthread_mutex_unlock(&history->writer_lock);
}

/* Storing the increase lets a reader add up any range of samples without those before it. A count
 * that has fallen was reset, at a value that is not known. */
static void count_preemptions(struct engine_history *history, struct engine_change *change)
{
    int64_t total = change->sample.load.preemptions, previous = history->counted_preemptions;
    if (total == UNKNOWN)
        return;
    bool is_same_run = span_id_equals(&history->counted_run, &change->run_id);
    if (is_same_run && previous != UNKNOWN && total >= previous)
        change->new_preemptions = total - previous;
    else if (!is_same_run && total == 0)
        change->new_preemptions = 0;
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
        note_health(history, "the disk is not keeping up");
        free(change);
    }
    if (!history->dir && history->queued_bytes >= BATCH_BYTES)
        ask_for_round(history);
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

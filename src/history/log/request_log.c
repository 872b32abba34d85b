#include "history/log/request_log.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/queue.h"
#include "io/clock.h"
#include "io/condition.h"
#include "io/log.h"
#include "log_file.h"
#include "record/record_json.h"

enum {
    MAX_BATCH_LINES = 512
};

/* The thread waits this long for more lines, so that a busy proxy does not wake it for each. */
static const int64_t gather_ns = 10 * MILLISECOND_NS;

struct log_counts {
    size_t written;
    size_t lost;
    size_t queued;
};

struct request_log {
    struct request_log_config config;
    pthread_t thread;
    struct log_file file; /* only the thread uses it, once that has started */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct queue records;
    size_t queue_bytes;
    struct log_counts counts;
    bool failing;
    bool must_reopen;
    bool stopping;
    bool stopped;
};

static void open_or_warn(struct request_log *log)
{
    if (!log_file_open(&log->file))
        log_line("cannot open %s (--request-log): %s", log->config.path, strerror(errno));
}

/* With the lock held. `cause` is NULL when all is well again. */
static void report(struct request_log *log, const char *cause)
{
    if (cause && !log->failing)
        log_line("the request log is losing lines: %s", cause);
    if (!cause && log->failing)
        log_line("the request log is being written again; %zu lines lost so far", log->counts.lost);
    log->failing = cause != NULL;
}

/* Called with the lock held, which it gives up while it writes. */
static void write_batch(struct request_log *log, struct buf *lines)
{
    struct record *records[MAX_BATCH_LINES];
    size_t count = 0, lost_before = log->counts.lost;
    while (count < MAX_BATCH_LINES && log->records.count) {
        records[count] = queue_pop(&log->records);
        log->queue_bytes -= records[count++]->bytes;
    }
    bool reopen = log->must_reopen;
    log->must_reopen = false;
    pthread_mutex_unlock(&log->lock);

    if (reopen)
        open_or_warn(log);
    struct log_write_result result = {0};
    if (count)
        result = log_file_write(&log->file, lines, records, count);
    for (size_t i = 0; i < count; i++)
        record_release(records[i]);

    pthread_mutex_lock(&log->lock);
    bool caught_up = count && log->counts.lost == lost_before && !log->records.count;
    log->counts.queued -= count;
    log->counts.written += result.written_lines;
    log->counts.lost += count - result.written_lines;
    if (result.cause || caught_up)
        report(log, result.cause);
}

static void *run(void *argument)
{
    struct request_log *log = argument;
    struct buf lines = BUF(MAX_BATCH_LINES * MAX_RECORD_JSON_BYTES);
    pthread_setname_np(pthread_self(), "request-log");
    pthread_mutex_lock(&log->lock);
    while (log->records.count || !log->stopping) {
        if (!log->records.count && !log->must_reopen) {
            pthread_cond_wait(&log->changed, &log->lock);
            continue;
        }
        if (log->records.count < MAX_BATCH_LINES && !log->stopping && !log->must_reopen)
            condition_wait_until(&log->changed, &log->lock, clock_now_ns() + gather_ns);
        write_batch(log, &lines);
    }
    log->stopped = true;
    pthread_cond_broadcast(&log->changed);
    pthread_mutex_unlock(&log->lock);
    buf_fini(&lines);
    return NULL;
}

static void request_log_free(struct request_log *log)
{
    log_file_close(&log->file);
    queue_fini(&log->records);
    free(log);
}

struct request_log *request_log_start(const struct request_log_config *config)
{
    struct request_log *log = malloc(sizeof(*log));
    if (!log)
        return NULL;
    *log = (struct request_log){
        .config = *config,
        .file = {config->path, config->engine_shares_output, .fd = -1},
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    condition_init(&log->changed);
    open_or_warn(log);
    if (log->file.fd < 0)
        log_line("going on without the request log until it can be opened");
    else
        log_line("logging requests to %s", config->path);
    if (pthread_create(&log->thread, NULL, run, log) == 0)
        return log;
    request_log_free(log);
    return NULL;
}

void request_log_stop(struct request_log *log, int64_t deadline_ns)
{
    if (!log)
        return;
    pthread_mutex_lock(&log->lock);
    log->stopping = true;
    pthread_cond_broadcast(&log->changed);
    while (!log->stopped && condition_wait_until(&log->changed, &log->lock, deadline_ns))
        continue;
    bool stuck = !log->stopped;
    if (stuck)
        log_line("the request log is stuck; leaving with %zu lines unwritten", log->counts.queued);
    pthread_mutex_unlock(&log->lock);
    if (stuck) {
        pthread_detach(log->thread); /* the thread still uses the log, so that is never freed */
        return;
    }
    pthread_join(log->thread, NULL);
    request_log_free(log);
}

void request_log_add(struct request_log *log, struct record *record)
{
    pthread_mutex_lock(&log->lock);
    if (log->queue_bytes + record->bytes <= log->config.max_queue_bytes &&
        queue_push(&log->records, record)) {
        record_retain(record);
        log->queue_bytes += record->bytes;
        log->counts.queued++;
        if (log->records.count == 1)
            pthread_cond_signal(&log->changed);
    } else {
        log->counts.lost++;
        report(log, "the disk is not keeping up, and --max-log-queue-size is used up");
    }
    pthread_mutex_unlock(&log->lock);
}

void request_log_reopen(struct request_log *log)
{
    pthread_mutex_lock(&log->lock);
    log->must_reopen = true;
    pthread_cond_signal(&log->changed);
    pthread_mutex_unlock(&log->lock);
}

struct request_log_progress request_log_progress(struct request_log *log)
{
    pthread_mutex_lock(&log->lock);
    struct log_counts counts = log->counts;
    pthread_mutex_unlock(&log->lock);
    int64_t finished = (int64_t)(counts.written + counts.lost);
    return (struct request_log_progress){finished + (int64_t)counts.queued, finished};
}

void request_log_expose(struct request_log *log, struct exposition *exposition)
{
    struct log_counts counts = {0};
    if (log) {
        pthread_mutex_lock(&log->lock);
        counts = log->counts;
        pthread_mutex_unlock(&log->lock);
    }
    exposition_counter(exposition, "tracecar_request_log_written_lines_total",
                       "Lines written to the request log.", (double)counts.written);
    exposition_counter(exposition, "tracecar_request_log_lost_lines_total",
                       "Lines lost to a full, failing or stuck disk.", (double)counts.lost);
    exposition_gauge(exposition, "tracecar_request_log_queued_lines",
                     "Lines waiting to be written.", (double)counts.queued);
}

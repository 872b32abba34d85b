#include "history/log/request_log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/queue.h"
#include "io/clock.h"
#include "io/condition.h"
#include "io/log.h"
#include "io/paths.h"
#include "io/write.h"
#include "record/record_json.h"

enum {
    MAX_BATCH_LINES = 512
};

/* Lines gather this long, so that a busy proxy does not wake this thread for each. */
static const int64_t gather_ns = 10 * MILLISECOND_NS;

struct log_counts {
    size_t written;
    size_t lost;
    size_t queued;
};

struct request_log {
    struct request_log_config config;
    pthread_t thread;
    int fd; /* -1 while the file cannot be opened */
    bool ends_mid_line;
    bool is_pipe;   /* or a socket: only a write of up to PIPE_BUF arrives in one piece */
    bool is_shared; /* the engine writes there too, and may have stopped in the middle of a line */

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

static bool is_same_file(const struct stat *file, int fd)
{
    struct stat other;
    return fstat(fd, &other) == 0 && other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

/* False with errno, and then any file that was open stays in use. */
static bool open_file(struct request_log *log)
{
    char *path = log->config.path;
    int fd = STDOUT_FILENO;
    if (strcmp(path, "-") != 0) {
        paths_make_parents(path);
        fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
        if (fd < 0)
            return false;
        if (log->fd >= 0)
            close(log->fd);
        char last;
        off_t size = lseek(fd, 0, SEEK_END);
        log->ends_mid_line = size > 0 && pread(fd, &last, 1, size - 1) == 1 && last != '\n';
    }
    struct stat file = {0};
    fstat(fd, &file);
    log->fd = fd;
    log->is_pipe = S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode);
    log->is_shared = log->config.engine_shares_output &&
                     (is_same_file(&file, STDOUT_FILENO) || is_same_file(&file, STDERR_FILENO));
    return true;
}

static void open_or_complain(struct request_log *log)
{
    if (!open_file(log))
        log_line("cannot open %s (--request-log): %s", log->config.path, strerror(errno));
}

/* What came of writing a batch. */
struct progress {
    size_t written_lines;
    const char *cause; /* of a line that was lost */
};

/* `piece` is a line feed, which is sent only if a line may have been left open, and whole lines. */
static void write_piece(struct request_log *log, struct text piece, struct progress *progress)
{
    if (log->is_pipe && log->is_shared && piece.len > PIPE_BUF) {
        progress->cause =
            "a line over 4 KiB cannot be written whole to a pipe that the engine also "
            "writes to; log to a file";
        return;
    }
    size_t start = log->ends_mid_line || log->is_shared ? 0 : 1;
    size_t end = start + write_all(log->fd, text_after(piece, start));
    if (end < piece.len)
        progress->cause = strerror(errno);
    if (end > start)
        log->ends_mid_line = piece.data[end - 1] != '\n';
    for (size_t at = 1; at < end; at++) {
        at = (size_t)((const char *)rawmemchr(piece.data + at, '\n') - piece.data);
        progress->written_lines += at < end;
    }
}

static struct progress write_lines(struct request_log *log, struct buf *lines,
                                   struct record **records, size_t count)
{
    struct progress progress = {0};
    if (log->fd < 0 && !open_file(log))
        return (struct progress){.cause = strerror(errno)};
    buf_clear(lines);
    buf_putc(lines, '\n');
    for (size_t i = 0; i < count; i++) {
        record_json_write(lines, records[i]);
        buf_putc(lines, '\n');
    }
    if (lines->error)
        return (struct progress){.cause = strerror(ENOMEM)};

    /* Each piece starts at the line feed that ended the one before. */
    for (struct text rest = buf_text(lines); rest.len > 1;) {
        struct text piece = rest;
        if (log->is_pipe && rest.len > PIPE_BUF) {
            const char *end = memrchr(rest.data + 1, '\n', PIPE_BUF - 1);
            if (!end)
                end = rawmemchr(rest.data + 1, '\n');
            piece.len = (size_t)(end + 1 - rest.data);
        }
        write_piece(log, piece, &progress);
        rest = text_after(rest, piece.len - 1);
    }
    return progress;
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
        open_or_complain(log);
    struct progress progress =
        count ? write_lines(log, lines, records, count) : (struct progress){0};
    for (size_t i = 0; i < count; i++)
        record_release(records[i]);

    pthread_mutex_lock(&log->lock);
    bool caught_up = count && log->counts.lost == lost_before && !log->records.count;
    log->counts.queued -= count;
    log->counts.written += progress.written_lines;
    log->counts.lost += count - progress.written_lines;
    if (progress.cause || caught_up)
        report(log, progress.cause);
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
    if (log->fd > STDERR_FILENO)
        close(log->fd);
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
        .fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    condition_init(&log->changed);
    open_or_complain(log);
    if (log->fd < 0)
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
        pthread_detach(log->thread); /* it keeps the log, until the process ends */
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

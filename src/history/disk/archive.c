#include "history/disk/archive.h"

#include <pthread.h>
#include <stdlib.h>

#include "batch.h"
#include "io/condition.h"
#include "io/log.h"

#define MAX_QUEUE_BYTES (32 * MIB)

enum {
    MAX_DELETIONS = 65536
};

struct archive_counts {
    size_t written, queued;
    struct entry_counts lost;
    size_t removed[REMOVAL_REASON_COUNT];
    size_t deletions, bytes;
};

struct archive {
    pthread_t thread;
    struct block_writer writer; /* only the thread uses it */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct buf changes;   /* an array of struct archive_change */
    size_t change_bytes;  /* the memory that they hold */
    struct buf deletions; /* an array of struct deletion; each stays until it has been applied */
    struct archive_counts counts;
    bool failing;
    bool stopping;
    bool stopped;
};

#define ITEMS(buf, type) ((struct type *)(void *)(buf).data)
#define ITEM_COUNT(buf, type) ((buf).len / sizeof(struct type))

const char *archive_dir_path(const struct archive *archive)
{
    return data_dir_config(archive->writer.dir)->path;
}

/* Logs only when writing starts or stops failing. `cause` is NULL after a success. The caller holds
 * the lock. */
static void log_health(struct archive *archive, const char *cause)
{
    if (cause && !archive->failing)
        log_line("history is being lost: cannot write %s/" HISTORY_FILE ": %s",
                 archive_dir_path(archive), cause);
    if (!cause && archive->failing)
        log_line("history is being written again; %zu requests lost so far",
                 archive->counts.lost.requests);
    archive->failing = cause != NULL;
}

static struct entry_counts release_changes(struct buf *changes)
{
    struct entry_counts counted = {0};
    for (size_t i = 0; i < ITEM_COUNT(*changes, archive_change); i++) {
        const struct archive_change *change = &ITEMS(*changes, archive_change)[i];
        entry_counts_add(&counted, change);
        record_release(change->record);
        span_group_release(change->spans);
    }
    buf_fini(changes);
    return counted;
}

static bool prepare_writer(struct block_writer *writer)
{
    bool ok = block_writer_prepare(writer);
    retention_catch_up(data_dir_retention(writer->dir), block_writer_last_stamp(writer));
    return ok;
}

/* After a false, `problem` has the cause of the first failure. */
static bool write_batch(struct block_writer *writer, struct batch *batch, char *problem)
{
    struct retention *retention = data_dir_retention(writer->dir);
    bool is_open = prepare_writer(writer);
    if (batch->change_count)
        batch->stamp_ns = retention_stamp(retention);
    bool ok = is_open && batch_write(batch, writer, seconds_of(clock_unix_ns()));
    struct expiry expiry = retention_expiry(retention);
    if (ok)
        ok = block_writer_enforce_limits(writer, &expiry);
    memcpy(problem, writer->file.database.problem, sizeof(writer->file.database.problem));
    /* Expired blocks must be removed even if nothing new can be written. */
    if (!ok && is_open && !writer->file.database.is_damaged)
        (void)!block_writer_enforce_limits(writer, &expiry);
    return ok;
}

/* Called with the lock held, which it gives up while it writes. */
static void write_queued(struct archive *archive)
{
    struct block_writer *writer = &archive->writer;
    struct buf changes = archive->changes, deletions = BUF(GIB);
    size_t lost_before = archive->counts.lost.requests;
    archive->changes = BUF(MAX_QUEUE_BYTES);
    archive->change_bytes = 0;
    buf_add(&deletions, buf_text(&archive->deletions));
    for (size_t i = 0; i < ITEM_COUNT(archive->deletions, deletion); i++)
        ITEMS(archive->deletions, deletion)[i].changes_before = 0;
    pthread_mutex_unlock(&archive->lock);

    struct batch batch = {.changes = ITEMS(changes, archive_change),
                          .change_count = ITEM_COUNT(changes, archive_change),
                          .deletions = ITEMS(deletions, deletion),
                          .deletion_count = ITEM_COUNT(deletions, deletion)};
    char problem[sizeof(writer->file.database.problem)] = "out of memory";
    bool ok = !deletions.error && write_batch(writer, &batch, problem);
    struct entry_counts taken = release_changes(&changes);
    size_t bytes = block_writer_bytes(writer);
    data_dir_account(writer->dir, DATA_HISTORY, bytes);

    pthread_mutex_lock(&archive->lock);
    struct archive_counts *counts = &archive->counts;
    if (batch.has_deleted && deletions.len)
        buf_consume(&archive->deletions, deletions.len);
    buf_fini(&deletions);
    counts->bytes = bytes;
    memcpy(counts->removed, writer->removed_requests, sizeof(counts->removed));
    counts->queued -= taken.requests;
    counts->written += batch.written.requests;
    counts->lost.requests += taken.requests - batch.written.requests;
    counts->lost.other_spans += taken.other_spans - batch.written.other_spans;
    if (!ok)
        log_health(archive, problem);
    else if (batch.written.requests && counts->lost.requests == lost_before)
        log_health(archive, NULL);
}

static bool should_write_now(const struct archive *archive)
{
    return archive->stopping || archive->change_bytes >= MAX_QUEUE_BYTES / 16;
}

static void *run(void *argument)
{
    struct archive *archive = argument;
    pthread_setname_np(pthread_self(), "archive");
    pthread_mutex_lock(&archive->lock);
    for (bool is_last = false; !is_last;) {
        int64_t due_ns = clock_now_ns() + ARCHIVE_WRITE_INTERVAL_NS;
        is_last = archive->stopping;
        write_queued(archive);
        while (!should_write_now(archive) &&
               condition_wait_until(&archive->changed, &archive->lock, due_ns))
            continue;
    }
    pthread_mutex_unlock(&archive->lock);
    block_writer_close(&archive->writer);
    pthread_mutex_lock(&archive->lock);
    archive->stopped = true;
    pthread_cond_broadcast(&archive->changed);
    pthread_mutex_unlock(&archive->lock);
    return NULL;
}

static bool may_recover_from(int failure)
{
    return failure == SQLITE_FULL || failure == SQLITE_IOERR || failure == SQLITE_BUSY;
}

static bool start_writing(struct archive *archive)
{
    struct block_writer *writer = &archive->writer;
    if (!prepare_writer(writer) && !may_recover_from(writer->file.database.failure)) {
        log_line("--data-dir: cannot use %s/" HISTORY_FILE ": %s; it was left as it is",
                 archive_dir_path(archive), writer->file.database.problem);
        return false;
    }
    if (pthread_create(&archive->thread, NULL, run, archive) != 0) {
        log_line("--data-dir: out of threads");
        return false;
    }
    return true;
}

struct archive *archive_start(struct data_dir *dir)
{
    struct archive *archive = malloc(sizeof(*archive));
    if (!archive) {
        log_line("--data-dir: out of memory");
        return NULL;
    }
    *archive = (struct archive){
        .writer.dir = dir,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changes = BUF(MAX_QUEUE_BYTES),
        .deletions = BUF(MAX_DELETIONS * sizeof(struct deletion)),
    };
    condition_init(&archive->changed);
    if (start_writing(archive))
        return archive;
    block_writer_close(&archive->writer);
    free(archive);
    return NULL;
}

void archive_begin_stop(struct archive *archive)
{
    if (!archive)
        return;
    pthread_mutex_lock(&archive->lock);
    archive->stopping = true;
    pthread_cond_broadcast(&archive->changed);
    pthread_mutex_unlock(&archive->lock);
}

bool archive_stop(struct archive *archive, int64_t deadline_ns)
{
    if (!archive)
        return true;
    archive_begin_stop(archive);
    pthread_mutex_lock(&archive->lock);
    while (!archive->stopped &&
           condition_wait_until(&archive->changed, &archive->lock, deadline_ns))
        continue;
    bool is_stuck = !archive->stopped;
    if (archive->counts.queued)
        log_line("history is stuck; leaving with %zu requests unwritten", archive->counts.queued);
    if (archive->deletions.len)
        log_line("%zu deleted traces could not be removed from %s; delete them again",
                 ITEM_COUNT(archive->deletions, deletion), archive_dir_path(archive));
    pthread_mutex_unlock(&archive->lock);
    if (is_stuck) {
        pthread_detach(archive->thread); /* it keeps the archive, until the process ends */
        return false;
    }
    pthread_join(archive->thread, NULL);
    release_changes(&archive->changes);
    buf_fini(&archive->deletions);
    free(archive);
    return true;
}

/* Clears the buffer's error, so that a later item is accepted once there is room again. */
static bool append(struct buf *array, const void *item, size_t bytes)
{
    pack_bytes(array, item, bytes);
    bool ok = !array->error;
    array->error = NO_ERROR;
    return ok;
}

static void enqueue(struct archive *archive, struct archive_change change)
{
    struct entry_counts counted = {0};
    entry_counts_add(&counted, &change);
    pthread_mutex_lock(&archive->lock);
    bool was_due = should_write_now(archive);
    if (archive->change_bytes < MAX_QUEUE_BYTES &&
        append(&archive->changes, &change, sizeof(change))) {
        if (change.record)
            record_retain(change.record);
        archive->change_bytes +=
            change.spans ? span_group_retain(change.spans)->bytes : change.record->bytes;
        archive->counts.queued += counted.requests;
    } else {
        entry_counts_add(&archive->counts.lost, &change);
        log_health(archive, "the disk is not keeping up");
    }
    if (!was_due && should_write_now(archive))
        pthread_cond_signal(&archive->changed);
    pthread_mutex_unlock(&archive->lock);
}

void archive_add(struct archive *archive, struct record *record, struct span_group *spans)
{
    if (!record && data_dir_config(archive->writer.dir)->is_default)
        return;
    if (spans || (record && record->type != REQUEST_OTHER))
        enqueue(archive, (struct archive_change){record, spans, false});
}

void archive_amend(struct archive *archive, struct record *amended, struct span_group *new_spans)
{
    enqueue(archive, (struct archive_change){amended, new_spans, true});
}

bool archive_delete(struct archive *archive, const struct trace_id *id)
{
    pthread_mutex_lock(&archive->lock);
    struct deletion deletion = {*id, ITEM_COUNT(archive->changes, archive_change)};
    bool ok = append(&archive->deletions, &deletion, sizeof(deletion));
    pthread_mutex_unlock(&archive->lock);
    return ok;
}

bool archive_is_deleting(struct archive *archive, const struct trace_id *id)
{
    bool found = false;
    pthread_mutex_lock(&archive->lock);
    for (size_t i = 0; !found && i < ITEM_COUNT(archive->deletions, deletion); i++)
        found = memcmp(&ITEMS(archive->deletions, deletion)[i].id, id, sizeof(*id)) == 0;
    pthread_mutex_unlock(&archive->lock);
    return found;
}

static void expose_removed(const struct archive_counts *counts, struct exposition *exposition)
{
    static const char name[] = "tracecar_history_removed_requests_total";
    static const char *const labels[REMOVAL_REASON_COUNT] = {
        [REMOVED_FOR_AGE] = "reason=\"retention\"",
        [REMOVED_FOR_SIZE] = "reason=\"size\"",
        [REMOVED_FOR_DISK] = "reason=\"disk\"",
    };
    exposition_family(exposition, name, "counter",
                      "Requests removed from the data directory at one of its limits.");
    for (enum removal_reason reason = 0; reason < REMOVAL_REASON_COUNT; reason++)
        exposition_sample(exposition, name, labels[reason], (double)counts->removed[reason]);
}

void archive_expose(struct archive *archive, size_t unarchived, struct exposition *exposition)
{
    struct archive_counts counts = {.lost.requests = unarchived};
    if (archive) {
        pthread_mutex_lock(&archive->lock);
        counts = archive->counts;
        counts.deletions = ITEM_COUNT(archive->deletions, deletion);
        pthread_mutex_unlock(&archive->lock);
    }
    exposition_counter(exposition, "tracecar_history_written_requests_total",
                       "Requests written to the data directory.", (double)counts.written);
    exposition_counter(exposition, "tracecar_history_lost_requests_total",
                       "Requests lost to a full, failing or stuck disk.",
                       (double)counts.lost.requests);
    exposition_counter(exposition, "tracecar_history_lost_spans_total",
                       "Spans lost likewise, other than those of inference requests.",
                       (double)counts.lost.other_spans);
    expose_removed(&counts, exposition);
    exposition_gauge(exposition, "tracecar_history_queued_requests",
                     "Requests waiting to be written.", (double)counts.queued);
    exposition_gauge(exposition, "tracecar_history_queued_deletions",
                     "Deleted traces that are still on the disk.", (double)counts.deletions);
    exposition_gauge(exposition, "tracecar_history_bytes", "The size of the history's files.",
                     (double)counts.bytes);
}

#include "pipeline/pipeline.h"

#include <stdlib.h>

#include "export/exporter.h"
#include "hints.h"
#include "history/deletions.h"
#include "history/disk/archive_source.h"
#include "history/disk/cleaner.h"
#include "history/disk/default_dirs.h"
#include "history/log/request_log.h"
#include "history/memory/memory_source.h"
#include "io/clock.h"
#include "io/log.h"
#include "journal.h"
#include "metrics/metrics.h"
#include "record/spans.h"
#include "record/stages.h"

struct pipeline {
    const struct pipeline_config *config;
    struct metrics *metrics;
    struct deletions *deletions;
    struct store *store;
    struct data_dir *data_dir; /* or NULL */
    struct archive *archive;   /* or NULL */
    struct cleaner *cleaner;   /* or NULL */
    atomic_size_t unarchived;  /* requests since an archive that was wanted failed to start */
    struct engine_history *engine_history;
    struct backlog *backlog;
    struct exporter *exporter;       /* or NULL */
    struct request_log *request_log; /* or NULL */
    struct journal *journal;         /* or NULL */
    struct hints hints;
    struct recent *recent;
    struct history *history;
};

static bool open_history(struct pipeline *pipeline)
{
    pipeline->history = history_new();
    struct source *source =
        pipeline->history ? memory_source_new(pipeline->recent, pipeline->store) : NULL;
    if (source && pipeline->archive)
        source =
            live_source_new(source, pipeline->archive, pipeline->config->store.max_trace_spans);
    if (!source || !history_add(pipeline->history, source))
        return false;
    return engine_sources_add(history_engines(pipeline->history),
                              (struct engine_source){.live = pipeline->engine_history});
}

static void open_data_dir(struct pipeline *pipeline)
{
    const struct data_dir_config *config = &pipeline->config->data;
    pipeline->data_dir = data_dir_open(config);
    if (pipeline->data_dir) {
        default_dir_write_notes(pipeline->data_dir, NULL);
        pipeline->archive = archive_start(pipeline->data_dir);
    }
    if (!pipeline->archive)
        log_line("going on without history on the disk; only recent requests are kept, in memory");
}

/* False if memory or threads ran out. */
static bool start_sinks(struct pipeline *pipeline)
{
    const struct pipeline_config *config = pipeline->config;
    if (config->data.path)
        open_data_dir(pipeline);
    pipeline->engine_history = engine_history_start(pipeline->archive ? pipeline->data_dir : NULL,
                                                    config->data.retention_ns);
    if (!pipeline->engine_history)
        return false;
    if (config->cleans_default_dirs) {
        pipeline->cleaner = cleaner_start(pipeline->data_dir);
        if (!pipeline->cleaner)
            return false;
    }
    pipeline->recent = recent_new(config->max_recent_requests);
    pipeline->backlog = backlog_new(&config->exporter, pipeline->data_dir);
    pipeline->metrics = metrics_new(config->max_model_labels, &config->slo);
    pipeline->store = store_new(&config->store);
    if (!pipeline->recent || !pipeline->backlog || !pipeline->metrics || !pipeline->store)
        return false;
    if (config->exporter.url) {
        pipeline->exporter =
            exporter_start(&config->exporter, &config->resource, pipeline->backlog);
        if (!pipeline->exporter)
            return false;
    }
    if (config->request_log.path) {
        pipeline->request_log = request_log_start(&config->request_log);
        if (!pipeline->request_log)
            return false;
    }
    if (pipeline->data_dir) {
        struct journal_sinks sinks = {pipeline->exporter ? pipeline->backlog : NULL,
                                      pipeline->request_log, config->request_log.path};
        pipeline->journal = journal_start(pipeline->data_dir, sinks);
        if (!pipeline->journal)
            return false;
    }
    return open_history(pipeline);
}

struct pipeline *pipeline_start(const struct pipeline_config *config, struct stash *stash)
{
    struct pipeline *pipeline = calloc(1, sizeof(*pipeline));
    if (pipeline) {
        pipeline->config = config;
        pipeline->deletions = deletions_new(stash);
        if (pipeline->deletions && start_sinks(pipeline))
            return pipeline;
    }
    log_line("cannot start: out of memory or threads");
    pipeline_stop(pipeline);
    return NULL;
}

/* False if a thread is left behind, still using the data directory. */
static bool finish_export(struct pipeline *pipeline, int64_t deadline_ns)
{
    const int64_t grace_ns = 2 * SECOND_NS;
    if (exporter_free(pipeline->exporter, deadline_ns + grace_ns) &&
        backlog_free(pipeline->backlog, deadline_ns + grace_ns))
        return true;
    log_line("the spool is stuck; leaving without the spans that are not yet in it");
    return false;
}

void pipeline_stop(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    int64_t deadline_ns = clock_now_ns() + pipeline->config->flush_timeout_ns;
    hints_finish(&pipeline->hints);
    /* All flush at once, so one stuck disk does not use up the others' time. */
    archive_begin_stop(pipeline->archive);
    engine_history_begin_stop(pipeline->engine_history);
    exporter_begin_stop(pipeline->exporter, deadline_ns);
    backlog_begin_stop(pipeline->backlog);
    /* A journal that is stuck may yet use the log and the backlog, so those are then not freed. */
    if (!journal_stop(pipeline->journal, deadline_ns + 2 * SECOND_NS)) {
        log_line("the data directory is stuck; leaving without what is not yet in it");
        return;
    }
    request_log_stop(pipeline->request_log, deadline_ns);
    bool is_archived = cleaner_stop(pipeline->cleaner, deadline_ns);
    is_archived &= archive_stop(pipeline->archive, deadline_ns);
    is_archived &= engine_history_stop(pipeline->engine_history, deadline_ns);
    if (finish_export(pipeline, deadline_ns) && is_archived)
        data_dir_close(pipeline->data_dir);

    history_free(pipeline->history);
    recent_free(pipeline->recent);
    store_free(pipeline->store);
    deletions_free(pipeline->deletions);
    metrics_free(pipeline->metrics);
    free(pipeline);
}

void pipeline_add_spans(struct pipeline *pipeline, struct span_group *group)
{
    deletions_lock_and_check(pipeline->deletions, group);
    store_add(pipeline->store, group);
    if (pipeline->archive)
        archive_add(pipeline->archive, NULL, group);
    if (pipeline->exporter)
        backlog_add(pipeline->backlog, group, 0);
    deletions_unlock(pipeline->deletions);
}

static struct span_group *store_request(struct pipeline *pipeline, struct record *record,
                                        struct content *content, bool may_be_amended)
{
    struct span_group *spans = NULL;
    record->instance = pipeline->config->resource.instance;
    timeline_derive(&record->timeline, record);
    keep_decide(&pipeline->config->keep, &pipeline->config->slo, record);
    const bool *wants = pipeline->config->keep.wants;
    bool may_be_kept_later = wants[KEEP_SLOW] || wants[KEEP_FAILED];
    if (record->kept || (may_be_amended && may_be_kept_later))
        spans = span_group_of_record(record, content, spans_count(record));
    content_fini(content);
    deletions_lock_and_check(pipeline->deletions, spans);
    if (spans && record->kept)
        store_add(pipeline->store, spans);
    if (record->type != REQUEST_OTHER)
        recent_add(pipeline->recent, record);
    if (pipeline->archive)
        archive_add(pipeline->archive, record, record->kept ? spans : NULL);
    else if (pipeline->config->data.path && record->type != REQUEST_OTHER)
        pipeline->unarchived++;
    deletions_unlock(pipeline->deletions);
    return spans;
}

/* An amendment can change the number of phase spans, so only the server span is counted as queued
 * while the request waits. */
enum {
    MIN_SPANS_PER_REQUEST = 1
};

struct span_group *pipeline_store(struct pipeline *pipeline, struct record *record,
                                  struct content *content)
{
    struct span_group *spans = store_request(pipeline, record, content, true);
    if (record->kept && pipeline->exporter)
        backlog_expect(pipeline->backlog, MIN_SPANS_PER_REQUEST);
    return spans;
}

static void store_newly_kept(struct pipeline *pipeline, struct record *amended,
                             struct span_group *spans)
{
    struct span_group *group = span_group_amended(spans, amended, spans_count(amended));
    if (group)
        store_add(pipeline->store, group);
    span_group_release(group);
    if (pipeline->exporter)
        backlog_expect(pipeline->backlog, MIN_SPANS_PER_REQUEST);
}

void pipeline_amend(struct pipeline *pipeline, const struct record *record, struct record *amended,
                    struct span_group *spans)
{
    amended->kept = record->kept;
    amended->kept_for = record->kept_for;
    if (spans)
        keep_decide(&pipeline->config->keep, &pipeline->config->slo, amended);
    deletions_lock_and_check(pipeline->deletions, spans);
    if (amended->kept && !record->kept)
        store_newly_kept(pipeline, amended, spans);
    if (record->kept)
        store_amend(pipeline->store, record, amended, spans_count(amended));
    recent_replace(pipeline->recent, record, amended);
    if (pipeline->archive)
        archive_amend(pipeline->archive, amended, amended->kept && !record->kept ? spans : NULL);
    deletions_unlock(pipeline->deletions);
}

static void export_spans(struct backlog *backlog, struct record *record, struct span_group *spans,
                         size_t expected_spans)
{
    struct span_group *amended = NULL;
    if (spans && spans->record != record)
        spans = amended = span_group_amended(spans, record, spans_count(record));
    if (spans)
        backlog_add(backlog, spans, expected_spans);
    else
        backlog_count_unmade(backlog, spans_count(record), expected_spans);
    span_group_release(amended);
}

static void finalize(struct pipeline *pipeline, struct record *record, struct span_group *spans,
                     size_t expected_spans)
{
    if (record->kept && pipeline->exporter) {
        deletions_lock_and_check(pipeline->deletions, spans);
        export_spans(pipeline->backlog, record, spans, expected_spans);
        deletions_unlock(pipeline->deletions);
    }
    span_group_release(spans);
    if (record->type == REQUEST_OTHER)
        return;
    metrics_add(pipeline->metrics, record);
    hints_add(&pipeline->hints, record);
    if (pipeline->request_log)
        request_log_add(pipeline->request_log, record);
}

struct journal_entry *pipeline_begin_wait(struct pipeline *pipeline, struct record *record)
{
    return journal_add(pipeline->journal, record);
}

void pipeline_finalize(struct pipeline *pipeline, struct record *record, struct span_group *spans,
                       struct journal_entry *wait)
{
    finalize(pipeline, record, spans, MIN_SPANS_PER_REQUEST);
    journal_settle(wait);
}

void pipeline_publish(void *context, struct record *record, struct content *content)
{
    finalize(context, record, store_request(context, record, content, false), 0);
}

bool pipeline_delete_trace(struct pipeline *pipeline, const struct trace_id *id)
{
    deletions_lock_and_add(pipeline->deletions, id);
    store_delete(pipeline->store, id);
    bool is_done = backlog_erase(pipeline->backlog, id);
    if (pipeline->archive)
        is_done &= archive_delete(pipeline->archive, id);
    deletions_unlock(pipeline->deletions);
    return is_done;
}

void pipeline_expire(struct pipeline *pipeline)
{
    int64_t retention_ns = pipeline->config->data.retention_ns;
    if (!retention_ns)
        return;
    int64_t added_by_uptime_ns = clock_uptime_ns() - retention_ns;
    store_expire(pipeline->store, added_by_uptime_ns);
    recent_expire(pipeline->recent, added_by_uptime_ns);
}

void pipeline_reopen_log(struct pipeline *pipeline)
{
    if (pipeline->request_log)
        request_log_reopen(pipeline->request_log);
}

struct history *pipeline_history(struct pipeline *pipeline)
{
    return pipeline->history;
}

struct engine_history *pipeline_engine_history(struct pipeline *pipeline)
{
    return pipeline->engine_history;
}

const char *pipeline_data_dir(const struct pipeline *pipeline)
{
    return pipeline->archive ? pipeline->config->data.path : NULL;
}

void pipeline_note_admin(struct pipeline *pipeline, const union address *admin)
{
    if (pipeline->data_dir)
        default_dir_write_notes(pipeline->data_dir, admin);
}

struct recent *pipeline_recent(struct pipeline *pipeline)
{
    return pipeline->recent;
}

bool pipeline_expose(struct pipeline *pipeline, struct exposition *exposition)
{
    struct store_stats store = store_stats(pipeline->store);
    if (!metrics_expose(pipeline->metrics, exposition))
        return false;
    backlog_expose(pipeline->backlog, exposition);
    exporter_expose(pipeline->exporter, exposition);
    archive_expose(pipeline->archive, pipeline->unarchived, exposition);
    request_log_expose(pipeline->request_log, exposition);
    exposition_gauge(exposition, "tracecar_store_traces", "Traces in the store.",
                     (double)store.traces);
    exposition_gauge(exposition, "tracecar_store_bytes", "Memory that the stored traces hold.",
                     (double)store.bytes);
    exposition_counter(exposition, "tracecar_store_evicted_traces_total",
                       "Traces evicted to stay within --store-size.", (double)store.evicted_traces);
    exposition_counter(exposition, "tracecar_store_dropped_spans_total",
                       "Spans not stored because their trace was at its limit.",
                       (double)store.dropped_spans);
    return true;
}

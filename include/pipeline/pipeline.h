/* Hands each finished request to every sink: metrics, the recent list, the request log, the
 * trace store and the exporter. No sink waits for anything, or for another. */
#pragma once

#include "export/config.h"
#include "history/disk/data_dir.h"
#include "history/engine_history.h"
#include "history/history.h"
#include "history/log/request_log.h"
#include "history/memory/recent.h"
#include "history/memory/store.h"
#include "io/address.h"
#include "metrics/exposition.h"
#include "otlp/document.h"
#include "pipeline/keep.h"
#include "stash/stash.h"

struct pipeline_config {
    struct resource resource;
    struct exporter_config exporter;
    struct store_config store;
    struct data_dir_config data;
    bool cleans_default_dirs;
    struct slo slo;
    struct keep_rules keep;
    struct request_log_config request_log;
    size_t max_recent_requests;
    size_t max_model_labels;
    int64_t flush_timeout_ns;
};

/* Borrows both. A data directory or a log that cannot be used is named and done without, so it
 * fails only for lack of memory or threads. */
struct pipeline *pipeline_start(const struct pipeline_config *config, struct stash *stash);
/* Flushes for up to the flush timeout, logs what is lost, and frees the pipeline. */
void pipeline_stop(struct pipeline *pipeline);

/* The rest are for any thread. This one is a record_sink's `publish`; `context` is the pipeline. */
void pipeline_publish(void *context, struct record *record, struct content *content);
/* The next four do the same in steps, for a request that may still be amended.
 *
 * pipeline_store puts it in the store and the recent list. It returns the request's spans if they
 * are kept, or may come to be. pipeline_finalize takes those spans, and passes the record as it
 * then stands to the metrics, the log and the exporter. */
MUST_CHECK struct span_group *pipeline_store(struct pipeline *pipeline, struct record *record,
                                             struct content *content);
/* Borrows `spans`, which is NULL once they are settled. Until then, --keep may come to want them.
 */
void pipeline_amend(struct pipeline *pipeline, const struct record *record, struct record *amended,
                    struct span_group *spans);
/* For a request that is not finalized at once, so that a crash does not cost its line and its
 * spans. The result may be NULL, and goes to pipeline_finalize. */
MUST_CHECK struct journal_entry *pipeline_begin_wait(struct pipeline *pipeline,
                                                     struct record *record);
void pipeline_finalize(struct pipeline *pipeline, struct record *record, struct span_group *spans,
                       struct journal_entry *wait);
/* Borrows the group. */
void pipeline_add_spans(struct pipeline *pipeline, struct span_group *group);
/* Takes the trace's content and engine spans from every holder, and keeps out any that come later.
 * False if too many deletions are waiting for the disk, which then still has it. */
MUST_CHECK bool pipeline_delete_trace(struct pipeline *pipeline, const struct trace_id *id);
void pipeline_reopen_log(struct pipeline *pipeline);
/* Removes from memory the records and traces that are past --retention. Call it every second. */
void pipeline_expire(struct pipeline *pipeline);

/* All that it keeps. For one thread at a time. */
struct history *pipeline_history(struct pipeline *pipeline);
/* Never NULL. pipeline_stop flushes it. */
struct engine_history *pipeline_engine_history(struct pipeline *pipeline);
/* NULL unless history is being kept on the disk. */
const char *pipeline_data_dir(const struct pipeline *pipeline);
/* So that the commands find the admin port from a default data directory. */
void pipeline_note_admin(struct pipeline *pipeline, const union address *admin);
struct recent *pipeline_recent(struct pipeline *pipeline);
/* False if memory ran out. */
MUST_CHECK bool pipeline_expose(struct pipeline *pipeline, struct exposition *exposition);

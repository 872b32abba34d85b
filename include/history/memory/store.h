/* Recent traces in memory, by trace id. Any thread may call it; its lock is never held while
 * anything is rendered or freed. */
#pragma once

#include "base/queue.h"
#include "record/span_group.h"

struct store_config {
    size_t max_bytes;
    size_t max_trace_spans;
};

struct store_stats {
    size_t traces;
    size_t bytes;
    size_t evicted_traces;
    size_t dropped_spans;
};

struct store *store_new(const struct store_config *config);
void store_free(struct store *store);

/* Retains the group unless it is deleted, evicting the traces that have gone longest without a new
 * span. */
void store_add(struct store *store, struct span_group *group);
/* Puts `amended` in the place of `record`, if that is still stored. */
void store_amend(struct store *store, const struct record *record, struct record *amended,
                 size_t span_count);
/* Adds the trace's groups, retained, if it is known. False if memory ran out. */
MUST_CHECK bool store_get(struct store *store, const struct trace_id *id, struct queue *groups);
/* Whether the trace has dropped spans because it reached a limit. */
bool store_lost_spans(struct store *store, const struct trace_id *id);
void store_delete(struct store *store, const struct trace_id *id);
/* Removes the groups that were added by that reading of clock_uptime_ns. */
void store_expire(struct store *store, int64_t added_by_uptime_ns);
struct store_stats store_stats(struct store *store);

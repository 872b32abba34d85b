/* What the backlog's files share. The functions need its lock. */
#pragma once

#include <pthread.h>

#include "export/backlog.h"
#include "span_lane.h"

struct span_counts {
    size_t made;
    size_t exported;
    size_t dropped[DROP_COUNT];
    size_t queued;
    size_t expected; /* neither in `made` nor in `queued` yet */
};

struct backlog {
    const struct exporter_config *config;
    struct spool *spool; /* or NULL, and then there is no thread */
    bool lacks_spool;    /* one was wanted, but its file cannot be read */
    pthread_t spooler;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t sender_has_work;
    pthread_cond_t spooler_has_work;
    struct span_lane lanes[SPAN_LANE_COUNT];
    struct span_counts counts;
    struct queue erasures; /* the ids of deleted traces that may still be in the spool */
    bool is_reading_spool; /* so the erasures stay listed, for what is being read */
    bool is_overflowing;
    bool is_stopping;
    bool has_stopped_sending;
};

static inline size_t backlog_spans_in_memory(const struct backlog *backlog)
{
    return span_lane_in_memory(&backlog->lanes[SPAN_LANE_OWN]) +
           span_lane_in_memory(&backlog->lanes[SPAN_LANE_ENGINE]);
}

static inline size_t backlog_spans_in_spool(const struct backlog *backlog)
{
    return span_lane_in_spool(&backlog->lanes[SPAN_LANE_OWN]) +
           span_lane_in_spool(&backlog->lanes[SPAN_LANE_ENGINE]);
}

static inline size_t backlog_memory_bytes(const struct backlog *backlog)
{
    return backlog->lanes[SPAN_LANE_OWN].memory_bytes +
           backlog->lanes[SPAN_LANE_ENGINE].memory_bytes;
}

static inline bool backlog_is_half_full(const struct backlog *backlog)
{
    const struct exporter_config *config = backlog->config;
    if (backlog_memory_bytes(backlog) >= config->max_queue_bytes / 2)
        return true;
    return config->max_queue_spans &&
           backlog_spans_in_memory(backlog) >= config->max_queue_spans / 2;
}

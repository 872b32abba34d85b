/* A run of the spans that wait for the collector. Spans are numbered in the order that they join
 * their lane, and leave in that order, so one position says how far a lane has been dealt with. */
#pragma once

#include "record/span_group.h"

enum {
    MAX_BATCH_GROUPS = 1024,
    /* This counts the groups' memory. As JSON they stay well under the 20 MiB that a Collector
     * takes. */
    MAX_BATCH_BYTES = 2 << 20,
};

/* The engine's spans travel apart from ours, so that a collector which refuses one of them does
 * not take ours with it. The spool's files hold these numbers. */
enum span_lane_kind {
    SPAN_LANE_OWN,
    SPAN_LANE_ENGINE,
    SPAN_LANE_COUNT,
};

/* The spans from `sent` to `end` are waiting. */
struct span_lane_extent {
    int64_t sent;
    int64_t end;
};

enum drop_reason {
    DROP_QUEUE_FULL,
    DROP_REJECTED,
    DROP_NO_MEMORY,
    DROP_EXPIRED,
    DROP_DELETED,
    DROP_UNREADABLE,
    DROP_COUNT,
};

/* It owns a reference to each group. A group can straddle two batches. */
struct span_batch {
    enum span_lane_kind lane;
    int64_t start;
    size_t max_spans;
    size_t span_count;
    size_t skipped_spans; /* of the first group, which lie before `start` */
    size_t deleted_spans; /* left out when it was encoded */
    size_t bytes;
    enum drop_reason loss; /* why there are no groups, if there are spans */
    size_t group_count;
    struct span_group *groups[MAX_BATCH_GROUPS];
};

static inline void span_batch_begin(struct span_batch *batch, enum span_lane_kind lane,
                                    int64_t start, size_t max_spans)
{
    batch->lane = lane;
    batch->start = start;
    batch->max_spans = max_spans;
    batch->span_count = 0;
    batch->skipped_spans = 0;
    batch->deleted_spans = 0;
    batch->bytes = 0;
    batch->group_count = 0;
}

static inline int64_t span_batch_end(const struct span_batch *batch)
{
    return batch->start + (int64_t)batch->span_count;
}

static inline bool span_batch_has_room(const struct span_batch *batch)
{
    return batch->group_count < MAX_BATCH_GROUPS && batch->span_count < batch->max_spans &&
           batch->bytes < MAX_BATCH_BYTES;
}

/* Takes the group that holds the batch's next span, and ends at the position `end`. */
static inline void span_batch_add(struct span_batch *batch, struct span_group *group, int64_t end)
{
    size_t span_count = (size_t)(end - batch->start);
    if (!batch->group_count)
        batch->skipped_spans = group->span_count - span_count;
    batch->groups[batch->group_count++] = group;
    batch->bytes += group->bytes;
    batch->span_count = span_count < batch->max_spans ? span_count : batch->max_spans;
}

static inline void span_batch_release(struct span_batch *batch)
{
    while (batch->group_count)
        span_group_release(batch->groups[--batch->group_count]);
}

/* One queue of spans that wait for the collector. Its spans are numbered in the order in which they
 * joined it, and such a number is a position. The caller does the locking. */
#pragma once

#include "export/span_batch.h"

/* The spans from `sent` to `memory_start` are only in the spool. */
struct span_lane {
    int64_t sent;
    int64_t memory_start; /* of the first group, some of which may have been sent */
    int64_t end;
    struct queue groups;
    size_t memory_bytes;

    size_t popped_groups;  /* how many groups have ever left `groups` */
    size_t spooled_groups; /* how many have ever been spooled or skipped as sent */
    int64_t spooled_end;
    int64_t claimed_end; /* nothing after this is in the spool, or on its way there */
};

/* Retains the group. False if memory ran out. */
MUST_CHECK bool span_lane_push(struct span_lane *lane, struct span_group *group);
/* Removes the first group from memory. The caller releases it. */
struct span_group *span_lane_pop(struct span_lane *lane);
/* Moves `sent` on, and releases the groups that lie wholly before it. */
void span_lane_mark_sent(struct span_lane *lane, int64_t sent);
void span_lane_mark_deleted(const struct span_lane *lane, const struct trace_id *id);

/* Fills an empty batch, whose start is in memory. */
void span_lane_fill(const struct span_lane *lane, struct span_batch *batch);
/* Begins and fills a batch with the first spans that are neither sent nor spooled. Returns how many
 * groups the lane has had before them. */
size_t span_lane_fill_unspooled(const struct span_lane *lane, enum span_lane_kind kind,
                                struct span_batch *batch);
/* How many of the first groups in memory are also in the spool. */
size_t span_lane_groups_in_both(const struct span_lane *lane);

/* These count spans that have not been sent. A span can be in both places. */
size_t span_lane_in_memory(const struct span_lane *lane);
size_t span_lane_in_spool(const struct span_lane *lane);
/* The position of the first span that is neither sent nor spooled. */
int64_t span_lane_first_unspooled(const struct span_lane *lane);

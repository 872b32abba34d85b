#include "span_lane.h"

#include <sys/param.h>

bool span_lane_push(struct span_lane *lane, struct span_group *group)
{
    if (!queue_push(&lane->groups, group))
        return false;
    span_group_retain(group);
    lane->end += (int64_t)group->span_count;
    lane->memory_bytes += group->bytes;
    return true;
}

struct span_group *span_lane_pop(struct span_lane *lane)
{
    struct span_group *group = queue_pop(&lane->groups);
    lane->memory_start += (int64_t)group->span_count;
    lane->popped_groups++;
    lane->memory_bytes -= group->bytes;
    return group;
}

static int64_t spans_of_group(const struct span_lane *lane, size_t index)
{
    const struct span_group *group = queue_at(&lane->groups, index);
    return (int64_t)group->span_count;
}

void span_lane_mark_sent(struct span_lane *lane, int64_t sent)
{
    lane->sent = sent;
    while (lane->groups.count && lane->memory_start + spans_of_group(lane, 0) <= sent)
        span_group_release(span_lane_pop(lane));
}

void span_lane_mark_deleted(const struct span_lane *lane, const struct trace_id *id)
{
    for (size_t i = 0; i < lane->groups.count; i++) {
        struct span_group *group = queue_at(&lane->groups, i);
        if (memcmp(span_group_trace_id(group), id, sizeof(*id)) == 0)
            span_group_mark_deleted(group);
    }
}

/* `position` is where the group at `index` starts. */
static void fill_from(const struct span_lane *lane, struct span_batch *batch, size_t index,
                      int64_t position)
{
    for (; index < lane->groups.count && span_batch_has_room(batch); index++) {
        struct span_group *group = queue_at(&lane->groups, index);
        position += (int64_t)group->span_count;
        span_batch_add(batch, span_group_retain(group), position);
    }
}

void span_lane_fill(const struct span_lane *lane, struct span_batch *batch)
{
    if (batch->start == lane->sent) {
        fill_from(lane, batch, 0, lane->memory_start);
        return;
    }
    /* Any other batch is a probe, which is most often of the newest span. */
    size_t index = lane->groups.count;
    int64_t position = lane->end;
    while (position > batch->start) {
        index--;
        position -= spans_of_group(lane, index);
    }
    fill_from(lane, batch, index, position);
}

size_t span_lane_groups_in_both(const struct span_lane *lane)
{
    return lane->spooled_groups - MIN(lane->popped_groups, lane->spooled_groups);
}

size_t span_lane_fill_unspooled(const struct span_lane *lane, enum span_lane_kind kind,
                                struct span_batch *batch)
{
    size_t index = span_lane_groups_in_both(lane);
    int64_t position = MAX(lane->spooled_end, lane->memory_start);
    span_batch_begin(batch, kind, MAX(position, lane->sent), SIZE_MAX);
    fill_from(lane, batch, index, position);
    return lane->popped_groups + index;
}

size_t span_lane_in_memory(const struct span_lane *lane)
{
    return (size_t)(lane->end - MAX(lane->sent, lane->memory_start));
}

int64_t span_lane_first_unspooled(const struct span_lane *lane)
{
    return MAX(lane->spooled_end, lane->sent);
}

size_t span_lane_in_spool(const struct span_lane *lane)
{
    return (size_t)(span_lane_first_unspooled(lane) - lane->sent);
}

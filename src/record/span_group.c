#include "record/span_group.h"

#include <stdlib.h>

#include "base/pool.h"

static struct pool group_pool = POOL_OF(struct span_group);

void content_fini(struct content *content)
{
    free(content->system_instructions);
    free(content->input_messages);
    free(content->input_positions);
    free(content->tool_definitions);
    free(content->output_messages);
    free(content->error_message);
    *content = (struct content){0};
}

size_t content_bytes(const struct content *content)
{
    return text_of(content->system_instructions).len + text_of(content->tool_definitions).len +
           text_of(content->input_positions).len + text_of(content->input_messages).len +
           text_of(content->output_messages).len + text_of(content->error_message).len;
}

struct span_group *span_group_of_record(struct record *record, struct content *content,
                                        size_t span_count)
{
    struct span_group *group = pool_take(&group_pool);
    if (!group) {
        content_fini(content);
        return NULL;
    }
    *group = (struct span_group){
        .references = 1,
        .span_count = span_count,
        .bytes = sizeof(*group) + record->bytes + content_bytes(content),
        .record = record_retain(record),
        .content = *content,
    };
    *content = (struct content){0};
    return group;
}

struct span_group *span_group_amended(struct span_group *group, struct record *record,
                                      size_t span_count)
{
    struct span_group *owner = group->content_owner ? group->content_owner : group;
    struct span_group *amended = pool_take(&group_pool);
    if (amended)
        *amended = (struct span_group){
            .references = 1,
            .span_count = span_count,
            .bytes = owner->bytes + sizeof(*amended) + sizeof(*record),
            .record = record_retain(record),
            .content = owner->content,
            .content_owner = span_group_retain(owner),
        };
    return amended;
}

/* Copies the text to `to` and points it there. Returns the end of the copy. */
static char *relocate(struct text *text, char *to)
{
    if (text->data)
        text->data = memcpy(to, text->data, text->len);
    return to + text->len;
}

struct span_group *span_group_of_engine_span(const struct engine_span *span)
{
    struct text relinks = {(const char *)span->relinks,
                           span->relink_count * sizeof(*span->relinks)};
    size_t bytes = sizeof(*span) + relinks.len + span->body.len;
    for (enum origin_part part = 0; part < ORIGIN_PARTS; part++)
        bytes += span->origin[part].len;
    struct engine_span *copy = malloc(bytes);
    struct span_group *group = copy ? pool_take(&group_pool) : NULL;
    if (!group) {
        free(copy);
        return NULL;
    }
    *copy = *span;
    char *room = relocate(&relinks, (char *)(copy + 1));
    room = relocate(&copy->body, room);
    copy->relinks = (const struct trace_move *)relinks.data;
    for (enum origin_part part = 0; part < ORIGIN_PARTS; part++)
        room = relocate(&copy->origin[part], room);
    *group = (struct span_group){
        .references = 1, .span_count = 1, .bytes = sizeof(*group) + bytes, .engine_span = copy};
    return group;
}

struct span_group *span_group_retain(struct span_group *group)
{
    atomic_fetch_add_explicit(&group->references, 1, memory_order_relaxed);
    return group;
}

void span_group_release(struct span_group *group)
{
    while (group && atomic_fetch_sub_explicit(&group->references, 1, memory_order_acq_rel) == 1) {
        struct span_group *owner = group->content_owner;
        record_release(group->record);
        if (!owner)
            content_fini(&group->content);
        free(group->engine_span);
        pool_return(&group_pool, group);
        group = owner;
    }
}

void span_groups_release(struct queue *groups)
{
    while (groups->count)
        span_group_release(queue_pop(groups));
    queue_fini(groups);
}

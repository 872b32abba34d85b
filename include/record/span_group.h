/* The unit that the store and the exporter share: the spans of one request, still in the compact
 * form of its record, or one span that the engine made. Shared by reference, and immutable from
 * then on. */
#pragma once

#include "base/queue.h"
#include "record/record.h"

enum {
    MAX_ERROR_MESSAGE_BYTES = 512
};

/* All that --capture-content keeps of a request. Its span group is the one owner, so that it goes
 * when the trace does. The texts may be NULL; all but the last are JSON in the GenAI conventions'
 * shapes. */
struct content {
    char *system_instructions;
    char *tool_definitions;
    char *input_messages;
    char *input_positions; /* a list of where each of those stood in the request */
    char *output_messages;
    char *error_message; /* the engine's, which can quote the prompt */
    bool truncated;
};

/* What surrounds an engine's span in its batch, outermost first. */
enum origin_part {
    ORIGIN_RESOURCE,
    ORIGIN_RESOURCE_SCHEMA,
    ORIGIN_SCOPE,
    ORIGIN_SCOPE_SCHEMA,
    ORIGIN_PARTS,
};

enum encoding {
    ENCODING_JSON,
    ENCODING_PROTOBUF,
};

struct trace_move {
    struct trace_id from;
    struct trace_id to;
};

/* The texts are as the engine encoded them, so that what we do not know of survives. */
struct engine_span {
    struct trace_id trace_id;
    struct span_id id;
    struct span_id parent_id; /* zero for a root */
    int64_t start_unix_ns;    /* on the engine's clock, unchecked */
    int64_t end_unix_ns;
    bool moved;                       /* so the ids above replace those in `body` */
    const struct trace_move *relinks; /* where the traces that it links to have gone */
    size_t relink_count;
    enum encoding encoding;
    bool has_bad_text; /* a protobuf string is not UTF-8 */
    struct text origin[ORIGIN_PARTS];
    struct text body;
};

struct span_group {
    atomic_uint references;
    atomic_bool is_deleted;  /* any holder may see it change */
    bool omits_engine_spans; /* it is stored without them, so it needs its own for each phase */
    size_t span_count;
    size_t bytes;
    int64_t stored_at_uptime_ns; /* only the store uses it, under its lock */
    struct record *record;
    struct content content;
    struct span_group *content_owner; /* set if `content` is borrowed from that group */
    struct engine_span *engine_span;  /* set exactly if `record` is not */
};

void content_fini(struct content *content);
size_t content_bytes(const struct content *content);

/* Both are NULL if memory ran out. The first retains `record` and takes `content` even so; the
 * second copies the span's texts and relinks. */
MUST_CHECK struct span_group *span_group_of_record(struct record *record, struct content *content,
                                                   size_t span_count);
MUST_CHECK struct span_group *span_group_of_engine_span(const struct engine_span *span);
/* The group for an amended copy of its record, with the same content. NULL if memory ran out. */
MUST_CHECK struct span_group *span_group_amended(struct span_group *group, struct record *record,
                                                 size_t span_count);
struct span_group *span_group_retain(struct span_group *group);
void span_group_release(struct span_group *group);
/* Releases each, and empties the queue. */
void span_groups_release(struct queue *groups);

/* Its trace was deleted, so its content goes nowhere from now on. That holds for amended copies. */
static inline void span_group_mark_deleted(struct span_group *group)
{
    (group->content_owner ? group->content_owner : group)->is_deleted = true;
}

static inline bool span_group_is_deleted(const struct span_group *group)
{
    return (group->content_owner ? group->content_owner : group)->is_deleted;
}

/* Empty once it is deleted. */
static inline const struct content *span_group_content(const struct span_group *group)
{
    static const struct content none;
    return span_group_is_deleted(group) ? &none : &group->content;
}

static inline const struct trace_id *span_group_trace_id(const struct span_group *group)
{
    return group->record ? &group->record->trace_id : &group->engine_span->trace_id;
}

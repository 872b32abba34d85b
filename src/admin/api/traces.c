/* /api/traces/ID and /api/traces/ID/messages. */
#include <malloc.h>

#include "admin/handlers.h"
#include "analysis/conversation/conversation.h"

#define TRIM_INTERVAL_BYTES (16 * MIB)

static bool read_id(const struct query *query, struct trace_id *id, struct answer *answer)
{
    if (hex_decode(id->bytes, sizeof(*id), text_trim(query->subject)))
        return true;
    answer_error(answer, MHD_HTTP_BAD_REQUEST, "a trace id is 32 hex digits, as in X-Trace-Id");
    return false;
}

/* The caller releases its groups either way. */
static bool load_trace(const struct query *query, struct kept_trace *trace, struct answer *answer)
{
    struct trace_id id;
    if (!read_id(query, &id, answer))
        return false;
    if (!history_trace(query->services->history, &id, trace)) {
        answer_history_problem(query, answer);
        return false;
    }
    if (!trace->groups.count)
        answer_error(answer, MHD_HTTP_NOT_FOUND,
                     "no such trace: it has not ended, was not sampled, or was evicted or deleted");
    return trace->groups.count > 0;
}

/* Releases each group once it is written, so that a large trace is not in memory twice. */
static void write_trace(struct buf *out, const struct resource *resource, struct queue *groups)
{
    struct otlp_writer writer = {.out = out, .resource = resource};
    struct span_group *previous = NULL; /* which the writer still needs */
    size_t trimmed_at = 0;
    otlp_begin(&writer);
    for (struct span_group *group; (group = queue_pop(groups)); previous = group) {
        otlp_add(&writer, group, 0, group->span_count);
        span_group_release(previous);
        if (out->len - trimmed_at >= TRIM_INTERVAL_BYTES) {
            malloc_trim(0);
            trimmed_at = out->len;
        }
    }
    otlp_end(&writer);
    span_group_release(previous);
    buf_putc(out, '\n');
}

void api_get_trace(const struct query *query, struct answer *answer)
{
    struct kept_trace trace = {0};
    if (load_trace(query, &trace, answer))
        write_trace(&answer->body, query->services->resource, &trace.groups);
    span_groups_release(&trace.groups);
}

void api_delete_trace(const struct query *query, struct answer *answer)
{
    struct trace_id id;
    if (!query->services->pipeline) {
        answer_error(answer, MHD_HTTP_METHOD_NOT_ALLOWED, "tracecar view only reads its files");
        return;
    }
    if (!read_id(query, &id, answer))
        return;
    if (!pipeline_delete_trace(query->services->pipeline, &id))
        answer_error(answer, MHD_HTTP_SERVICE_UNAVAILABLE,
                     "too many deletions are waiting for the disk; try again later");
    else
        answer->status = MHD_HTTP_NO_CONTENT;
}

/* A data directory may have some from a run with other flags. */
static bool has_content(const struct queue *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        const struct span_group *group = queue_at(groups, i);
        if (group->content.input_messages || group->content.output_messages)
            return true;
    }
    return false;
}

void api_messages(const struct query *query, struct answer *answer)
{
    struct kept_trace trace = {0};
    bool is_loaded = load_trace(query, &trace, answer);
    if (!query->services->config->capture_content && !has_content(&trace.groups) &&
        answer->status != MHD_HTTP_SERVICE_UNAVAILABLE)
        answer_error(answer, MHD_HTTP_NOT_FOUND,
                     "no messages are kept; start tracecar with --capture-content");
    else if (is_loaded && !conversation_write(&answer->body, &trace.groups, trace.lost_spans))
        answer_no_memory(answer);
    span_groups_release(&trace.groups);
}

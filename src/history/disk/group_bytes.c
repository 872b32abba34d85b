#include "history/disk/group_bytes.h"

#include <stdlib.h>

#include "base/pack.h"
#include "record/record_json.h"
#include "record/spans.h"

enum group_kind {
    GROUP_OF_RECORD = 1,
    GROUP_OF_ENGINE_SPAN = 2,
};

#define CONTENT_TEXTS(content)                                                                     \
    {                                                                                              \
        &(content)->system_instructions, &(content)->tool_definitions, &(content)->input_messages, \
            &(content)->input_positions, &(content)->output_messages                               \
    }

/* The line ends at a line feed, which saves knowing its length before it is written. */
static void write_after_line(struct buf *out, unsigned stages_shown, const struct content *content)
{
    char *const *texts[] = CONTENT_TEXTS(content);
    buf_putc(out, '\n');
    pack_number(out, stages_shown);
    pack_number(out, content->truncated);
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        pack_text(out, text_of(*texts[i]));
    if (content->error_message) /* last and optional, so every reader of format 1 takes it */
        pack_text(out, text_of(content->error_message));
}

static void write_request(struct buf *out, const struct span_group *group)
{
    record_json_write(out, group->record);
    unsigned stages_shown = group->omits_engine_spans ? 0 : group->record->stages_shown_by_engine;
    write_after_line(out, stages_shown, span_group_content(group));
}

void group_bytes_write_line(struct buf *out, struct text line)
{
    pack_number(out, GROUP_OF_RECORD);
    buf_add(out, line);
    write_after_line(out, 0, &(struct content){0});
}

struct text group_bytes_line(struct text bytes)
{
    struct unpacker in = {bytes, false};
    return unpack_number(&in) == GROUP_OF_RECORD ? text_split(&in.rest, '\n') : NO_TEXT;
}

/* False if memory ran out. */
static bool read_string(char **string, struct unpacker *in)
{
    struct text text = unpack_text(in);
    *string = text.data ? strndup(text.data, text.len) : NULL;
    return *string || !text.data;
}

static enum error read_content(struct content *content, struct unpacker *in)
{
    char **texts[] = CONTENT_TEXTS(content);
    content->truncated = unpack_number(in);
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++) {
        if (!read_string(texts[i], in))
            return ERROR_NO_MEMORY;
    }
    if (in->rest.len && !read_string(&content->error_message, in))
        return ERROR_NO_MEMORY;
    return in->failed ? ERROR_CORRUPT : NO_ERROR;
}

static enum error read_request(struct span_group **group, struct unpacker *in)
{
    struct content content = {0};
    struct record *record = record_new_unpooled();
    if (!record)
        return ERROR_NO_MEMORY;
    enum error error = record_json_read(record, text_split(&in->rest, '\n'));
    record->stages_shown_by_engine = (unsigned)unpack_number(in);
    if (!error)
        error = read_content(&content, in);
    if (!error) {
        *group = span_group_of_record(record, &content, spans_count(record));
        error = *group ? NO_ERROR : ERROR_NO_MEMORY;
    }
    content_fini(&content);
    record_release(record);
    return error;
}

static void write_engine_span(struct buf *out, const struct engine_span *span)
{
    pack_bytes(out, &span->trace_id, sizeof(span->trace_id));
    pack_bytes(out, &span->id, sizeof(span->id));
    pack_bytes(out, &span->parent_id, sizeof(span->parent_id));
    pack_number(out, (uint64_t)span->start_unix_ns);
    pack_number(out, (uint64_t)span->end_unix_ns);
    pack_number(out, span->moved);
    pack_number(out, span->encoding == ENCODING_PROTOBUF);
    pack_number(out, span->has_bad_text);
    pack_text(out, (struct text){(const char *)span->relinks,
                                 span->relink_count * sizeof(*span->relinks)});
    for (enum origin_part part = 0; part < ORIGIN_PARTS; part++)
        pack_text(out, span->origin[part]);
    pack_text(out, span->body);
}

static enum error read_engine_span(struct span_group **group, struct unpacker *in)
{
    struct engine_span span = {0};
    unpack_bytes(in, &span.trace_id, sizeof(span.trace_id));
    unpack_bytes(in, &span.id, sizeof(span.id));
    unpack_bytes(in, &span.parent_id, sizeof(span.parent_id));
    span.start_unix_ns = (int64_t)unpack_number(in);
    span.end_unix_ns = (int64_t)unpack_number(in);
    span.moved = unpack_number(in);
    span.encoding = unpack_number(in) ? ENCODING_PROTOBUF : ENCODING_JSON;
    span.has_bad_text = unpack_number(in);
    struct text relinks = unpack_text(in);
    span.relinks = (const struct trace_move *)relinks.data;
    span.relink_count = relinks.len / sizeof(*span.relinks);
    for (enum origin_part part = 0; part < ORIGIN_PARTS; part++)
        span.origin[part] = unpack_text(in);
    span.body = unpack_text(in);
    if (in->failed || !span.body.data)
        return ERROR_CORRUPT;
    *group = span_group_of_engine_span(&span);
    return *group ? NO_ERROR : ERROR_NO_MEMORY;
}

void group_bytes_write(struct buf *out, const struct span_group *group)
{
    pack_number(out, group->record ? GROUP_OF_RECORD : GROUP_OF_ENGINE_SPAN);
    if (group->record)
        write_request(out, group);
    else
        write_engine_span(out, group->engine_span);
}

enum error group_bytes_read(struct span_group **group, struct text bytes)
{
    struct unpacker in = {bytes, false};
    uint64_t kind = unpack_number(&in);
    *group = NULL;
    if (kind == GROUP_OF_RECORD)
        return read_request(group, &in);
    if (kind == GROUP_OF_ENGINE_SPAN)
        return read_engine_span(group, &in);
    return ERROR_CORRUPT;
}

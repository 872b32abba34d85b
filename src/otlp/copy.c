#include "copy.h"

#include "decoder.h"
#include "otlp/request_reader.h"

struct copy {
    struct encoder encoder;
    const struct engine_span *span;
    struct buf scratch;
    int depth;
};

static void copy_value(struct copy *copy, enum otlp_field field, struct value value);

static void copy_values(struct copy *copy, enum otlp_field field, struct value message)
{
    struct field_cursor values = decode_values(message, field);
    struct value value;
    if (!otlp_fields[field].is_repeated) {
        copy_value(copy, field, decode_one(message, field));
    } else if (decode_next_value(&values, &value)) {
        encode_list(copy->encoder, field);
        do
            copy_value(copy, field, value);
        while (decode_next_value(&values, &value));
        encode_list_end(copy->encoder);
    }
}

static const struct trace_id *new_target(const struct engine_span *span, struct value link)
{
    struct trace_id old;
    bool has_target = decode_id(decode_one(link, LINK_TRACE_ID), &old, sizeof(old));
    for (size_t i = 0; has_target && i < span->relink_count; i++) {
        if (memcmp(&old, &span->relinks[i].from, sizeof(old)) == 0)
            return &span->relinks[i].to;
    }
    return NULL;
}

static void copy_members(struct copy *copy, enum otlp_type type, struct value message)
{
    const struct engine_span *span = copy->span;
    const struct trace_id *target = type == TYPE_LINK ? new_target(span, message) : NULL;
    bool written[UNKNOWN_FIELD + 1] = {false};
    if (target) {
        ENCODE_ID(copy->encoder, LINK_TRACE_ID, *target);
        written[LINK_TRACE_ID] = true;
    }
    if (type == TYPE_SPAN && span->moved) {
        ENCODE_ID(copy->encoder, SPAN_TRACE_ID, span->trace_id);
        ENCODE_ID(copy->encoder, SPAN_PARENT_ID, span->parent_id);
        written[SPAN_TRACE_ID] = true;
        written[SPAN_PARENT_ID] = true;
    }
    if (type == TYPE_SPAN && span->relink_count) {
        copy_values(copy, SPAN_LINKS, message);
        written[SPAN_LINKS] = true;
    }

    bool is_verbatim = message.encoding == copy->encoder.encoding && !span->has_bad_text;
    struct field_cursor members = decode_members(message, type);
    struct buf *out = copy->encoder.out;
    struct value value;
    for (enum otlp_field field; decode_next_member(&members, &field, &value);) {
        if (is_verbatim && !written[field]) {
            buf_add(message.encoding == ENCODING_JSON ? emit_item(out) : out, members.whole);
        } else if (field != UNKNOWN_FIELD && !written[field]) {
            copy_values(copy, field, message);
            written[field] = true;
        }
    }
}

static void copy_value(struct copy *copy, enum otlp_field field, struct value value)
{
    enum otlp_type type = otlp_fields[field].type;
    int64_t integer;
    double real;
    buf_clear(&copy->scratch);
    if (type < TYPE_DOUBLE) {
        if (decode_integer(value, field, &integer))
            encode_integer(copy->encoder, field, integer);
    } else if (type == TYPE_DOUBLE) {
        if (decode_double(value, &real))
            encode_double(copy->encoder, field, real);
    } else if (type < TYPE_REQUEST) {
        if (decode_text(value, field, &copy->scratch))
            encode_text(copy->encoder, field, buf_text(&copy->scratch));
        buf_fail(copy->encoder.out, copy->scratch.error);
    } else if (value.bytes.data && copy->depth < MAX_OTLP_DEPTH) {
        size_t start = encode_message(copy->encoder, field);
        copy->depth++;
        copy_members(copy, type, value);
        copy->depth--;
        encode_end(copy->encoder, start);
    }
}

void copy_field(struct encoder encoder, enum otlp_field field, const struct engine_span *span,
                struct text bytes)
{
    struct copy copy = {encoder, span, BUF(4 * MAX_ENGINE_SPAN_BYTES), 0};
    copy_value(&copy, field, (struct value){span->encoding, bytes, 0});
    buf_fini(&copy.scratch);
}

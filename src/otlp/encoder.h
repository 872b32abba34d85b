/* Writes OTLP messages field by field, in either encoding. The functions that run for every
 * span are inline. */
#pragma once

#include "base/emit.h"
#include "schema.h"

struct encoder {
    struct buf *out;
    enum encoding encoding;
};

/* Returns where the field's contents start. */
size_t protobuf_open(struct buf *out, enum otlp_field field);
void protobuf_close(struct buf *out, size_t start);
void protobuf_number(struct buf *out, enum otlp_field field, uint64_t bits);
void protobuf_text(struct buf *out, enum otlp_field field, struct text text);

EMIT_INLINE struct buf *json_begin(struct buf *out, enum otlp_field field)
{
    return otlp_fields[field].is_repeated ? emit_item(out) : emit_key(out, otlp_fields[field].name);
}

/* These two go around the values of a repeated field. */
EMIT_INLINE void encode_list(struct encoder encoder, enum otlp_field field)
{
    if (encoder.encoding == ENCODING_JSON)
        buf_putc(emit_key(encoder.out, otlp_fields[field].name), '[');
}

EMIT_INLINE void encode_list_end(struct encoder encoder)
{
    if (encoder.encoding == ENCODING_JSON)
        buf_putc(encoder.out, ']');
}

/* Begins a message, and returns what encode_end needs. */
EMIT_INLINE size_t encode_message(struct encoder encoder, enum otlp_field field)
{
    if (encoder.encoding == ENCODING_PROTOBUF)
        return protobuf_open(encoder.out, field);
    buf_putc(json_begin(encoder.out, field), '{');
    return 0;
}

EMIT_INLINE void encode_end(struct encoder encoder, size_t start)
{
    if (encoder.encoding == ENCODING_PROTOBUF)
        protobuf_close(encoder.out, start);
    else
        buf_putc(encoder.out, '}');
}

/* Before and after the outermost message's fields: '{' and '}'. */
EMIT_INLINE void encode_brace(struct encoder encoder, char brace)
{
    if (encoder.encoding == ENCODING_JSON)
        buf_putc(encoder.out, brace);
}

/* A string, in which bytes that are not UTF-8 become U+FFFD; or bytes; or an id. */
EMIT_INLINE void encode_text(struct encoder encoder, enum otlp_field field, struct text text)
{
    if (encoder.encoding == ENCODING_PROTOBUF)
        protobuf_text(encoder.out, field, text);
    else if (otlp_fields[field].type == TYPE_STRING)
        emit_string(json_begin(encoder.out, field), text);
    else if (otlp_fields[field].type == TYPE_ID)
        emit_hex(json_begin(encoder.out, field), text.data, text.len);
    else
        emit_base64(json_begin(encoder.out, field), text);
}

#define ENCODE_ID(encoder, field, id) \
    encode_text(encoder, field, (struct text){(const char *)(id).bytes, sizeof((id).bytes)})

EMIT_INLINE void encode_integer(struct encoder encoder, enum otlp_field field, int64_t integer)
{
    enum otlp_type type = otlp_fields[field].type;
    if (encoder.encoding == ENCODING_PROTOBUF) {
        protobuf_number(encoder.out, field, (uint64_t)integer);
    } else if (type == TYPE_BOOL) {
        emit_bool(json_begin(encoder.out, field), integer);
    } else if (type == TYPE_INT64 || type == TYPE_FIXED64) {
        buf_putc(json_begin(encoder.out, field), '"');
        buf_add_int(encoder.out, type == TYPE_FIXED64 && integer < 0 ? INT64_MAX : integer);
        buf_putc(encoder.out, '"');
    } else {
        buf_add_int(json_begin(encoder.out, field),
                    type == TYPE_ENUM ? (int64_t)(int32_t)integer : (int64_t)(uint32_t)integer);
    }
}

void encode_double(struct encoder encoder, enum otlp_field field, double real);
/* A double, which JSON gets to the nanosecond. */
void encode_seconds(struct encoder encoder, enum otlp_field field, int64_t ns);

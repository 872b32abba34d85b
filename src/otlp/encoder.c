#include "encoder.h"

#include <math.h>
#include <pb_encode.h>

enum {
    MAX_VARINT_BYTES = 10
};

/* A stream over the buffer's spare room, which holds a tag and a number. */
static pb_ostream_t tagged_stream(struct buf *out, enum otlp_field field)
{
    size_t room = 2 * MAX_VARINT_BYTES;
    if (!buf_reserve(out, room))
        return pb_ostream_from_buffer(NULL, 0);
    pb_ostream_t stream = pb_ostream_from_buffer((pb_byte_t *)out->data + out->len, room);
    pb_encode_tag(&stream, wire_type_of(field), otlp_fields[field].number);
    return stream;
}

void protobuf_number(struct buf *out, enum otlp_field field, uint64_t bits)
{
    pb_ostream_t stream = tagged_stream(out, field);
    if (wire_type_of(field) == PB_WT_64BIT)
        pb_encode_fixed64(&stream, &bits);
    else if (wire_type_of(field) == PB_WT_32BIT)
        pb_encode_fixed32(&stream, &(uint32_t){(uint32_t)bits});
    else
        pb_encode_varint(&stream, bits);
    out->len += stream.bytes_written;
}

/* The length gets one byte, which is enough for most fields. */
size_t protobuf_open(struct buf *out, enum otlp_field field)
{
    protobuf_number(out, field, 0);
    return out->len;
}

void protobuf_close(struct buf *out, size_t start)
{
    pb_byte_t varint[MAX_VARINT_BYTES];
    pb_ostream_t stream = pb_ostream_from_buffer(varint, sizeof(varint));
    pb_encode_varint(&stream, out->len - start);
    size_t extra = stream.bytes_written - 1;
    if (out->error || !buf_reserve(out, extra))
        return;
    if (extra)
        memmove(out->data + start + extra, out->data + start, out->len - start);
    memcpy(out->data + start - 1, varint, extra + 1);
    out->len += extra;
}

void protobuf_text(struct buf *out, enum otlp_field field, struct text text)
{
    size_t start = protobuf_open(out, field);
    while (text.len) {
        size_t valid = otlp_fields[field].type == TYPE_STRING ? text_utf8_len(text) : text.len;
        if (valid) {
            buf_add(out, (struct text){text.data, valid});
            text = text_after(text, valid);
        } else {
            buf_add(out, TEXT("\xef\xbf\xbd"));
            text = text_after(text, 1);
        }
    }
    protobuf_close(out, start);
}

void encode_double(struct encoder encoder, enum otlp_field field, double real)
{
    uint64_t bits;
    memcpy(&bits, &real, sizeof(bits));
    if (encoder.encoding == ENCODING_PROTOBUF)
        protobuf_number(encoder.out, field, bits);
    else if (fabs(real) < 1e6 && real != 0 && seconds_of(llround(real * 1e9)) == real)
        buf_add_seconds(json_begin(encoder.out, field), llround(real * 1e9)); /* spares a printf */
    else if (isfinite(real))
        emit_double(json_begin(encoder.out, field), real);
    else if (isnan(real))
        emit_string(json_begin(encoder.out, field), TEXT("NaN"));
    else
        emit_string(json_begin(encoder.out, field), text_of(real > 0 ? "Infinity" : "-Infinity"));
}

void encode_seconds(struct encoder encoder, enum otlp_field field, int64_t ns)
{
    if (encoder.encoding == ENCODING_PROTOBUF)
        encode_double(encoder, field, seconds_of(ns));
    else
        buf_add_seconds(json_begin(encoder.out, field), ns);
}

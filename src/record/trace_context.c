#include "record/trace_context.h"

enum {
    MAX_KEY_BYTES = 256,
    /* Offsets within version-traceid-parentid-flags. */
    TRACE_ID_AT = 3,
    SPAN_ID_AT = 36,
    FLAGS_AT = 53,
};

bool trace_id_is_zero(const struct trace_id *id)
{
    return memcmp(id, &(struct trace_id){0}, sizeof(*id)) == 0;
}

bool span_id_is_zero(const struct span_id *id)
{
    return memcmp(id, &(struct span_id){0}, sizeof(*id)) == 0;
}

static bool read_field(uint8_t *bytes, size_t count, struct text *rest)
{
    struct text digits = text_split(rest, '-');
    for (size_t i = 0; i < digits.len; i++) {
        if (digits.data[i] >= 'A' && digits.data[i] <= 'F')
            return false;
    }
    return hex_decode(bytes, count, digits);
}

bool traceparent_parse(struct trace_context *context, struct text header)
{
    struct text rest = text_trim(header);
    uint8_t version;
    if (!read_field(&version, 1, &rest) || version == 0xff ||
        !read_field(context->trace_id.bytes, sizeof(context->trace_id), &rest) ||
        !read_field(context->span_id.bytes, sizeof(context->span_id), &rest) ||
        !read_field(&context->flags, 1, &rest))
        return false;
    context->flags &= TRACE_FLAG_SAMPLED | TRACE_FLAG_RANDOM;
    /* Only later versions may have more fields. */
    return (version > 0 || !rest.data) && !trace_id_is_zero(&context->trace_id) &&
           !span_id_is_zero(&context->span_id);
}

void traceparent_format(const struct trace_context *context, char out[TRACEPARENT_BYTES])
{
    out[0] = out[1] = '0';
    out[TRACE_ID_AT - 1] = out[SPAN_ID_AT - 1] = out[FLAGS_AT - 1] = '-';
    hex_encode(out + TRACE_ID_AT, context->trace_id.bytes, sizeof(context->trace_id));
    hex_encode(out + SPAN_ID_AT, context->span_id.bytes, sizeof(context->span_id));
    hex_encode(out + FLAGS_AT, &context->flags, 1);
}

static bool is_member(struct text member)
{
    struct text value = member;
    struct text key = text_split(&value, '=');
    if (!key.len || key.len > MAX_KEY_BYTES || !value.len || value.len > MAX_TRACESTATE_VALUE_BYTES)
        return false;
    for (size_t i = 0; i < key.len; i++) {
        char c = key.data[i];
        bool alphanumeric = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
        if (!alphanumeric && (i == 0 || !c || !strchr("_-*/@", c)))
            return false;
    }
    for (size_t i = 0; i < value.len; i++) {
        if (value.data[i] < ' ' || value.data[i] > '~' || value.data[i] == '=')
            return false;
    }
    return true;
}

void tracestate_clean(struct buf *out, struct text list)
{
    size_t start = out->len;
    int members = 0;
    while (list.data) {
        struct text member = text_trim(text_split(&list, ','));
        if (!member.len)
            continue;
        if (!is_member(member) || ++members > MAX_TRACESTATE_MEMBERS) {
            out->len = start;
            return;
        }
        if (members > 1)
            buf_putc(out, ',');
        buf_add(out, member);
    }
}

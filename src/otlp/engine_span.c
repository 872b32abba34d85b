#include "otlp/engine_span.h"

#include <math.h>

#include "decoder.h"

static struct value body_of(const struct engine_span *span)
{
    return (struct value){span->encoding, span->body, 0};
}

/* The first item of one of the span's lists that has this name. */
static struct value find(const struct engine_span *span, enum otlp_field list,
                         enum otlp_field name_field, const char *name)
{
    /* Protobuf has text as it is, and this search is far quicker than reading every item. */
    if (span->encoding == ENCODING_PROTOBUF && !text_contains(span->body, text_of(name)))
        return (struct value){.encoding = span->encoding};
    struct field_cursor items = decode_values(body_of(span), list);
    struct value item;
    while (decode_next_value(&items, &item)) {
        if (decode_is(decode_one(item, name_field), name))
            return item;
    }
    return (struct value){.encoding = span->encoding};
}

static struct value attribute(const struct engine_span *span, const char *key)
{
    return decode_one(find(span, SPAN_ATTRIBUTES, PAIR_KEY, key), PAIR_VALUE);
}

bool engine_span_is_named(const struct engine_span *span, const char *name)
{
    return decode_is(decode_one(body_of(span), SPAN_NAME), name);
}

bool engine_span_text(const struct engine_span *span, const char *key, struct buf *out)
{
    return decode_text(decode_one(attribute(span, key), ANY_STRING), ANY_STRING, out);
}

bool engine_span_number(const struct engine_span *span, const char *key, double *number)
{
    struct value value = attribute(span, key);
    int64_t integer;
    if (!decode_integer(decode_one(value, ANY_INT), ANY_INT, &integer))
        return decode_double(decode_one(value, ANY_DOUBLE), number) && isfinite(*number);
    *number = (double)integer;
    return true;
}

int64_t engine_span_event_ns(const struct engine_span *span, const char *name)
{
    return decode_integer_of(find(span, SPAN_EVENTS, EVENT_NAME, name), EVENT_TIME);
}

size_t engine_span_links(const struct engine_span *span, struct span_link *links, size_t max_links)
{
    struct field_cursor items = decode_values(body_of(span), SPAN_LINKS);
    struct value item;
    size_t count = 0;
    while (count < max_links && decode_next_value(&items, &item)) {
        struct span_link *link = &links[count];
        if (!decode_id(decode_one(item, LINK_TRACE_ID), &link->trace_id, sizeof(link->trace_id)))
            continue;
        if (decode_id(decode_one(item, LINK_SPAN_ID), &link->span_id, sizeof(link->span_id)))
            count++;
    }
    return count;
}

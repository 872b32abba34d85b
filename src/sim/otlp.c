#include "otlp.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* Field numbers, from opentelemetry-proto. */
enum {
    REQUEST_RESOURCE_SPANS = 1,
    RESOURCE_SPANS_RESOURCE = 1,
    RESOURCE_SPANS_SCOPE_SPANS = 2,
    RESOURCE_ATTRIBUTES = 1,
    SCOPE_SPANS_SCOPE = 1,
    SCOPE_SPANS_SPANS = 2,
    SCOPE_NAME = 1,
    SPAN_TRACE_ID = 1,
    SPAN_ID = 2,
    SPAN_PARENT_ID = 4,
    SPAN_NAME = 5,
    SPAN_KIND = 6,
    SPAN_START = 7,
    SPAN_END = 8,
    SPAN_ATTRIBUTES = 9,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    VALUE_STRING = 1,
};

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    KIND_INTERNAL = 1,
};

/* A message inside another, whose length has to be known before it is written. */
struct nested {
    FILE *out;
    char *bytes;
    size_t length;
};

static void put_varint(FILE *out, size_t value)
{
    for (; value >= 0x80; value >>= 7)
        fputc((int)(value & 0x7f) | 0x80, out);
    fputc((int)value, out);
}

static void put_bytes(FILE *out, int field, const char *bytes, size_t length)
{
    fputc(field << 3 | WIRE_BYTES, out);
    put_varint(out, length);
    fwrite(bytes, 1, length, out);
}

static void put_string(FILE *out, int field, const char *string)
{
    put_bytes(out, field, string, strlen(string));
}

static void put_id(FILE *out, int field, const char *hex)
{
    fputc(field << 3 | WIRE_BYTES, out);
    put_varint(out, strlen(hex) / 2);
    for (; *hex; hex += 2)
        fputc((int)strtol((char[]){hex[0], hex[1], '\0'}, NULL, 16), out);
}

static void put_time(FILE *out, int field, uint64_t unix_ns)
{
    uint64_t little_endian = htole64(unix_ns);
    fputc(field << 3 | WIRE_FIXED64, out);
    fwrite(&little_endian, sizeof(little_endian), 1, out);
}

static FILE *begin(struct nested *nested)
{
    nested->out = open_memstream(&nested->bytes, &nested->length);
    if (!nested->out) {
        perror("tracecar-sim: open_memstream");
        abort();
    }
    return nested->out;
}

static void end(struct nested *nested, FILE *out, int field)
{
    if (fclose(nested->out) == 0 && nested->bytes)
        put_bytes(out, field, nested->bytes, nested->length);
    free(nested->bytes);
}

static void put_attribute(FILE *out, int field, const char *key, const char *string)
{
    struct nested attribute, value;
    put_string(begin(&attribute), ATTRIBUTE_KEY, key);
    put_string(begin(&value), VALUE_STRING, string);
    end(&value, attribute.out, ATTRIBUTE_VALUE);
    end(&attribute, out, field);
}

static void put_span(FILE *out, const struct sim_span *span)
{
    put_id(out, SPAN_TRACE_ID, span->trace_id);
    put_id(out, SPAN_ID, span->span_id);
    if (span->parent_id)
        put_id(out, SPAN_PARENT_ID, span->parent_id);
    put_string(out, SPAN_NAME, span->name);
    fputc(SPAN_KIND << 3 | WIRE_VARINT, out);
    put_varint(out, KIND_INTERNAL);
    put_time(out, SPAN_START, span->start_unix_ns);
    put_time(out, SPAN_END, span->end_unix_ns);
    if (span->request_id)
        put_attribute(out, SPAN_ATTRIBUTES, "request_id", span->request_id);
}

void otlp_write(FILE *out, const struct sim_span *span)
{
    struct nested resource_spans, scope_spans, part;
    begin(&resource_spans);
    put_attribute(begin(&part), RESOURCE_ATTRIBUTES, "service.name", "simulated-engine");
    end(&part, resource_spans.out, RESOURCE_SPANS_RESOURCE);

    begin(&scope_spans);
    put_string(begin(&part), SCOPE_NAME, "tracecar-sim");
    end(&part, scope_spans.out, SCOPE_SPANS_SCOPE);
    put_span(begin(&part), span);
    end(&part, scope_spans.out, SCOPE_SPANS_SPANS);

    end(&scope_spans, resource_spans.out, RESOURCE_SPANS_SCOPE_SPANS);
    end(&resource_spans, out, REQUEST_RESOURCE_SPANS);
}

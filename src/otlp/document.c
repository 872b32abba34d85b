#include "otlp/document.h"

#include "base/version.h"
#include "copy.h"
#include "record/spans.h"

static struct encoder encoder_of(const struct otlp_writer *writer)
{
    return (struct encoder){writer->out, writer->encoding};
}

static void write_texts(struct encoder encoder, const struct text *texts, size_t count)
{
    size_t array = encode_message(encoder, ANY_ARRAY);
    encode_list(encoder, ARRAY_VALUES);
    for (size_t i = 0; i < count; i++) {
        size_t item = encode_message(encoder, ARRAY_VALUES);
        encode_text(encoder, ANY_STRING, texts[i]);
        encode_end(encoder, item);
    }
    encode_list_end(encoder);
    encode_end(encoder, array);
}

EMIT_INLINE void write_value(struct encoder encoder, const struct attribute *attribute)
{
    if (attribute->type == VALUE_TEXT)
        encode_text(encoder, ANY_STRING, attribute->text);
    else if (attribute->type == VALUE_INT)
        encode_integer(encoder, ANY_INT, attribute->integer);
    else if (attribute->type == VALUE_SECONDS)
        encode_seconds(encoder, ANY_DOUBLE, attribute->integer);
    else if (attribute->type == VALUE_DOUBLE)
        encode_double(encoder, ANY_DOUBLE, attribute->real);
    else if (attribute->type == VALUE_BOOL)
        encode_integer(encoder, ANY_BOOL, attribute->integer);
    else
        write_texts(encoder, attribute->texts.items, attribute->texts.count);
}

static void write_pair(struct encoder encoder, const struct attribute *attribute)
{
    encode_text(encoder, PAIR_KEY, attribute->key);
    size_t value = encode_message(encoder, PAIR_VALUE);
    write_value(encoder, attribute);
    encode_end(encoder, value);
}

/* As write_pair with its braces, but faster: most of the exporter's time is spent here. */
static void write_json_pair(struct buf *out, const struct attribute *attribute)
{
    buf_puts(emit_item(out), "{\"key\":");
    emit_string(out, attribute->key);
    buf_puts(out, ",\"value\":{");
    write_value((struct encoder){out, ENCODING_JSON}, attribute);
    buf_puts(out, "}}");
}

static void write_attributes(struct encoder encoder, enum otlp_field field,
                             const struct attribute *attributes, size_t count)
{
    encode_list(encoder, field);
    for (size_t i = 0; i < count; i++) {
        if (encoder.encoding == ENCODING_JSON) {
            write_json_pair(encoder.out, &attributes[i]);
        } else {
            size_t pair = encode_message(encoder, field);
            write_pair(encoder, &attributes[i]);
            encode_end(encoder, pair);
        }
    }
    encode_list_end(encoder);
}

static void write_links(struct encoder encoder, const struct span_link *links, size_t count)
{
    encode_list(encoder, SPAN_LINKS);
    for (size_t i = 0; i < count; i++) {
        size_t link = encode_message(encoder, SPAN_LINKS);
        ENCODE_ID(encoder, LINK_TRACE_ID, links[i].trace_id);
        ENCODE_ID(encoder, LINK_SPAN_ID, links[i].span_id);
        encode_end(encoder, link);
    }
    encode_list_end(encoder);
}

static void write_event(struct encoder encoder, const struct span_event *event)
{
    encode_list(encoder, SPAN_EVENTS);
    size_t start = encode_message(encoder, SPAN_EVENTS);
    encode_text(encoder, EVENT_NAME, text_of(event->name));
    encode_integer(encoder, EVENT_TIME, event->unix_ns);
    write_attributes(encoder, EVENT_ATTRIBUTES, &event->attribute, 1);
    encode_end(encoder, start);
    encode_list_end(encoder);
}

static void write_error(struct encoder encoder, struct text message)
{
    const int64_t status_code_error = 2;
    size_t status = encode_message(encoder, SPAN_STATUS);
    encode_integer(encoder, STATUS_CODE, status_code_error);
    encode_text(encoder, STATUS_MESSAGE, message);
    encode_end(encoder, status);
}

static void write_span(void *context, struct span *span)
{
    const struct otlp_writer *writer = context;
    struct encoder encoder = encoder_of(writer);
    span_apply_limits(span, &writer->limits);
    size_t start = encode_message(encoder, SCOPE_SPANS_SPANS);
    ENCODE_ID(encoder, SPAN_TRACE_ID, span->trace_id);
    ENCODE_ID(encoder, SPAN_ID, span->id);
    if (!span_id_is_zero(&span->parent_id))
        ENCODE_ID(encoder, SPAN_PARENT_ID, span->parent_id);
    if (span->tracestate.len)
        encode_text(encoder, SPAN_TRACESTATE, span->tracestate);
    encode_integer(encoder, SPAN_FLAGS, span->flags);
    encode_integer(encoder, SPAN_KIND, span->kind);
    encode_integer(encoder, SPAN_START, span->start_unix_ns);
    encode_integer(encoder, SPAN_END, span->end_unix_ns);
    encode_text(encoder, SPAN_NAME, span->name);
    write_attributes(encoder, SPAN_ATTRIBUTES, span->attributes, span->attribute_count);
    if (span->dropped_attributes)
        encode_integer(encoder, SPAN_DROPPED_ATTRIBUTES, (int64_t)span->dropped_attributes);
    if (span->link_count)
        write_links(encoder, span->links, span->link_count);
    if (span->event)
        write_event(encoder, span->event);
    if (span->error.data)
        write_error(encoder, span->error);
    encode_end(encoder, start);
}

/* Of another instance's resource, only the service and the instance's name are known. */
static void write_resource(struct encoder encoder, const struct resource *own, struct text instance)
{
    struct attribute known[2];
    struct resource resource = *own;
    if (!text_equals(instance, own->instance)) {
        resource = (struct resource){.attributes = known};
        for (size_t i = 0; i < own->attribute_count && !resource.attribute_count; i++) {
            if (text_is(own->attributes[i].key, "service.name"))
                known[resource.attribute_count++] = own->attributes[i];
        }
        if (instance.data)
            known[resource.attribute_count++] =
                (struct attribute){TEXT(INSTANCE_ATTRIBUTE), VALUE_TEXT, .text = instance};
    }
    size_t start = encode_message(encoder, RESOURCE_SPANS_RESOURCE);
    write_attributes(encoder, RESOURCE_ATTRIBUTES, resource.attributes, resource.attribute_count);
    encode_end(encoder, start);
}

static void begin_own_origin(struct otlp_writer *writer, struct text instance,
                             struct text scope_name)
{
    struct encoder encoder = encoder_of(writer);
    writer->resource_start = encode_message(encoder, REQUEST_RESOURCES);
    write_resource(encoder, writer->resource, instance);
    encode_list(encoder, RESOURCE_SPANS_SCOPES);
    writer->scope_start = encode_message(encoder, RESOURCE_SPANS_SCOPES);
    size_t scope = encode_message(encoder, SCOPE_SPANS_SCOPE);
    encode_text(encoder, SCOPE_NAME, scope_name);
    encode_text(encoder, SCOPE_VERSION, TEXT(TRACECAR_VERSION));
    encode_end(encoder, scope);
    encode_list(encoder, SCOPE_SPANS_SPANS);
}

static void begin_engine_origin(struct otlp_writer *writer, const struct engine_span *span)
{
    struct encoder encoder = encoder_of(writer);
    writer->resource_start = encode_message(encoder, REQUEST_RESOURCES);
    copy_field(encoder, RESOURCE_SPANS_RESOURCE, span, span->origin[ORIGIN_RESOURCE]);
    copy_field(encoder, RESOURCE_SPANS_SCHEMA, span, span->origin[ORIGIN_RESOURCE_SCHEMA]);
    encode_list(encoder, RESOURCE_SPANS_SCOPES);
    writer->scope_start = encode_message(encoder, RESOURCE_SPANS_SCOPES);
    copy_field(encoder, SCOPE_SPANS_SCOPE, span, span->origin[ORIGIN_SCOPE]);
    copy_field(encoder, SCOPE_SPANS_SCHEMA, span, span->origin[ORIGIN_SCOPE_SCHEMA]);
    encode_list(encoder, SCOPE_SPANS_SPANS);
}

/* A span's origin is the ResourceSpans and the one ScopeSpans that enclose it. */
static void begin_origin(struct otlp_writer *writer, const struct span_group *group)
{
    if (group->engine_span)
        begin_engine_origin(writer, group->engine_span);
    else
        begin_own_origin(writer, group->record->instance, TEXT("tracecar"));
}

static void end_origin(const struct otlp_writer *writer)
{
    struct encoder encoder = encoder_of(writer);
    encode_list_end(encoder);
    encode_end(encoder, writer->scope_start);
    encode_list_end(encoder);
    encode_end(encoder, writer->resource_start);
}

static bool share_origin(const struct span_group *one, const struct span_group *other)
{
    const struct engine_span *a = one->engine_span, *b = other->engine_span;
    if (!a || !b)
        return a == b && text_equals(one->record->instance, other->record->instance);
    for (enum origin_part part = 0; part < ORIGIN_PARTS; part++) {
        if (!text_equals(a->origin[part], b->origin[part]))
            return false;
    }
    return a->encoding == b->encoding;
}

void otlp_begin(struct otlp_writer *writer)
{
    encode_brace(encoder_of(writer), '{');
    encode_list(encoder_of(writer), REQUEST_RESOURCES);
}

void otlp_add(struct otlp_writer *writer, const struct span_group *group, size_t first,
              size_t count)
{
    const struct engine_span *span = group->engine_span;
    if (!writer->previous || !share_origin(writer->previous, group)) {
        if (writer->previous)
            end_origin(writer);
        begin_origin(writer, group);
    }
    writer->previous = group;
    if (span)
        copy_field(encoder_of(writer), SCOPE_SPANS_SPANS, span, span->body);
    else
        spans_derive(group, first, count, write_span, writer);
}

void otlp_end(struct otlp_writer *writer)
{
    if (writer->previous)
        end_origin(writer);
    encode_list_end(encoder_of(writer));
    encode_brace(encoder_of(writer), '}');
}

void otlp_write_one_span(struct buf *out, enum encoding encoding, const struct resource *resource,
                         const char *scope_name, struct span *span)
{
    struct otlp_writer writer = {.out = out, .encoding = encoding, .resource = resource};
    otlp_begin(&writer);
    begin_own_origin(&writer, resource->instance, text_of(scope_name));
    write_span(&writer, span);
    end_origin(&writer);
    otlp_end(&writer);
}

/* A span, apart from any encoding. Derivation fills one and an encoder writes it; it owns nothing,
 * and lives for the length of one call. */
#pragma once

#include "record/trace_context.h"

enum {
    MAX_SPAN_ATTRIBUTES = 80
};

/* The numbers are OTLP's. */
enum span_kind {
    SPAN_INTERNAL = 1,
    SPAN_SERVER = 2,
    SPAN_CLIENT = 3,
};

enum value_type {
    VALUE_TEXT,
    VALUE_TEXTS,
    VALUE_INT,
    VALUE_BOOL,
    VALUE_DOUBLE,
    VALUE_SECONDS, /* a double, held as whole nanoseconds so that JSON can spell it exactly */
};

struct attribute {
    struct text key;
    enum value_type type;
    union {
        struct text text;
        struct {
            struct text *items;
            size_t count;
        } texts;
        int64_t integer; /* also for VALUE_BOOL and VALUE_SECONDS */
        double real;
    };
};

struct span_link {
    struct trace_id trace_id;
    struct span_id span_id;
};

struct span_event {
    const char *name;
    int64_t unix_ns;
    struct attribute attribute;
};

struct span {
    struct trace_id trace_id;
    struct span_id id;
    struct span_id parent_id; /* zero for a root */
    struct text tracestate;
    uint32_t flags;
    enum span_kind kind;
    struct text name;
    int64_t start_unix_ns;
    int64_t end_unix_ns;
    struct text error; /* the status message; absent unless the span failed */
    struct attribute *attributes;
    size_t attribute_count;
    size_t dropped_attributes;
    const struct span_event *event; /* or NULL */
    const struct span_link *links;
    size_t link_count;
};

/* What every span of this process has in common. */
struct resource {
    struct attribute *attributes;
    size_t attribute_count;
    struct text instance; /* as in its INSTANCE_ATTRIBUTE */
};

#define INSTANCE_ATTRIBUTE "service.instance.id"

/* What export leaves off a span. A zeroed one leaves nothing off. */
struct span_limits {
    size_t max_attributes;
    size_t max_characters;
    bool without_usage;
};

void span_apply_limits(struct span *span, const struct span_limits *limits);

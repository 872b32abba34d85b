/* W3C Trace Context, levels 1 and 2. */
#pragma once

#include "base/buf.h"

struct trace_id {
    uint8_t bytes[16];
};

struct span_id {
    uint8_t bytes[8];
};

enum {
    TRACE_FLAG_SAMPLED = 0x01,
    TRACE_FLAG_RANDOM = 0x02,
    TRACEPARENT_BYTES = 55,
    MAX_TRACESTATE_MEMBERS = 32,
    MAX_TRACESTATE_VALUE_BYTES = 256,
};

struct trace_context {
    struct trace_id trace_id;
    struct span_id span_id;
    uint8_t flags;
};

bool trace_id_is_zero(const struct trace_id *id);
bool span_id_is_zero(const struct span_id *id);

static inline bool span_id_equals(const struct span_id *a, const struct span_id *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* Unknown flags are cleared. */
bool traceparent_parse(struct trace_context *context, struct text header);
void traceparent_format(const struct trace_context *context, char out[TRACEPARENT_BYTES]);

/* Appends the members of `list` (every tracestate header, joined by commas) without padding.
 * Appends nothing if a member is malformed or there are more than 32. */
void tracestate_clean(struct buf *out, struct text list);

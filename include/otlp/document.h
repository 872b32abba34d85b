/* Writes span groups as one OTLP export request. */
#pragma once

#include "record/span_group.h"

/* The caller sets the first four members, and zeroes the rest. */
struct otlp_writer {
    struct buf *out;
    enum encoding encoding;
    const struct resource *resource;
    struct span_limits limits; /* on our own spans */
    const struct span_group *previous;
    size_t resource_start;
    size_t scope_start;
};

void otlp_begin(struct otlp_writer *writer);
/* Writes `count` of the group's spans, from `first`. The group must live until the next has been
 * added, or the writer has ended. */
void otlp_add(struct otlp_writer *writer, const struct span_group *group, size_t first,
              size_t count);
void otlp_end(struct otlp_writer *writer);

/* Appends a whole request that holds one span. In protobuf, several requests in a row read as one
 * with all of their spans. */
void otlp_write_one_span(struct buf *out, enum encoding encoding, const struct resource *resource,
                         const char *scope_name, struct span *span);

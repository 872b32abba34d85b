#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Ids are in hex. */
struct sim_span {
    const char *name;
    const char *trace_id;
    const char *span_id;
    const char *parent_id;  /* NULL on a root */
    const char *request_id; /* NULL on a child */
    uint64_t start_unix_ns;
    uint64_t end_unix_ns;
};

/* Writes an OTLP export request in protobuf. Several in a row are one request with all their
 * spans. */
void otlp_write(FILE *out, const struct sim_span *span);

/* Reads the spans out of an OTLP export request, keeping each one's bytes as they came. */
#pragma once

#include "record/span_group.h"

enum {
    MAX_ENGINE_SPAN_BYTES = 1024 * 1024,
    MAX_ORIGIN_BYTES = 64 * 1024,
};

struct intake_result {
    const char *problem; /* if not NULL, the request is refused and no span was delivered */
    size_t rejected_spans;
};

/* Each span is borrowed for the length of the call. */
typedef void engine_span_handler(void *context, const struct engine_span *span);

MUST_CHECK struct intake_result otlp_read_request(enum encoding encoding, struct text body,
                                                  engine_span_handler *deliver, void *context);

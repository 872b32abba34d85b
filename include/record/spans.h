/* The spans that a record stands for, by the HTTP and GenAI semantic conventions. */
#pragma once

#include "record/span_group.h"

enum {
    MAX_DECODE_SPANS = 32
};

/* May change the span, which is gone when it returns. */
typedef void span_visitor(void *context, struct span *span);

size_t spans_count(const struct record *record);
/* Visits `count` of the spans of a record's group, from `first`. */
void spans_derive(const struct span_group *group, size_t first, size_t count, span_visitor *visit,
                  void *context);

/* Looks into an engine's span, whatever its encoding. Names and keys are at most 63 bytes. */
#pragma once

#include "record/span_group.h"

bool engine_span_is_named(const struct engine_span *span, const char *name);
/* Both are false if the span has no such attribute. The first appends a string; the second takes a
 * finite double or an integer. */
MUST_CHECK bool engine_span_text(const struct engine_span *span, const char *key, struct buf *out);
MUST_CHECK bool engine_span_number(const struct engine_span *span, const char *key, double *number);
/* The Unix time of the first event of that name, or 0. */
int64_t engine_span_event_ns(const struct engine_span *span, const char *name);
/* The first `max_links` of its links, as the engine sent them; returns how many. */
size_t engine_span_links(const struct engine_span *span, struct span_link *links, size_t max_links);

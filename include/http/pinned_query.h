/* Pins a number in the query of one engine route, such as the route that sets SGLang's trace level.
 * That route had no effect before tracecar turned tracing on, so callers must not gain one now.
 * They still get the engine's own answer, refusals included, but the engine is sent the pinned
 * value. */
#pragma once

#include "base/buf.h"

struct pinned_query {
    const char *path; /* NULL if there is no such route */
    const char *name;
    int64_t value;
};

/* `target` is a path and any query. False also if the engine is sure to refuse the query. */
bool pinned_query_applies(const struct pinned_query *pinned, struct text target);
void pinned_query_write(const struct pinned_query *pinned, struct text target, struct buf *out);

/* A route of the engine's sets a number, to no effect until tracecar turned something on. Callers
 * still get the engine's own answer, refusals included, but the number is kept at its value. */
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

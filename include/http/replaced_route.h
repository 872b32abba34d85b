/* A route of the engine's that would show, or change, what tracecar turned on. The engine gets only
 * a GET with no body, so that it still refuses whom it would. If it answers 200, the caller gets
 * what the engine would have answered without tracecar. */
#pragma once

#include "base/buf.h"

struct replaced_route {
    const char *path; /* the end of it; NULL if there is no such route */
    /* `posted` is absent for a GET. Writes the body of the answer, and returns its status. */
    int (*answer)(struct text posted, struct buf *out);
};

/* `target` is a path and any query. */
bool replaced_route_applies(const struct replaced_route *route, struct text method,
                            struct text target);

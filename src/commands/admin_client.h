/* Asks a running sidecar's admin port, with the token in TRACECAR_ADMIN_TOKEN. */
#pragma once

#include "base/buf.h"

struct admin_reply {
    long status; /* 0 if nothing answered */
    struct buf body;
    char problem[512]; /* a sentence that names the URL; empty after a 200 */
};

/* Whether a command's argument starts with http:// or https://. */
bool admin_client_is_url(const char *argument);
/* `target` is a path with any query, such as "/api/status". A `timeout_ns` of 0 limits only the
 * connecting. True for a 200. The caller calls admin_reply_fini whatever the result. */
MUST_CHECK bool admin_client_get(const char *url, const char *target, int64_t timeout_ns,
                                 struct admin_reply *reply);
void admin_reply_fini(struct admin_reply *reply);

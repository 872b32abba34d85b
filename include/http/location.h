/* Rewrites the Location of the engine's redirects, so that they lead back through tracecar. */
#pragma once

#include "base/buf.h"

/* What the engine was told of its own address. */
struct engine_view {
    struct text host;        /* the Host header that it got */
    bool is_clients_host;    /* the client's Host was preserved, so it already leads here */
    struct text path_prefix; /* what was put before the client's path */
};

/* Appends `location` to `out`. One that leads to the engine becomes a path, which the client
 * resolves against whatever scheme and host it came by. */
void location_for_client(struct buf *out, struct text location, const struct engine_view *engine);

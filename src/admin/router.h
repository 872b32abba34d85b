/* Decides who may ask for what on the admin port. */
#pragma once

#include "handlers.h"

/* Where a handler runs. */
enum admin_lane_kind {
    LANE_NONE, /* on the port's own thread: it takes no lock, and has nothing to render */
    LANE_HISTORY,
    LANE_LIVE,
    LANE_INTAKE,
    LANE_COUNT,
};

struct admin_route {
    const char *method;
    const char *pattern;
    void (*handle)(const struct query *query, struct answer *answer);
    enum access_level access;
    enum admin_lane_kind lane;
    bool needs_proxy;
};

/* Sets the query's subject. NULL, with the refusal in `answer`, if the request is not allowed. */
const struct admin_route *router_admit(struct query *query, const char *method, const char *path,
                                       struct answer *answer);

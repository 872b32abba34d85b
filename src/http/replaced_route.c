#include "http/replaced_route.h"

#include "http/fields.h"
#include "http/request_head.h"

bool replaced_route_applies(const struct replaced_route *route, struct text method,
                            struct text target)
{
    if (!route->path || !(text_is(method, "GET") || text_is(method, "POST")))
        return false;
    struct buf decoded = BUF(MAX_HEAD_BYTES);
    bool applies = text_ends_with(request_head_routed_path(target, &decoded), text_of(route->path));
    buf_fini(&decoded);
    return applies;
}

#include "http/replaced_route.h"

#include "http/fields.h"
#include "http/request_head.h"

bool replaced_route_applies(const struct replaced_route *route, struct text method,
                            struct text target)
{
    bool has_its_method = text_is(method, "GET") || text_is(method, "POST");
    return route->path && has_its_method && request_head_routes_to(target, route->path);
}

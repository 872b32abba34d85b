#include "router.h"

static const struct admin_route routes[] = {
    {"GET", "/healthz", health_liveness, .access = ACCESS_HEALTH},
    {"GET", "/readyz", health_readiness, .access = ACCESS_HEALTH},
    {"GET", "/metrics", scrape_serve, .access = ACCESS_METRICS, .lane = LANE_LIVE,
     .needs_proxy = true},
    {"GET", "/", viewer_serve, .access = ACCESS_FILES},
    {"GET", "/viewer/*", viewer_serve, .access = ACCESS_FILES},
    {"GET", "/api/about", api_about, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"GET", "/api/requests", api_requests, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"GET", "/api/status", api_status, .access = ACCESS_DATA, .lane = LANE_LIVE,
     .needs_proxy = true},
    {"GET", "/api/inflight", api_inflight, .access = ACCESS_DATA, .lane = LANE_LIVE},
    {"GET", "/api/report", api_report, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"GET", "/api/summary", api_summary, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"GET", "/api/explain/*", api_explain, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"GET", "/api/series", api_series, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"GET", "/api/events", api_events, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"GET", "/api/runs", api_runs, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"GET", "/api/cache/*", api_cache_miss, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"GET", "/api/traces/*", api_get_trace, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"DELETE", "/api/traces/*", api_delete_trace, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"GET", "/api/traces/*/messages", api_messages, .access = ACCESS_DATA, .lane = LANE_HISTORY},
    {"POST", "/v1/traces", intake_serve, .access = ACCESS_DATA, .lane = LANE_INTAKE},
};

static bool matches(const char *pattern, struct text path, struct text *subject)
{
    struct text after = text_of(pattern);
    struct text before = text_split(&after, '*');
    *subject = NO_TEXT;
    if (!after.data)
        return text_equals(path, before);
    if (path.len <= before.len + after.len || !text_starts_with(path, before) ||
        !text_ends_with(path, after))
        return false;
    *subject = (struct text){path.data + before.len, path.len - before.len - after.len};
    return !memchr(subject->data, '/', subject->len);
}

const struct admin_route *router_admit(struct query *query, const char *method, const char *path,
                                       struct answer *answer)
{
    const struct admin_route *route = NULL, *on_path = NULL;
    if (strcmp(method, "HEAD") == 0)
        method = "GET";
    for (size_t i = 0; i < ARRAY_COUNT(routes) && !route; i++) {
        if (!matches(routes[i].pattern, text_of(path), &query->subject) ||
            (routes[i].needs_proxy && !query->services->proxy) ||
            (query->services->config->only_takes_spans && routes[i].handle != intake_serve))
            continue;
        on_path = &routes[i];
        if (strcmp(routes[i].method, method) == 0)
            route = on_path;
    }

    answer->is_for_span_intake = route && route->handle == intake_serve;
    if (answer->is_for_span_intake &&
        query_has_type(query, answer_content_types[ENCODING_PROTOBUF])) {
        answer->encoding = ENCODING_PROTOBUF;
        answer->content_type = answer_content_types[ENCODING_PROTOBUF];
    }
    const void *peer =
        MHD_get_connection_info(query->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    struct access_request request = {peer, query_header(query, MHD_HTTP_HEADER_HOST),
                                     query_header(query, MHD_HTTP_HEADER_AUTHORIZATION)};
    struct access_refusal refusal = access_check(&query->services->config->access,
                                                 route ? route->access : ACCESS_DATA, &request);
    if (refusal.status) {
        answer_error(answer, refusal.status, "%s", refusal.message);
        return NULL;
    }
    query->may_read_records =
        !access_check(&query->services->config->access, ACCESS_DATA, &request).status;
    if (!route && on_path)
        answer_error(answer, MHD_HTTP_METHOD_NOT_ALLOWED, "this route does not take that method");
    else if (!route)
        answer_error(answer, MHD_HTTP_NOT_FOUND,
                     "no such route on the admin port; inference requests go to --listen");
    return route;
}

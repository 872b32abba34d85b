/* Which requests are inference, and in whose dialect. */
#pragma once

#include "record/record.h"

struct route {
    const char *name; /* the path without any prefix; the value of http.route */
    enum request_type type;
    const char *provider;
    const struct dialect *dialect; /* NULL for probes */
    const char *engine_id_prefix;  /* what the engine puts before X-Request-Id; NULL if settable */
    bool streams_by_default;
    bool has_usage_option; /* it understands stream_options.include_usage */
};

/* NULL for a request that is neither inference nor a probe. `model` is set where the path
 * names one. */
const struct route *route_find(struct text method, struct text path, struct text *model);

/* Returns `route`, or a more specific one if it takes several kinds of request that only their JSON
 * tells apart. */
const struct route *route_for_body(const struct route *route, struct text json);

/* Such a request holds one of the engine's slots while it makes its output. */
static inline bool route_is_generation(const struct route *route)
{
    return route && (route->type == REQUEST_CHAT || route->type == REQUEST_TEXT_COMPLETION ||
                     route->type == REQUEST_TRANSCRIPTION || route->type == REQUEST_TRANSLATION ||
                     route->type == REQUEST_GENERATE_CONTENT);
}

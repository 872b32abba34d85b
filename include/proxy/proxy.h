/* The proxy: worker threads that relay traffic and publish a record of each request. */
#pragma once

#include <stdatomic.h>

#include "cache/prompts.h"
#include "http/pinned_query.h"
#include "http/replaced_route.h"
#include "http/request_head.h"
#include "io/address.h"
#include "observe/observer.h"
#include "proxy/engine/config.h"
#include "proxy/front/config.h"
#include "record/sampler.h"
#include "record/sink.h"
#include "stash/stash.h"

/* A timeout of 0 is no limit. */
struct proxy_config {
    union address listen;
    size_t workers;
    struct front_config front;
    struct upstream_config upstream;
    struct observer_config observer;
    struct sampler sampler;
    bool tracing_disabled;
    bool records_unsampled; /* because tail sampling may still keep their spans */
    enum host_policy host_policy;
    bool awaits_engine; /* every request gets a 503 until proxy_admit */

    /* These three, and the observer's `undo`, may still be set until proxy_admit. */
    atomic_bool join_engine_spans;
    struct pinned_query pinned_query;
    struct replaced_route replaced_route;

    /* Removes X-Forwarded-Proto from remote callers' requests. The engine trusts that header from
     * tracecar's address, and would not have trusted it from theirs. */
    bool drops_remote_scheme;
    char *generate_id_prefix;

    size_t engine_slots;
    size_t max_queued;
    size_t max_body_bytes;
    bool limits_every_body; /* otherwise the limit is only for bodies that must be buffered */
    size_t max_buffered_bytes;
    size_t max_sessions;
    bool explain_cache;
    size_t max_fingerprint_bytes;
    int64_t engine_timeout_ns;
    int64_t drain_timeout_ns;
};

struct proxy_stats {
    size_t connections;
    size_t queued;
    size_t buffered_bytes;
    size_t refused_connections;
    size_t unparsed_requests;
    struct prompts_stats prompts;
    size_t skipped_prompts;
};

/* Borrows its arguments, and fills in the port if it was 0. Logs the cause of any failure. */
struct proxy *proxy_start(struct proxy_config *config, struct stash *stash,
                          struct record_sink sink);
/* Starts forwarding requests, if `awaits_engine` was set. */
void proxy_admit(struct proxy *proxy);
/* Stops accepting, and cuts whatever is still running at the drain timeout. Does not wait. */
void proxy_drain(struct proxy *proxy);
/* Waits for the drain to end. */
void proxy_wait(struct proxy *proxy);
void proxy_free(struct proxy *proxy);

/* Any thread. */
bool proxy_is_starting(const struct proxy *proxy);
bool proxy_is_draining(const struct proxy *proxy);
/* Returns once every request whose response has ended is published. */
void proxy_await_records(struct proxy *proxy);
struct proxy_stats proxy_stats(struct proxy *proxy);

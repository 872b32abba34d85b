/* The state that the files of the client's side share on one worker, and the callbacks through
 * which they reach the rest of the proxy. */
#pragma once

#include <stdatomic.h>

#include "http/request_head.h"
#include "lingering.h"
#include "proxy/front/config.h"
#include "refusal.h"

enum {
    /* A connection's memory pool is --max-header-size and this, for the index of the request's
     * headers and for the response's. */
    POOL_EXTRA_BYTES = 4 * 1024
};

struct client;
struct exchange;
struct exchange_host;

/* Receives the requests. Returning false from one of the first three closes the connection. */
struct request_handler {
    /* Sets the client's `exchange`, without which none of the others is called. */
    bool (*on_head)(struct exchange_host *host, struct client *client,
                    const struct request_head *head);
    bool (*on_upload)(struct exchange *exchange, struct text bytes);
    bool (*on_upload_end)(struct exchange *exchange);
    /* The client has hung up, or its socket is ready as client_watch asked. */
    void (*on_ready)(struct exchange *exchange);
    /* The 101 is out. `early` is what the client has sent since its head. */
    void (*on_upgrade)(struct exchange *exchange, struct text early);
    void (*on_failure)(struct exchange *exchange, struct failure failure);
    /* libmicrohttpd is done with the request, for whatever reason. */
    void (*on_end)(struct exchange *exchange);
};

/* Of all workers together. */
struct front_counts {
    atomic_size_t connections;
    atomic_size_t refused_connections;
    atomic_size_t unparsed_requests;
};

struct front {
    /* Set by the owner, and borrowed. */
    struct loop *loop;
    const struct front_config *config;
    struct front_counts *counts;
    const struct request_handler *handler;
    struct exchange_host *host;

    TAILQ_HEAD(, front_shard) shards; /* those with room come first */
    TAILQ_HEAD(, client) clients;
    struct lingering lingering;
    bool draining;
};

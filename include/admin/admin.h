/* The admin port: viewer, API, metrics, health, and the intake of the engine's spans. Its thread
 * answers health checks, and leaves whatever can take long to others. */
#pragma once

#include "admin/access.h"
#include "history/history.h"
#include "join/joiner.h"
#include "pipeline/pipeline.h"
#include "proxy/proxy.h"
#include "state/monitor.h"

struct admin_config {
    bool enabled;
    union address listen;
    bool may_move; /* to a free port, if that one is taken */
    bool only_takes_spans;
    bool takes_grpc;
    union address grpc_listen;
    struct access_config access;
    size_t max_connections;
    bool capture_content;
    struct slo slo;
    struct join_config join;
    size_t max_recent_requests;
    const struct observer_config *observer; /* with a proxy, for its allowances' metrics */

    /* Only for /api/about. */
    const union address *proxy_listen;
    const atomic_bool *joins_engine_spans;
    bool explain_cache;
    const char *data_dir;
    char **files;
    size_t file_count;
};

/* A route that needs one of these is not served without it. */
struct services {
    const struct admin_config *config; /* set by admin_start */
    const struct allowance *answers;   /* so are these, one for each lane */
    struct proxy *proxy;               /* with it come the next three */
    struct monitor *monitor;
    struct stash *stash;
    struct pipeline *pipeline;
    struct joiner *joiner;
    struct history *history;  /* with it comes the resource; each reader thread has a clone */
    struct work_meter *meter; /* set on a reader thread, for the work that its history cannot see */
    const struct resource *resource;
};

/* Borrows its arguments, and fills in the port if it was 0. Logs the cause of any failure. */
struct admin *admin_start(struct admin_config *config, struct services services);
/* Accepts NULL. */
void admin_stop(struct admin *admin);

/* The same for the intake over gRPC, which has the admin port's limits and access rules, and a
 * thread of its own. */
struct grpc_server *grpc_server_start(const struct admin_config *config, union address *address,
                                      struct joiner *joiner);
void grpc_server_stop(struct grpc_server *server);

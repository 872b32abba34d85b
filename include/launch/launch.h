/* Runs the engine as tracecar's child: `tracecar -- COMMAND`. All of it is for the main thread,
 * and it logs the cause of every failure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "engines/engine.h"
#include "http/pinned_query.h"
#include "proxy/engine/config.h"
#include "state/monitor.h"

struct launch_config {
    char **argv; /* NULL if there is no command */
    bool reporting;
    int64_t stop_timeout_ns;

    bool has_upstream;   /* the user's, so the engine stays where it is */
    int loopback_family; /* of that upstream, or AF_UNSPEC if it is not on loopback */
    const char *listen;  /* the user's, or NULL */
    bool takes_spans;
    bool asks_state;
};

/* What the command implies for tracecar's own settings. */
struct launch_plan {
    const struct engine *engine; /* NULL if the command is not a known one */
    char listen[272];            /* this and the next are empty if they are not implied */
    char upstream[32];
    bool hides_host; /* the engine checks Host on loopback, and did not at its public address */
    bool is_public;  /* callers that are not on loopback reach the engine on loopback */
    bool drops_remote_scheme;
    bool needs_usage;
    bool may_send_spans;
    bool sends_grpc;
};

struct span_intake {
    const char *address; /* HOST:PORT */
    const char *token;
};

/* What the proxy must do so that no caller can tell what was added to the command. */
struct launch_additions {
    struct undo_list undo;
    struct pinned_query pinned_query;
    struct replaced_route replaced_route;
};

/* `wait` returns after `ns` or when a child ends; false once tracecar is to stop. */
struct waiter {
    bool (*wait)(void *context, int64_t ns);
    void *context;
};

/* Asks the engine only what its address depends on. Call it before tracecar opens descriptors or
 * raises their limit. On failure it returns NULL, with tracecar's exit status. */
struct launch *launch_new(const struct launch_config *config, struct launch_plan *plan,
                          int *status);
/* Accepts NULL. */
void launch_free(struct launch *launch);

/* Asks which flags the installed version accepts, which can take minutes. False if tracecar is
 * to stop. */
MUST_CHECK bool launch_probe(struct launch *launch, const struct waiter *waiter,
                             bool *can_send_spans);
/* Adds them, and starts it. `intake` is NULL if the engine is not to send spans. */
MUST_CHECK bool launch_start(struct launch *launch, const struct span_intake *intake,
                             struct launch_additions *additions);
/* Once it has started. The texts last as long as `launch`. */
struct engine_start launch_describe(struct launch *launch);
/* False if the engine ended first, or tracecar is to stop. */
MUST_CHECK bool launch_await_answer(struct launch *launch, const struct upstream_config *upstream,
                                    const struct waiter *waiter);
/* Whether the engine and all of its processes are gone, and with what status. */
bool launch_has_ended(struct launch *launch, int *status);
/* Returns once they are. */
void launch_stop(struct launch *launch);

/* A WebSocket. To its handler it looks like any call: on_head with the engine's answer, the body
 * of a refusal, and on_done when it is over. After a 101, bytes pass untouched in both directions.
 */
#pragma once

#include "proxy/engine/upstream.h"
#include "proxy/front/client.h"
#include "turns.h"

/* As upstream_call. `authority` is the Host header. */
MUST_CHECK struct tunnel *tunnel_open(struct client *client, struct upstream *upstream,
                                      const char *authority, const struct upstream_request *request,
                                      struct call_handler *handler, struct failure *failure);
/* Closes both sides. No callback follows. */
void tunnel_free(struct tunnel *tunnel);

/* Borrows `turns`, and feeds it the bytes of both directions. */
void tunnel_on_upgraded(struct tunnel *tunnel, struct text early, struct turns *turns);
void tunnel_on_client_ready(struct tunnel *tunnel);

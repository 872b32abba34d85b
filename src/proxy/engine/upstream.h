/* The libcurl side: calls to the engine, each over a link, which is one reusable connection.
 *
 * A request that the engine may have begun is never sent again. So that this costs no failures,
 * a link is not reused while the engine may be about to close it. */
#pragma once

#include "http/failure.h"
#include "http/response_head.h"
#include "io/loop.h"
#include "proxy/engine/config.h"

/* Borrowed until the call ends. */
struct upstream_request {
    const char *method;
    const char *target;
    struct text fields;   /* as in fields.h */
    struct text body;     /* absent if the request has none */
    int64_t stated_bytes; /* of a body that the handler gives; UNKNOWN sends it in chunks */
    bool expects_stream;
};

/* on_head, on_body and give_body run inside libcurl, and must not call this module. */
struct call_handler {
    /* Optional. Called just before bytes are read, in time to prefetch the handler's state. */
    void (*on_readable)(struct call_handler *handler);
    void (*on_head)(struct call_handler *handler, const struct response_head *head);
    /* False leaves the bytes unread, and pauses the call until link_resume. */
    bool (*on_body)(struct call_handler *handler, struct text bytes);
    /* The link is no longer the caller's. `failure` is NULL if the response was complete. */
    void (*on_done)(struct call_handler *handler, const struct failure *failure);
    /* Optional, in place of the request's `body`. Returns how much it wrote: 0 at the end, or -1 to
     * pause until link_resume. */
    ssize_t (*give_body)(struct call_handler *handler, char *out, size_t max_bytes);
};

/* With `hides_loopback`, an engine on loopback sees the calls come from another of this host's
 * addresses, and so applies its rules for callers from outside. */
struct upstream *upstream_new(struct loop *loop, const struct upstream_config *config,
                              bool hides_loopback);
void upstream_free(struct upstream *upstream);

/* Returns NULL and sets `failure` if the call cannot start. No callback runs before it returns.
 * Without a `request` it only connects: after on_done with no failure, the link is still the
 * caller's, for link_send and link_receive. */
MUST_CHECK struct link *upstream_call(struct upstream *upstream,
                                      const struct upstream_request *request,
                                      struct call_handler *handler, struct failure *failure);
void link_resume(struct link *link);
/* True if no bytes are waiting to be read. */
bool link_is_quiet(const struct link *link);
/* Once the response has begun: true if the whole request is out, and its body can be freed. */
bool link_release_request(struct link *link);
/* Closes the connection at once. No callback follows. */
void link_close(struct link *link);

/* `task` is deferred whenever the connection becomes readable or writable. False if memory ran out.
 */
MUST_CHECK bool link_watch_raw(struct link *link, struct task *task);
/* The bytes moved, which is 0 if it would block, or -1 once the connection has ended. */
ssize_t link_send(struct link *link, struct text bytes);
ssize_t link_receive(struct link *link, char *bytes, size_t max_bytes);

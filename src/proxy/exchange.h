/* One HTTP attempt, from its head to its last byte.
 *
 * arrival.c and upload.c take the request in, dispatch.c sends it on, relay.c brings the response
 * back, and exchange.c has what all need: the states, and the way out of them when something fails.
 */
#pragma once

#include "body_pool.h"
#include "heap_trim.h"
#include "proxy/engine/upstream.h"
#include "proxy/front/reply.h"
#include "recording.h"
#include "slots.h"

/* What the exchanges of all workers share. */
struct traffic {
    struct recorder recorder;
    struct slots *slots; /* NULL without --engine-slots */
    atomic_size_t buffered_bytes;
    atomic_bool engine_starting;
    atomic_bool engine_unreachable;
};

/* What a worker lends to its exchanges. */
struct exchange_host {
    const struct proxy_config *config;
    struct traffic *traffic;
    struct loop *loop;
    struct upstream *upstream;
    struct upstream *remote_upstream; /* for callers that are not on loopback; may be the same */
    struct slot_mailbox mailbox;
    struct jobs jobs;
    struct spares spares;
    struct ebb ebb;
};

enum exchange_state {
    EXCHANGE_UPLOADING,
    EXCHANGE_READING, /* an job has its large body */
    EXCHANGE_QUEUED,
    EXCHANGE_CALLING, /* the engine has it */
    EXCHANGE_TUNNELING,
    EXCHANGE_FINISHED, /* nothing more from the engine; the client may still be reading */
};

struct exchange {
    struct exchange_host *host;
    struct client *client;
    enum exchange_state state; /* set only by exchange_enter */
    struct task task;
    struct recording recording;
    struct ticket ticket;
    int64_t unslotted_load; /* see slots_add_load */

    const char *method;
    struct buf fields; /* for the engine */
    struct buf body;
    struct shared_body *shared_body; /* in its place, once the diagnosis reads it too */
    size_t counted_bytes;            /* of the body, against --max-buffered-size */
    int64_t stated_bytes;            /* or UNKNOWN */
    bool has_body;
    bool may_pass_body;
    bool engine_awaits_body;
    bool call_may_be_over;
    bool wants_websocket;
    size_t response_room_bytes;
    struct engine_view engine_view;

    struct call_handler handler;
    struct link *link;
    struct tunnel *tunnel;
    struct turns *turns;
    struct timer silence;
    int64_t last_heard_ns;
    int64_t bytes_to_come; /* of a body whose length is stated, else UNKNOWN */
    size_t fresh_bytes;    /* of the body, read in this turn of the loop */
    bool awaits_lull;      /* the socket has not been empty since the first output */
    bool body_ended;
    const char *head_defect;
    struct reply reply;

    struct job reading;
    struct task upload_task;
};

/* exchange.c. Entering EXCHANGE_FINISHED closes whatever is open at the engine, and gives up the
 * slot. */
void exchange_enter(struct exchange *exchange, enum exchange_state state);
/* In any state. Publishes the record unless it is out, finishes, and tells the client: with an
 * answer if none has begun, or else by breaking the response. */
void exchange_fail(struct exchange *exchange, struct failure failure);
/* The same, for a request that is still arriving. Always false, so that the connection closes. */
bool exchange_refuse(struct exchange *exchange, struct failure failure);
void exchange_release_body(struct exchange *exchange);
/* Once the engine has accepted the request, or the client has left it there. */
void exchange_begin_diagnosis(struct exchange *exchange);

/* Whether the body goes to the engine as it comes. `body` is then only what is on its way. */
static inline bool exchange_passes_body(const struct exchange *exchange)
{
    return exchange->handler.give_body != NULL;
}

/* Has relay.c act on what has been noted, later in this turn of the loop. */
static inline void exchange_wake(struct exchange *exchange)
{
    loop_defer(exchange->host->loop, &exchange->task);
}

/* relay.c */
void relay_init(struct exchange *exchange);
void relay_watch_for_silence(struct exchange *exchange);

/* dispatch.c */
void dispatch_request(struct exchange *exchange);
void dispatch_on_slot_granted(struct ticket *ticket);

/* upload.c. False closes the connection. */
bool upload_begin(struct exchange *exchange, const struct request_head *head);
bool upload_add(struct exchange *exchange, struct text bytes);
bool upload_end(struct exchange *exchange);

/* arrival.c */
extern const struct request_handler arrival_handler;

/* One HTTP attempt, from its head to its last byte.
 * arrival.c and upload.c receive the request, dispatch.c sends it to the engine, and relay.c
 * relays the response. exchange.c has the state changes and the handling of failures. */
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

/* The resources of one worker, which its exchanges borrow. */
struct exchange_host {
    const struct proxy_config *config;
    struct traffic *traffic;
    struct loop *loop;
    struct upstream *upstream;
    struct upstream *remote_upstream; /* for callers that are not on loopback; may be the same */
    struct slot_mailbox mailbox;
    struct jobs jobs;
    struct body_pool body_pool;
    struct heap_trim heap_trim;
};

enum exchange_state {
    EXCHANGE_UPLOADING,
    EXCHANGE_READING, /* the job thread is parsing its large body */
    EXCHANGE_QUEUED,
    EXCHANGE_CALLING, /* the request has been sent to the engine */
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
    struct shared_body *shared_body; /* replaces `body` once the diagnosis reads it too */
    size_t counted_bytes;            /* of the body, against --max-buffered-size */
    int64_t stated_bytes;            /* or UNKNOWN */
    bool has_body;
    bool may_pass_body;
    bool engine_awaits_body; /* the call is paused until more of the body arrives */
    bool call_may_be_over;   /* the engine sent something during that pause */
    bool wants_websocket;
    bool is_replaced; /* see struct replaced_route */
    size_t response_room_bytes;
    struct engine_view engine_view;

    struct call_handler handler;
    struct link *link;
    struct tunnel *tunnel;
    struct turns *turns;
    struct timer silence;
    int64_t last_heard_ns;
    int64_t remaining_bytes; /* of a body whose length is stated, else UNKNOWN */
    size_t unchecked_bytes;  /* of the response, read since the last check for a backlog */
    bool has_backlog;        /* the socket has not been empty since the first output */
    bool body_ended;
    const char *head_defect;
    struct reply reply;

    struct job reading;
    struct task upload_task;
};

/* exchange.c. Entering EXCHANGE_FINISHED closes whatever is open at the engine, and gives up the
 * slot. */
void exchange_enter(struct exchange *exchange, enum exchange_state state);
/* May be called in any state. Publishes the record if that is still to do, finishes the exchange,
 * and tells the client: with an error response if none has begun, or else by breaking the response.
 */
void exchange_fail(struct exchange *exchange, struct failure failure);
/* As exchange_fail, for a request that is still arriving. Returns false, which a request handler
 * returns in turn to close the connection. */
bool exchange_refuse(struct exchange *exchange, struct failure failure);
/* Appends to `body`, and counts the bytes against --max-buffered-size. False if memory ran out. */
MUST_CHECK bool exchange_buffer_body(struct exchange *exchange, struct text bytes);
void exchange_release_body(struct exchange *exchange);
/* As client_await, but a response that is waiting to be read keeps its deadline. */
void exchange_await_upload(struct exchange *exchange, enum awaited awaited);
/* Call it once the engine has accepted the request, or the client has left while the engine had it.
 */
void exchange_begin_diagnosis(struct exchange *exchange);

/* Whether the body is passed through as it arrives. `body` then holds only the unsent bytes. */
static inline bool exchange_passes_body(const struct exchange *exchange)
{
    return exchange->handler.give_body != NULL;
}

/* Schedules relay.c to act on what the callbacks have noted, later in this turn of the loop. */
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

/* passthrough.c. False closes the connection. */
bool passthrough_begin(struct exchange *exchange, struct text bytes);
bool passthrough_add(struct exchange *exchange, struct text bytes);

/* arrival.c */
extern const struct request_handler arrival_handler;

/* Sends the request to the engine, once it has any slot that it needs. */
#include <errno.h>

#include "exchange.h"
#include "http/fields.h"
#include "tunnel.h"

static bool call_engine(struct exchange *exchange, struct buf *target, struct failure *failure)
{
    struct exchange_host *host = exchange->host;
    struct upstream *upstream =
        exchange->client->is_on_loopback ? host->upstream : host->remote_upstream;
    struct upstream_request request = {
        .method = exchange->method,
        .target = buf_string(target),
        .fields = buf_text(&exchange->fields),
        .body = exchange->has_body ? buf_text(&exchange->body) : NO_TEXT,
        .stated_bytes = exchange->stated_bytes,
        .expects_stream = exchange->recording.record->stream,
    };
    exchange->is_replaced = replaced_route_applies(&host->config->replaced_route,
                                                   text_of(exchange->method), buf_text(target));
    if (exchange->is_replaced) {
        request.method = "GET";
        request.body = NO_TEXT;
        request.stated_bytes = UNKNOWN;
    }
    if (!request.target || exchange->fields.error)
        *failure = failure_of_shortage(ENOMEM);
    else if (exchange->is_replaced && exchange_passes_body(exchange))
        *failure = failure_of(FAILURE_BODY_TOO_LARGE, "the settings are larger than 1 MiB");
    else if (exchange->wants_websocket)
        exchange->tunnel = tunnel_open(exchange->client, upstream, host->config->upstream.authority,
                                       &request, &exchange->handler, failure);
    else
        exchange->link = upstream_call(upstream, &request, &exchange->handler, failure);
    return exchange->link || exchange->tunnel;
}

/* Holding a slot proves that the engine has room only if all of the engine's work holds one. So
 * this counts work without a slot, and notes whether this request may still wait in the engine. */
static void add_load(struct exchange *exchange)
{
    struct slots *slots = exchange->host->traffic->slots;
    struct record *record = exchange->recording.record;
    if (!slots || record->type == REQUEST_OTHER)
        return;
    if (record->waited_for_slot) {
        enum slots_occupancy occupancy = slots_occupancy(slots, record->dispatch_ns);
        record->slot_was_doubtful = occupancy == SLOTS_OVERSUBSCRIBED;
        exchange->recording.shared_the_engine = occupancy == SLOTS_SHARED;
    }
    exchange->unslotted_load = record->waited_for_slot ? record->choices_per_prompt - 1 : 1;
    slots_add_load(slots, exchange->unslotted_load);
}

/* Returns the client's target if it goes unchanged. Otherwise writes the new one into `room`, and
 * returns that. */
static struct buf *target_for_engine(struct exchange *exchange, struct buf *room)
{
    const struct proxy_config *config = exchange->host->config;
    const char *prefix = config->upstream.path_prefix;
    struct buf *given = &exchange->client->target;
    struct text target = request_head_origin_form(buf_text(given));
    bool is_pinned = pinned_query_applies(&config->pinned_query, target);
    if (!is_pinned && (!prefix[0] || given->data[0] == '*'))
        return given;
    buf_puts(room, prefix);
    if (is_pinned)
        pinned_query_write(&config->pinned_query, target, room);
    else
        buf_add(room, target);
    return room;
}

static void dispatch(struct exchange *exchange, int64_t now_ns)
{
    exchange->recording.record->dispatch_ns = now_ns;
    add_load(exchange);
    exchange_enter(exchange, EXCHANGE_CALLING);
    correlate_for_engine(&exchange->recording, buf_text(&exchange->body), &exchange->fields);

    struct buf room = BUF(MAX_HEAD_BYTES), *target = target_for_engine(exchange, &room);
    struct failure failure;
    if (call_engine(exchange, target, &failure))
        relay_watch_for_silence(exchange);
    else
        exchange_fail(exchange, failure);
    buf_fini(&room);
    buf_fini(&exchange->fields);
}

static void ask_for_slot(struct exchange *exchange)
{
    struct record *record = exchange->recording.record;
    enum slots_admission admission = slots_enter(exchange->host->traffic->slots, &exchange->ticket);
    record->waited_for_slot = admission != SLOTS_QUEUE_FULL;
    if (admission != SLOTS_QUEUE_FULL)
        correlate_count_session_turn(&exchange->recording);
    if (admission == SLOTS_ADMITTED)
        dispatch(exchange, record->received_ns);
    else if (admission == SLOTS_QUEUED)
        exchange_enter(exchange, EXCHANGE_QUEUED);
    else
        exchange_fail(exchange, failure_of(FAILURE_QUEUE_FULL,
                                           "every engine slot is taken, and --max-queued (%zu) "
                                           "requests are waiting",
                                           exchange->host->config->max_queued));
}

void dispatch_request(struct exchange *exchange)
{
    struct recording *recording = &exchange->recording;
    if (exchange->host->traffic->engine_starting) {
        exchange_fail(exchange, failure_of(FAILURE_ENGINE_STARTING,
                                           "the engine is still starting; try again shortly"));
    } else if (exchange->host->traffic->slots && route_is_generation(recording->route)) {
        ask_for_slot(exchange);
    } else {
        correlate_count_session_turn(recording);
        dispatch(exchange, recording->record->received_ns);
    }
}

void dispatch_on_slot_granted(struct ticket *ticket)
{
    dispatch(OWNER_OF(ticket, struct exchange, ticket), clock_now_ns());
}

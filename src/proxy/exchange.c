#include "exchange.h"

#include <assert.h>

#include "observe/outcome.h"
#include "tunnel.h"

static inline bool may_enter(enum exchange_state from, enum exchange_state to)
{
    static const bool legal[EXCHANGE_FINISHED + 1][EXCHANGE_FINISHED + 1] = {
        [EXCHANGE_UPLOADING] = {[EXCHANGE_READING] = true,
                                [EXCHANGE_QUEUED] = true,
                                [EXCHANGE_CALLING] = true,
                                [EXCHANGE_FINISHED] = true},
        [EXCHANGE_READING] =
            {[EXCHANGE_QUEUED] = true, [EXCHANGE_CALLING] = true, [EXCHANGE_FINISHED] = true},
        [EXCHANGE_QUEUED] = {[EXCHANGE_CALLING] = true, [EXCHANGE_FINISHED] = true},
        [EXCHANGE_CALLING] = {[EXCHANGE_TUNNELING] = true, [EXCHANGE_FINISHED] = true},
        [EXCHANGE_TUNNELING] = {[EXCHANGE_FINISHED] = true},
    };
    return legal[from][to];
}

static void assert_invariants(const struct exchange *exchange)
{
    enum exchange_state state = exchange->state;
    assert(!exchange->link || (state == EXCHANGE_CALLING && !exchange->tunnel));
    assert(exchange->tunnel ? state == EXCHANGE_CALLING || state == EXCHANGE_TUNNELING
                            : state != EXCHANGE_TUNNELING);
    assert(state >= EXCHANGE_CALLING || exchange->reply.state == REPLY_UNSTARTED ||
           exchange->reply.state == REPLY_OVER);
    assert(state != EXCHANGE_QUEUED || exchange->recording.record->waited_for_slot);
    assert(state != EXCHANGE_FINISHED || (exchange->recording.published &&
                                          !exchange->counted_bytes && !exchange->silence.due_ns));
}

bool exchange_buffer_body(struct exchange *exchange, struct text bytes)
{
    exchange->counted_bytes += bytes.len;
    exchange->host->traffic->buffered_bytes += bytes.len;
    buf_add(&exchange->body, bytes);
    return !exchange->body.error;
}

void exchange_await_upload(struct exchange *exchange, enum awaited awaited)
{
    if (exchange->client->awaited != AWAIT_READER)
        client_await(exchange->client, awaited);
}

void exchange_release_body(struct exchange *exchange)
{
    if (exchange->counted_bytes)
        exchange->host->traffic->buffered_bytes -= exchange->counted_bytes;
    exchange->counted_bytes = 0;
    body_pool_take_back(&exchange->host->body_pool, &exchange->body);
    shared_body_release(exchange->shared_body);
    exchange->shared_body = NULL;
}

static void release_lent_body(void *body)
{
    shared_body_release_elsewhere(body);
}

void exchange_begin_diagnosis(struct exchange *exchange)
{
    struct recording *recording = &exchange->recording;
    struct diagnoser *diagnoser = recording->recorder->diagnoser;
    enum request_type type = recording->record->type;
    if (!diagnoser || (type != REQUEST_CHAT && type != REQUEST_TEXT_COMPLETION) ||
        !observer_request_may_reach(recording->observer, exchange->body.len, MIN_PROMPT_BODY_BYTES))
        return;
    exchange->shared_body = shared_body_new(&exchange->host->body_pool, &exchange->body);
    struct lent_body body = {0};
    if (exchange->shared_body)
        body = (struct lent_body){shared_body_text(exchange->shared_body), release_lent_body,
                                  shared_body_retain(exchange->shared_body)};
    recording->diagnosis = diagnosis_begin(diagnoser, recording->record, body,
                                           observer_request_encoding(recording->observer));
    if (recording->diagnosis)
        observer_digest_reply(recording->observer);
    else
        shared_body_release(body.owner);
}

static void leave_slots(struct exchange *exchange)
{
    if (exchange->recording.record->waited_for_slot)
        slots_leave(exchange->host->traffic->slots, &exchange->ticket);
}

static int64_t work_after_cancel_ns(const struct exchange *exchange)
{
    const struct record *record = exchange->recording.record;
    const struct engine *engine = exchange->host->config->observer.engine;
    return engine_work_after_cancel_ns(engine ? engine : record->resembled_engine, record);
}

/* Must come before the slot is released, so that its next holder sees any work that this request
 * has left running in the engine. */
static void remove_load(const struct exchange *exchange, bool was_cut)
{
    struct slots *slots = exchange->host->traffic->slots;
    const struct record *record = exchange->recording.record;
    if (!slots || !record->dispatch_ns || record->type == REQUEST_OTHER)
        return;
    if (record->outcome == OUTCOME_OK && record->slot_was_doubtful)
        slots_note_served(slots);
    else if (record->outcome != OUTCOME_OK && was_cut && work_after_cancel_ns(exchange))
        slots_note_abandoned(slots, record->end_ns + work_after_cancel_ns(exchange));
    slots_add_load(slots, -exchange->unslotted_load);
}

static void release_resources(struct exchange *exchange)
{
    bool was_cut = exchange->link != NULL;
    link_close(exchange->link);
    tunnel_free(exchange->tunnel);
    turns_free(exchange->turns);
    exchange->link = NULL;
    exchange->tunnel = NULL;
    exchange->turns = NULL;
    timers_disarm(&exchange->host->loop->timers, &exchange->silence);
    exchange_release_body(exchange);
    /* Some clients read no response until they have sent the whole body, so keep reading it. */
    if (exchange->client->is_uploading)
        client_resume(exchange->client);
    remove_load(exchange, was_cut);
    leave_slots(exchange);
}

void exchange_enter(struct exchange *exchange, enum exchange_state state)
{
    const struct record *record = exchange->recording.record;
    assert_invariants(exchange);
    assert(may_enter(exchange->state, state));
    exchange->state = state;
    if (state == EXCHANGE_QUEUED)
        recording_enter_phase(&exchange->recording, PHASE_QUEUE, record->received_ns);
    else if (state == EXCHANGE_CALLING)
        recording_enter_phase(&exchange->recording, outcome_phase(record), record->dispatch_ns);
    else if (state == EXCHANGE_FINISHED)
        release_resources(exchange);
    assert_invariants(exchange);
}

static void answer(struct exchange *exchange, const struct failure *failure, bool closes)
{
    const struct recording *recording = &exchange->recording;
    struct reply *reply = &exchange->reply;
    buf_clear(&reply->fields);
    /* An id that is too long may be the very reason for a refusal. */
    correlate_for_client(recording,
                         closes ? recording->record->request_id : buf_text(&recording->request_id),
                         &reply->fields);
    if (closes) {
        refusal_send(exchange->client->watch.fd, failure, buf_text(&reply->fields));
        reply->state = REPLY_ABORTED;
    } else {
        failure_write(failure, &reply->fields, &reply->pending);
        reply_start(reply, failure->status, (int64_t)reply->pending.len);
        reply_end(reply, REPLY_COMPLETE);
    }
}

void exchange_fail(struct exchange *exchange, struct failure failure)
{
    struct reply *reply = &exchange->reply;
    bool can_answer = failure.status && reply->state == REPLY_UNSTARTED;
    bool was_uploading = exchange->state == EXCHANGE_UPLOADING && !exchange->client->suspended;
    if (exchange->state == EXCHANGE_READING)
        jobs_cancel(&exchange->host->jobs, &exchange->reading);
    /* Another worker may write to the record of a waiting ticket, so leave the queue before
     * publishing. A request that holds a slot keeps it until the call to the engine is closed. */
    if (exchange->state == EXCHANGE_QUEUED)
        leave_slots(exchange);
    if (can_answer && !exchange->recording.published)
        exchange->recording.record->status = failure.status;
    if (failure.kind == FAILURE_CLIENT_LEFT && exchange->link &&
        !exchange->recording.record->engine_status)
        exchange_begin_diagnosis(exchange);
    turns_fail(exchange->turns, &failure);
    ending_by_failure(&exchange->recording, &failure);
    if (exchange->state != EXCHANGE_FINISHED)
        exchange_enter(exchange, EXCHANGE_FINISHED);

    if (can_answer)
        answer(exchange, &failure, was_uploading || failure.aborts_connection);
    if (failure.aborts_connection) {
        reply_abort(reply);
    } else if (was_uploading) {
        client_close_lingering(exchange->client);
    } else {
        reply_end(reply, REPLY_BROKEN);
        exchange_wake(exchange);
    }
}

bool exchange_refuse(struct exchange *exchange, struct failure failure)
{
    exchange_fail(exchange, failure);
    return false;
}

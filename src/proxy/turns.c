#include "turns.h"

#include <assert.h>
#include <stdlib.h>

#include "base/skim.h"
#include "http/websocket.h"
#include "observe/condenser.h"

enum {
    MAX_OPEN_TURNS = 64,
    MAX_NAME_BYTES = 256,
    MAX_ESCAPE_BYTES = 6, /* the longest JSON escape for one byte of text */
    SWITCHING_PROTOCOLS = 101,
};

/* The limit on a condensed message. A request may hold far more long strings than a reply. */
static const size_t max_message_bytes = 16 * MIB;

/* An event's type, or a `stream_id`, which is empty for the default lane. */
struct decoded_name {
    char bytes[MAX_NAME_BYTES];
    size_t len;
};

struct websocket_turn {
    struct recording recording;
    struct decoded_name lane;
    bool has_begun; /* the engine has announced its response */
    bool is_steered;
    TAILQ_ENTRY(websocket_turn) order;
};

struct direction {
    struct turns *turns;
    struct websocket_reader reader;
    struct condenser message;
    int64_t began_ns; /* 0 between messages */
};

struct turns {
    const struct recording *connection;
    struct slots *slots;
    struct route route;
    struct direction from[SIDE_COUNT];
    int64_t now_ns;
    TAILQ_HEAD(, websocket_turn) open; /* oldest first */
    size_t open_count;
    bool has_had_turn;
    bool is_over;
    bool
        has_other_request; /* a message other than a turn is open, and an error may be its answer */
    bool has_had_error;

    /* A steered response may be followed by one that the client did not ask for. */
    int64_t successor_ns;
    struct decoded_name successor_lane;
};

static struct text decode_name(struct decoded_name *name, struct text json)
{
    name->len = skim_decode(json, name->bytes, sizeof(name->bytes));
    return (struct text){name->bytes, name->len};
}

static bool names_equal(const struct decoded_name *a, const struct decoded_name *b)
{
    return a->len == b->len && memcmp(a->bytes, b->bytes, a->len) == 0;
}

static struct websocket_turn *find_in_lane(struct websocket_turn *from,
                                           const struct decoded_name *lane)
{
    while (from && !names_equal(&from->lane, lane))
        from = TAILQ_NEXT(from, order);
    return from;
}

static void remove_turn(struct turns *turns, struct websocket_turn *turn)
{
    TAILQ_REMOVE(&turns->open, turn, order);
    turns->open_count--;
    if (!turns->open_count)
        turns->has_other_request = false;
    slots_add_load(turns->slots, -1);
    recording_fini(&turn->recording);
    free(turn);
}

/* Without a failure, the open turns get no record. */
static void end_all(struct turns *turns, const struct failure *failure)
{
    turns->is_over = true;
    for (struct websocket_turn *turn = TAILQ_FIRST(&turns->open), *next; turn; turn = next) {
        next = TAILQ_NEXT(turn, order);
        if (failure)
            ending_by_failure(&turn->recording, failure);
        else
            recording_withdraw(&turn->recording);
        remove_turn(turns, turn);
    }
}

/* NULL if there is no room for it. */
static struct websocket_turn *open_turn(struct turns *turns, const struct decoded_name *lane,
                                        struct buf *request, int64_t arrival_ns,
                                        int64_t received_ns)
{
    if (turns->open_count >= MAX_OPEN_TURNS)
        return NULL;
    struct websocket_turn *turn = calloc(1, sizeof(*turn));
    if (!turn || !recording_init(&turn->recording, turns->connection->recorder, arrival_ns)) {
        free(turn);
        return NULL;
    }
    struct recording *recording = &turn->recording;
    struct record *record = recording->record;
    turn->lane = *lane;
    TAILQ_INSERT_TAIL(&turns->open, turn, order);
    turns->open_count++;
    slots_add_load(turns->slots, 1);

    correlate_turn(recording, turns->connection, &turns->route, !turns->has_had_turn);
    turns->has_had_turn = true;
    record->received_ns = record->dispatch_ns = received_ns;
    record->status = record->engine_status = recording->relayed_status = SWITCHING_PROTOCOLS;
    if (!recording_open(recording))
        return NULL;
    observer_read_request(recording->observer, request);
    correlate_count_session_turn(recording);
    recording_enter_phase(recording, PHASE_WAITING, received_ns);
    observer_read_header(recording->observer, TEXT("content-type"), TEXT("application/x-ndjson"));
    observer_begin_reply(recording->observer, 200);
    return turn;
}

/* This and the functions below return false once messages can no longer be matched to turns. */
static bool read_request(struct turns *turns, struct buf *message, int64_t began_ns)
{
    struct text type, stream_id, generate;
    struct decoded_name lane;
    SKIM_FIELDS(buf_text(message), SKIM(type), SKIM(stream_id), SKIM(generate));
    if (!skim_string_is(type, "response.create")) {
        turns->has_other_request = true;
        return true;
    }
    decode_name(&lane, stream_id);
    struct websocket_turn *turn = open_turn(turns, &lane, message, began_ns, turns->now_ns);
    if (!turn)
        return false;
    turn->recording.record->generated_nothing = text_is(generate, "false");
    return true;
}

static bool observe_event(struct turns *turns, struct websocket_turn *turn, struct buf *event,
                          bool is_error)
{
    /* The observer reads one event from each line. In JSON, a line break is only ever a space. */
    for (char *at = event->data; (at = memchr(at, '\n', event->len - (size_t)(at - event->data)));)
        *at = ' ';
    buf_putc(event, '\n');
    recording_observe(&turn->recording, buf_text(event), turns->now_ns);
    if (is_error)
        ending_by_engine(&turn->recording, false);
    if (!turn->recording.published)
        return !event->error;

    bool has_two_successors = turn->is_steered && turns->successor_ns;
    if (turn->is_steered) {
        turns->successor_ns = turns->now_ns;
        turns->successor_lane = turn->lane;
    }
    remove_turn(turns, turn);
    return !has_two_successors;
}

static bool read_error(struct turns *turns, struct websocket_turn *turn, struct buf *event)
{
    struct text status, sequence_number;
    SKIM_FIELDS(buf_text(event), SKIM(status), SKIM(sequence_number));
    turns->has_had_error = true;
    if (!turn) {
        if (!turns->open_count)
            turns->has_other_request = false;
        return true;
    }
    /* An error without a sequence number may be the refusal of a later message instead. */
    bool has_later = turn->has_begun && find_in_lane(TAILQ_NEXT(turn, order), &turn->lane);
    if (!sequence_number.data && (has_later || turns->has_other_request))
        return false;

    struct recording *recording = &turn->recording;
    int64_t code = skim_count(status);
    if (!turn->has_begun && code >= 400 && code <= 599)
        recording->record->status = recording->record->engine_status = recording->relayed_status =
            (int)code;
    return observe_event(turns, turn, event, true);
}

static bool read_event(struct turns *turns, struct buf *event)
{
    struct text type, stream_id;
    struct decoded_name decoded, lane;
    if (!SKIM_FIELDS(buf_text(event), SKIM(type), SKIM(stream_id)))
        return false;
    type = decode_name(&decoded, type);
    decode_name(&lane, stream_id);
    struct websocket_turn *turn = find_in_lane(TAILQ_FIRST(&turns->open), &lane);
    bool expects_successor = turns->successor_ns && names_equal(&turns->successor_lane, &lane);
    bool is_running = turn && turn->has_begun;

    if (text_is(type, "error"))
        return read_error(turns, turn, event);
    if (text_starts_with(type, TEXT("response.steer."))) {
        if (is_running && text_is(type, "response.steer.accepted"))
            turn->is_steered = true;
        else if (expects_successor)
            turns->successor_ns = 0;
        return true;
    }
    if (text_is(type, "response.created")) {
        if (expects_successor) {
            int64_t since_ns = turns->successor_ns;
            turns->successor_ns = 0;
            turn = turn ? NULL : open_turn(turns, &lane, &BUF(0), since_ns, since_ns);
        }
        if (!turn || is_running)
            return false;
        turn->has_begun = true;
    } else if (!is_running) {
        /* A response can fail before it is announced, or be declared failed after its error. */
        if (turn && text_is(type, "response.failed") && !turns->has_had_error)
            return observe_event(turns, turn, event, true);
        return !text_is(type, "response.completed") && !text_is(type, "response.incomplete") &&
               !text_ends_with(type, TEXT(".delta"));
    }
    return observe_event(turns, turn, event, false);
}

static void on_piece(struct websocket_reader *reader, struct text piece)
{
    struct direction *from = OWNER_OF(reader, struct direction, reader);
    struct turns *turns = from->turns;
    struct buf *message = &from->message.kept;
    if (turns->is_over)
        return;
    if (!from->began_ns)
        from->began_ns = turns->now_ns;
    if (piece.data) {
        condenser_add(&from->message, piece);
        return;
    }
    bool is_matched;
    if (message->error)
        is_matched = false;
    else if (from == &turns->from[SIDE_CLIENT])
        is_matched = read_request(turns, message, from->began_ns);
    else
        is_matched = read_event(turns, message);
    if (!is_matched)
        end_all(turns, NULL);
    condenser_reset(&from->message);
    from->began_ns = 0;
}

struct turns *turns_new(const struct recording *connection, struct text response_fields,
                        struct slots *slots)
{
    const struct observer_config *config = &connection->recorder->config->observer;
    struct text model;
    const struct route *route = route_find(TEXT("POST"), connection->record->path, &model);
    bool may_be_compressed;
    if (!route || !text_ends_with(text_of(route->name), TEXT("/responses")) ||
        !websocket_is_readable(response_fields, &may_be_compressed))
        return NULL;
    struct turns *turns = malloc(sizeof(*turns));
    if (!turns)
        return NULL;
    *turns = (struct turns){.connection = connection, .slots = slots, .route = *route};
    turns->route.streams_by_default = true;
    TAILQ_INIT(&turns->open);
    size_t max_text_bytes = config->capture_content ? config->max_content_bytes : 0;
    for (struct direction *from = turns->from; from < turns->from + SIDE_COUNT; from++) {
        *from = (struct direction){
            turns, .reader = {.on_piece = on_piece, .may_be_compressed = may_be_compressed}};
        condenser_init(&from->message, MAX_LABEL_BYTES + MAX_ESCAPE_BYTES * max_text_bytes);
        from->message.kept = BUF_WITHIN(max_message_bytes, config->reading_allowance);
    }
    return turns;
}

void turns_free(struct turns *turns)
{
    if (!turns)
        return;
    assert(turns->is_over && !turns->open_count);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        websocket_reader_fini(&turns->from[side].reader);
        condenser_fini(&turns->from[side].message);
    }
    free(turns);
}

void turns_read(struct turns *turns, enum side sender, struct text bytes)
{
    if (!turns || turns->is_over)
        return;
    struct websocket_reader *reader = &turns->from[sender].reader;
    turns->now_ns = clock_now_ns();
    if (websocket_read(reader, bytes))
        end_all(turns, NULL);
    else if (reader->closed) /* the other side may well be the first to close its socket */
        turns_close(turns, sender);
}

void turns_note_blocked(struct turns *turns, bool blocked)
{
    if (!turns)
        return;
    struct websocket_turn *turn;
    TAILQ_FOREACH(turn, &turns->open, order) {
        if (blocked)
            recording_pause(&turn->recording);
        else if (turn->recording.paused_since_ns)
            recording_resume(&turn->recording);
    }
}

void turns_fail(struct turns *turns, const struct failure *failure)
{
    if (turns)
        end_all(turns, failure);
}

void turns_close(struct turns *turns, enum side closer)
{
    struct failure failure =
        closer == SIDE_CLIENT ? failure_client_left()
                              : failure_of(FAILURE_ENGINE_BROKE, "the engine closed the WebSocket");
    turns_fail(turns, &failure);
}

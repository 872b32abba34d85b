/* The Responses API over a WebSocket: each `response.create` and the events that answer it are a
 * turn, with a recording of its own. This only looks at what the tunnel relays.
 *
 * Turns with the same `stream_id` are answered in order, and their events echo it. Once traffic
 * cannot be read or does not fit that rule, nothing more is recorded, not even the open turns:
 * any figure could be another turn's. */
#pragma once

#include "recording.h"
#include "slots.h"

enum side {
    SIDE_CLIENT,
    SIDE_ENGINE,
    SIDE_COUNT,
};

/* For a connection whose 101 response had these fields. Returns NULL if it has no turns to read,
 * and the other functions accept NULL. Borrows `connection`, and `slots`, which may be NULL. */
struct turns *turns_new(const struct recording *connection, struct text response_fields,
                        struct slots *slots);
/* Once turns_fail or turns_close has been called. */
void turns_free(struct turns *turns);

/* Call it before relaying the bytes, so that a turn's record is published before the client has its
 * last event. */
void turns_read(struct turns *turns, enum side sender, struct text bytes);
/* Whether the engine is being left unread because the client is slow. */
void turns_note_blocked(struct turns *turns, bool blocked);
/* The first of these to be called ends the open turns. */
void turns_fail(struct turns *turns, const struct failure *failure);
void turns_close(struct turns *turns, enum side closer);

/* Learns the engine's keep-alive behaviour from the idle connections that it closes. A close that
 * races with our next request would look like a crash, and that request could not be sent again. */
#pragma once

#include <stdbool.h>

#include "io/clock.h"

/* llama.cpp closes a connection right after a stream, although it advertises keep-alive. So such a
 * connection has a cooldown of this length before it is reused. */
#define KEEP_ALIVE_COOLDOWN_NS (100 * MILLISECOND_NS)

/* Starts zeroed. */
struct keep_alive {
    int64_t closes_after_ns; /* the engine's idle timeout; 0 if none has been seen */
    bool closes_after_streams;
    unsigned survived_cooldowns;
};

void keep_alive_note_close(struct keep_alive *keep_alive, bool carried_stream, int64_t idle_ns);
void keep_alive_note_open(struct keep_alive *keep_alive, int64_t idle_ns);
/* A connection that carried a stream was still open after its cooldown. */
void keep_alive_note_survived_cooldown(struct keep_alive *keep_alive);

/* Whether a connection that carried a stream needs a cooldown before it is used again. */
bool keep_alive_needs_cooldown(const struct keep_alive *keep_alive);
/* Whether a connection that has been idle for this long is safely within the engine's timeout. */
bool keep_alive_allows_reuse(const struct keep_alive *keep_alive, int64_t idle_ns);

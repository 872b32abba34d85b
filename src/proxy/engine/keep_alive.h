/* When the engine closes connections, learnt from those that were idle at the time. A close that
 * crosses our next request would look like a crash, and that request could not be sent again. */
#pragma once

#include <stdbool.h>

#include "io/clock.h"

/* llama.cpp closes right after a stream while advertising keep-alive. */
#define LINK_REST_NS (100 * MILLISECOND_NS)

/* Zeroed, it knows nothing. */
struct habits {
    int64_t closes_after_ns; /* of idleness; 0 if it has not been seen to */
    bool closes_after_streams;
    unsigned survived_rests;
};

void habits_note_close(struct habits *habits, bool carried_stream, int64_t idle_ns);
void habits_note_open(struct habits *habits, int64_t idle_ns);
/* A connection that carried a stream was still open after its rest. */
void habits_note_rested(struct habits *habits);

/* Whether a connection that carried a stream has to rest before it is used again. */
bool habits_need_rest(const struct habits *habits);
/* Whether one that has been idle so long is clear of the engine's timeout. */
bool habits_allow(const struct habits *habits, int64_t idle_ns);

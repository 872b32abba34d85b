/* Rebuilds a trace's conversation from its captured turns, each of which resends the history. */
#pragma once

#include "base/buf.h"
#include "base/queue.h"

/* Writes {"messages", "turns", "truncated"} for a queue of span groups. False if memory ran
 * out. */
MUST_CHECK bool conversation_write(struct buf *out, const struct queue *groups, bool lost_turns);

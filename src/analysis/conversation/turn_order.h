/* Puts the turns of a trace in the order in which they happened.
 *
 * They may come from several replicas or runs, so the only clock that they share is Unix time. That
 * can differ between hosts, or step. So a turn also comes after the one whose messages and reply it
 * sends back unchanged, whatever their times say. */
#pragma once

#include "message.h"

struct turn_order {
    struct ordered_turn *turns;
    size_t count;
    size_t next; /* the turns before this one have been handed out */
};

/* Borrows the chats and completions among a queue of span groups. False if memory ran out. */
MUST_CHECK bool turn_order_init(struct turn_order *order, const struct queue *groups);
void turn_order_fini(struct turn_order *order);
/* Call it at most `count` times. Parsing a turn's input is costly and is needed to place the turn,
 * so the caller gets that too, and releases it. It is NULL if memory ran out. */
const struct span_group *turn_order_next(struct turn_order *order, json_t **input);

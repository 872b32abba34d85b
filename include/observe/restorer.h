/* Takes out of a reply what an engine's flag added to it, where tracecar added that flag.
 *
 * Such additions lie in two small members, `usage` and `metrics`, of a whole reply or of an event,
 * or of the `message`, `delta` or `response` that an event wraps. Only those are held, so a reply
 * of any size passes as it comes. */
#pragma once

#include "engines/undo.h"

struct restorer {
    const struct undo_list *undo;
    const struct record *record;
    struct buf bytes; /* what is released, then what is held */

    size_t depth;
    size_t watched_depth; /* of the object whose members' names are read; 0 if there is none */
    bool is_in_string;
    bool is_escaped;
    bool is_in_wrapper; /* the member in hand is a message, a delta or a response */
    bool is_holding;
    size_t held_at;          /* the start of the member in hand, with any comma before it */
    const char *member_name; /* once that is known to be one to edit */
    size_t value_offset;     /* from `held_at` */
};

/* Borrows both. */
void restorer_init(struct restorer *restorer, const struct undo_list *undo,
                   const struct record *record);
void restorer_fini(struct restorer *restorer);
/* Returns what to relay, which is valid until the next call, or absent if memory ran out. Nothing
 * is held back after the last bytes. */
struct text restorer_pass(struct restorer *restorer, struct text bytes, bool is_streamed,
                          bool is_last);

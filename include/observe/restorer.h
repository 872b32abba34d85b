/* Removes from a reply what was added to it by an engine's flag that tracecar turned on.
 *
 * Such additions are in two small members, `usage` and `metrics`. Those belong to a whole reply, to
 * an event, or to the `message`, `delta` or `response` that an event wraps. Only they are held
 * back, so a reply of any size is relayed as it arrives. */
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
    bool is_in_wrapper; /* the current member is a message, a delta or a response */
    bool is_holding;
    size_t held_at;          /* the start of the current member, with any comma before it */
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

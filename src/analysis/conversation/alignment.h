/* Finds an earlier turn's messages in a later one, whose client may have edited, dropped or
 * inserted some. */
#pragma once

#include "message.h"

#define NO_MATCH SIZE_MAX

struct sent_message {
    json_t *message;
    uint64_t hash;
};

/* The messages of one turn, in order. */
struct thread {
    struct sent_message *messages;
    size_t count;
};

/* Sets `matches[i]` to the index in `earlier` of message i of `later`, or to NO_MATCH. A match
 * whose hash differs is an edit. Returns a score of similarity, which is 0 for unrelated threads.
 */
size_t alignment_match(struct thread earlier, struct thread later, size_t *matches);

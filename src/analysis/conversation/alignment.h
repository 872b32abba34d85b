/* Finds an earlier turn's messages in a later one, whose client may have edited, dropped or
 * inserted some. */
#pragma once

#include "message.h"

#define NO_MATCH SIZE_MAX

struct sent_message {
    json_t *message;
    uint64_t hash;
};

struct thread {
    struct sent_message *messages;
    size_t count;
};

/* Writes, for each of `later`, its place in `earlier` or NO_MATCH. A match with another hash is an
 * edit. Returns how alike the two are: 0 for unrelated. */
size_t threads_align(struct thread earlier, struct thread later, size_t *matches);

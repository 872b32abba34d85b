/* The staged close of RFC 9112, 9.6, which nginx calls a lingering close. Closing a socket that has
 * unread input resets it, and the client then loses the response that it was just sent. So the
 * input is read and discarded until the client stops sending. */
#pragma once

#include "io/loop.h"

/* One worker's sockets that are being closed. */
struct lingering {
    struct loop *loop;
    TAILQ_HEAD(, lingering_socket) all; /* oldest first */
    size_t count;
    size_t max_count; /* past this many, the oldest is closed at once */
};

void lingering_init(struct lingering *lingering, struct loop *loop, size_t max_count);
/* Takes `fd`. Does nothing if it is -1. */
void lingering_close(struct lingering *lingering, int fd);
/* Closes every socket at once. More may be added afterwards. */
void lingering_abort_all(struct lingering *lingering);

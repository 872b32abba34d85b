/* The sockets that were opened while making one connection. libcurl 7.88 to 8.1 closes those that
 * it abandons without calling the close callback, and any thread may then reuse their descriptors.
 */
#pragma once

#include "base/buf.h"

/* A zeroed one is empty. */
struct opened_sockets {
    struct buf identities;
};

/* False, with errno set, if it cannot be noted. */
MUST_CHECK bool opened_sockets_add(struct opened_sockets *opened, int fd);
/* Returns the descriptor that still refers to the same socket, or -1. Leaves `opened` empty. */
int opened_sockets_take_open(struct opened_sockets *opened);
/* Closes nothing. */
void opened_sockets_fini(struct opened_sockets *opened);

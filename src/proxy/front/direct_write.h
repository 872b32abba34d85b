/* Writes a stream's chunks straight to the client's socket while libmicrohttpd has the connection
 * suspended, which saves resuming it for every event.
 *
 * This is outside libmicrohttpd's documented contract. It rests on two facts: the content reader
 * is called only when all earlier output has been sent, and a chunked response keeps no position
 * that its last chunk depends on. --direct-writes=false turns it off, and the end-to-end tests
 * run both ways. */
#pragma once

#include "client.h"

/* Appends `bytes` as one HTTP chunk. */
void direct_write_add_chunk(struct buf *pending, struct text bytes);
/* Sends what the socket will take; false if the client has gone. With `more_follows`, the kernel
 * keeps it back, to leave in one packet with what is written next. */
MUST_CHECK bool direct_write_flush(struct client *client, struct buf *pending, bool more_follows);

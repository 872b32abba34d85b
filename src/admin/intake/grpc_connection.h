/* One sender's HTTP/2 connection, on nghttp2. */
#pragma once

#include "admin/handlers.h"
#include "io/loop.h"

/* What the connections of one listener share. */
struct grpc_connections {
    struct loop loop;
    struct services services;
    LIST_HEAD(, grpc_connection) all;
    size_t count;
    size_t buffered_bytes;
};

/* Takes `fd`, and closes it if memory ran out. */
void grpc_connection_open(struct grpc_connections *connections, int fd, const union address *peer);
void grpc_connections_close(struct grpc_connections *connections);

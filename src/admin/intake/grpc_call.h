/* One call of OTLP's Export over gRPC, apart from the HTTP/2 that carries it. */
#pragma once

#include "intake.h"
#include "otlp/grpc.h"

/* Once its answer's status is not 200, it is refused and takes nothing more. */
struct grpc_call {
    const struct services *services;
    const union address *peer;
    size_t *buffered_bytes;
    struct answer answer; /* if all goes well, its body is the framed response */
    struct buf body;
    char prefix[GRPC_PREFIX_BYTES];
    size_t prefix_len;
    int64_t timeout_ns; /* UNKNOWN if the sender set none */
    bool is_grpc;
    bool is_export;
    bool is_gzipped;
    struct buf authorization;
    struct buf authority;
    struct buf compression;
};

/* `buffered_bytes` counts the bytes of all calls together. */
void grpc_call_init(struct grpc_call *call, const struct services *services,
                    const union address *peer, size_t *buffered_bytes);
void grpc_call_fini(struct grpc_call *call);

void grpc_call_add_header(struct grpc_call *call, struct text name, struct text value);
void grpc_call_end_headers(struct grpc_call *call);
void grpc_call_add_data(struct grpc_call *call, struct text bytes);
/* Hands the batch to the joiner. */
void grpc_call_end(struct grpc_call *call);
/* Frees the batch, and returns the status to answer with. */
enum grpc_status grpc_call_finish(struct grpc_call *call);

/* Reads the messages of one direction of a WebSocket (RFC 6455, with RFC 7692's compression),
 * wherever the reads happen to split them. It holds no payload, only zlib's window. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

/* Limits the work that a small compressed message can cause. */
#define MAX_INFLATED_MESSAGE_BYTES (32 * MIB)

enum {
    MAX_FRAME_HEAD_BYTES = 14
};

/* The owner sets the first two members, and zeroes the rest. */
struct websocket_reader {
    /* Gets each message in pieces, unmasked and inflated, and then absent text for its end. */
    void (*on_piece)(struct websocket_reader *reader, struct text piece);
    bool may_be_compressed;

    bool closed; /* a Close frame has come, and nothing after it is read */
    enum error error;
    uint8_t head[MAX_FRAME_HEAD_BYTES];
    size_t head_len;
    uint64_t payload_bytes;
    uint64_t payload_read;
    bool in_message;
    bool is_compressed;
    size_t inflated_bytes;
    struct z_stream_s *zlib;
};

/* Whether frames can be read under these response fields, and if so whether they may be compressed.
 */
bool websocket_is_readable(struct text response_fields, bool *may_be_compressed);

/* After an error, which stays, nothing more is read. */
MUST_CHECK enum error websocket_read(struct websocket_reader *reader, struct text bytes);
void websocket_reader_fini(struct websocket_reader *reader);

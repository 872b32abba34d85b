#define ZLIB_CONST

#include "http/websocket.h"

#include <stdlib.h>
#include <zlib.h>

#include "http/fields.h"

enum {
    /* The first byte. */
    IS_LAST = 0x80,
    IS_COMPRESSED = 0x40,
    RESERVED_BITS = 0x30,
    OPCODE_BITS = 0x0f,
    IS_CONTROL = 0x08,
    /* The second. */
    IS_MASKED = 0x80,
    LENGTH_BITS = 0x7f,
    LENGTH_IN_2_BYTES = 126,
    LENGTH_IN_8_BYTES = 127,

    MASK_BYTES = 4,
    PIECE_BYTES = 4096,
};

enum opcode {
    CONTINUATION = 0,
    BINARY = 2,
    CLOSE = 8,
    PONG = 10,
};

bool websocket_is_readable(struct text response_fields, bool *may_be_compressed)
{
    struct text name, list;
    *may_be_compressed = false;
    while (fields_next(&response_fields, &name, &list)) {
        while (list.len && text_is_nocase(name, "sec-websocket-extensions")) {
            struct text extension = text_split(&list, ',');
            if (!text_is_nocase(text_trim(text_split(&extension, ';')), "permessage-deflate"))
                return false;
            *may_be_compressed = true;
        }
    }
    return true;
}

static size_t length_bytes(const uint8_t *head)
{
    int code = head[1] & LENGTH_BITS;
    if (code == LENGTH_IN_8_BYTES)
        return 8;
    return code == LENGTH_IN_2_BYTES ? 2 : 0;
}

static bool has_head(const struct websocket_reader *reader)
{
    const uint8_t *head = reader->head;
    return reader->head_len >= 2 &&
           reader->head_len == 2 + length_bytes(head) + (head[1] & IS_MASKED ? MASK_BYTES : 0);
}

static enum error start_zlib(struct websocket_reader *reader)
{
    if (reader->zlib)
        return NO_ERROR;
    /* The largest window, kept between messages, can inflate under any negotiated parameters. */
    reader->zlib = calloc(1, sizeof(*reader->zlib));
    if (!reader->zlib)
        return ERROR_NO_MEMORY;
    if (inflateInit2(reader->zlib, -MAX_WBITS) != Z_OK)
        return ERROR_NO_MEMORY;
    return NO_ERROR;
}

static enum error begin_frame(struct websocket_reader *reader)
{
    const uint8_t *head = reader->head;
    int opcode = head[0] & OPCODE_BITS;
    bool is_compressed = head[0] & IS_COMPRESSED;
    reader->payload_read = 0;
    reader->payload_bytes = length_bytes(head) ? 0 : head[1] & LENGTH_BITS;
    for (size_t i = 0; i < length_bytes(head); i++)
        reader->payload_bytes = reader->payload_bytes << 8 | head[2 + i];

    if (head[0] & RESERVED_BITS)
        return ERROR_CORRUPT;
    if (opcode & IS_CONTROL) {
        if (opcode > PONG || is_compressed || !(head[0] & IS_LAST) || length_bytes(head))
            return ERROR_CORRUPT;
        reader->closed = opcode == CLOSE;
        return NO_ERROR;
    }
    if (opcode == CONTINUATION)
        return reader->in_message && !is_compressed ? NO_ERROR : ERROR_CORRUPT;
    if (opcode > BINARY || reader->in_message || (is_compressed && !reader->may_be_compressed))
        return ERROR_CORRUPT;
    reader->in_message = true;
    reader->is_compressed = is_compressed;
    reader->inflated_bytes = 0;
    return is_compressed ? start_zlib(reader) : NO_ERROR;
}

static enum error inflate_piece(struct websocket_reader *reader, struct text packed)
{
    z_stream *zlib = reader->zlib;
    char plain[PIECE_BYTES];
    zlib->next_in = (const Bytef *)packed.data;
    zlib->avail_in = (uInt)packed.len;
    do {
        zlib->next_out = (Bytef *)plain;
        zlib->avail_out = sizeof(plain);
        int result = inflate(zlib, Z_SYNC_FLUSH);
        size_t len = sizeof(plain) - zlib->avail_out;
        if (result == Z_STREAM_END) /* RFC 7692, 7.2.3.4: more may follow a final block */
            inflateResetKeep(zlib);
        else if (result != Z_OK && result != Z_BUF_ERROR)
            return result == Z_MEM_ERROR ? ERROR_NO_MEMORY : ERROR_CORRUPT;
        reader->inflated_bytes += len;
        if (reader->inflated_bytes > MAX_INFLATED_MESSAGE_BYTES)
            return ERROR_TOO_LARGE;
        if (len)
            reader->on_piece(reader, (struct text){plain, len});
    } while (zlib->avail_in || !zlib->avail_out);
    return NO_ERROR;
}

/* Takes one piece off `rest`. */
static enum error read_payload(struct websocket_reader *reader, struct text *rest)
{
    uint64_t at = reader->payload_read, left = reader->payload_bytes - at;
    struct text piece = {rest->data, rest->len < PIECE_BYTES ? rest->len : PIECE_BYTES};
    if (piece.len > left)
        piece.len = (size_t)left;
    *rest = text_after(*rest, piece.len);
    reader->payload_read += piece.len;
    if (reader->head[0] & IS_CONTROL)
        return NO_ERROR;

    char unmasked[PIECE_BYTES];
    if (reader->head[1] & IS_MASKED) {
        const uint8_t *mask = reader->head + reader->head_len - MASK_BYTES;
        for (size_t i = 0; i < piece.len; i++)
            unmasked[i] = (char)(piece.data[i] ^ mask[(at + i) % MASK_BYTES]);
        piece.data = unmasked;
    }
    if (reader->is_compressed)
        return inflate_piece(reader, piece);
    reader->on_piece(reader, piece);
    return NO_ERROR;
}

static enum error end_frame(struct websocket_reader *reader)
{
    reader->head_len = 0;
    if (reader->head[0] & IS_CONTROL || !(reader->head[0] & IS_LAST))
        return NO_ERROR;
    reader->in_message = false;
    /* The sender leaves out the end of the empty block that flushed the message. */
    enum error error =
        reader->is_compressed ? inflate_piece(reader, TEXT("\0\0\xff\xff")) : NO_ERROR;
    if (!error)
        reader->on_piece(reader, NO_TEXT);
    return error;
}

enum error websocket_read(struct websocket_reader *reader, struct text bytes)
{
    while (bytes.len && !reader->error && !reader->closed) {
        if (has_head(reader)) {
            reader->error = read_payload(reader, &bytes);
        } else {
            reader->head[reader->head_len++] = (uint8_t)bytes.data[0];
            bytes = text_after(bytes, 1);
            if (!has_head(reader))
                continue;
            reader->error = begin_frame(reader);
        }
        if (!reader->error && reader->payload_read == reader->payload_bytes)
            reader->error = end_frame(reader);
    }
    return reader->error;
}

void websocket_reader_fini(struct websocket_reader *reader)
{
    if (reader->zlib)
        inflateEnd(reader->zlib);
    free(reader->zlib);
    reader->zlib = NULL;
}

#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Frames HTTP/1.1 requests or responses from well-behaved peers, split anywhere. */

struct bytes {
    const char *data;
    size_t length;
};

enum http_state {
    HTTP_START_LINE,
    HTTP_HEADERS,
    HTTP_CONTENT,
    HTTP_CHUNK_SIZE,
    HTTP_CHUNK_END,
    HTTP_TRAILERS,
    HTTP_COMPLETE,
};

/* Starts zeroed. Lines are cut to fit: only their beginnings matter here. */
struct http_reader {
    enum http_state state;
    bool chunked;
    bool expects_continue;
    size_t content_left; /* of the body, or of the current chunk */
    size_t line_length;
    char line[80];
    char start_line[80]; /* this and the next are valid until the next message begins */
    char traceparent[56];
};

enum http_event {
    HTTP_NEEDS_INPUT,
    HTTP_GOT_BODY,
    HTTP_GOT_END,
};

/* Consumes `input` up to the next event. On HTTP_GOT_BODY, `body` is a part of the input. */
enum http_event http_next(struct http_reader *reader, struct bytes *input, struct bytes *body);

/* How many of the next bytes are body, and so will not be looked at. */
size_t http_body_ahead(const struct http_reader *reader);

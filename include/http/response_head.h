/* The engine's status and headers, read line by line. A zeroed one is ready to use. */
#pragma once

#include "http/location.h"

enum {
    /* Unless --max-header-size is larger. libcurl has its own limit of 100 KiB for one line. */
    MAX_RESPONSE_HEAD_BYTES = 256 * KIB
};

struct response_head {
    int status;
    struct buf fields;      /* as in fields.h */
    int64_t content_length; /* once complete; UNKNOWN if not stated, or if chunked */
    bool chunked;
    bool has_connection;
    bool has_other_coding; /* in Transfer-Encoding, though none is ever asked for */
    bool is_stream;        /* of events, or at least of unknown length */
    bool complete;
};

/* `line` may keep its ending. Interim responses other than 101 are skipped, and so are trailers. */
void response_head_add_line(struct response_head *head, struct text line);
/* Appends the fields for the client, except the request's ids and the body's length. */
void response_head_forward(const struct response_head *head, const struct engine_view *engine,
                           struct buf *fields);

/* What a framer returns for each stretch of a reply's bytes that it consumes. */
#pragma once

#include "observe/condenser.h"

enum frame_kind {
    FRAME_NONE,   /* in the middle of something */
    FRAME_FILLER, /* a comment or blank line between events */
    FRAME_EVENT,
};

struct frame {
    enum frame_kind kind;
    size_t consumed;
    struct text data; /* of an event; absent if it was too large even when condensed */
    bool named_error; /* SSE: "event: error", or an "error" field */
    bool lost_items;
};

/* The event that `document` has collected. */
static inline struct frame frame_from_document(struct condenser *document, size_t consumed,
                                               bool named_error)
{
    document->delivered = true;
    return (struct frame){
        .kind = FRAME_EVENT,
        .consumed = consumed,
        .data = condenser_text(document),
        .named_error = named_error,
        .lost_items = document->lost_items,
    };
}

/* Where finished records go. */
#pragma once

#include "record/span_group.h"

/* Called on a worker thread, before the client has the end of its response, or else soon after by
 * the cache diagnosis. It borrows the record, takes the content, and must not wait for anything. */
struct record_sink {
    void (*publish)(void *context, struct record *record, struct content *content);
    void *context;
    /* Optional. An inference request has arrived, and is the only one in flight. */
    void (*note_arrival)(void *context);
};

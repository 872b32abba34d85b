/* For --request-usage: makes a stream that was asked for usage look like one that was not. Each
 * event is held until it is known not to be the extra one. */
#pragma once

#include "frame.h"
#include "reading.h"

struct usage_filter {
    struct buf bytes; /* what is released, then any held finish, then the current event */
    size_t released_bytes;
    size_t event_start;
    size_t fingerprint_at; /* in the held finish */
    bool passing_long_event;
    bool removed_up_to_cr; /* so an LF that comes next is the removed event's too */
    bool has_seen_event;
    bool moves_fingerprint; /* known of the engine, or shown by the first event */
    bool usage_is_forced;   /* so the client would have got it anyway */
};

/* The ceiling is never reached: the buffer holds one read, and what was held back. */
#define USAGE_FILTER ((struct usage_filter){.bytes = BUF(GIB)})

/* Before each read: forgets what was released. */
void usage_filter_begin(struct usage_filter *filter);
/* `bytes` made up `frame`, which `reading` has just read. */
void usage_filter_add(struct usage_filter *filter, const struct reading *reading,
                      const struct frame *frame, struct text bytes);
void usage_filter_release_all(struct usage_filter *filter);
void usage_filter_release_whole_events(struct usage_filter *filter);
/* Absent if memory ran out. */
struct text usage_filter_released(const struct usage_filter *filter);

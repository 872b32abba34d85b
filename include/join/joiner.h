/* Moves the engine's own span trees into their callers' traces. Any thread may call it.
 *
 * Only a tree's root names its request, and it usually ends, and so arrives, last. The other
 * spans wait for it. */
#pragma once

#include "metrics/exposition.h"
#include "otlp/request_reader.h"
#include "stash/stash.h"

struct join_config {
    bool enabled;
    bool holds_unsampled;           /* holds their spans until it is known whether they are kept */
    atomic_bool engine_samples_all; /* known beforehand to send spans for unsampled callers */
    char *id_attributes;            /* comma-separated */
    int64_t hold_ns;
    int64_t wait_ns;
    size_t max_held_bytes;
    size_t max_request_bytes;
};

/* `add` borrows the group. */
struct span_sink {
    void (*add)(void *context, struct span_group *group);
    void *context;
};

struct amender;

/* The amender, which may be NULL, is shown every span of a known request, and is ticked. */
struct joiner *joiner_new(const struct join_config *config, struct stash *stash,
                          struct span_sink sink, struct amender *amender);
/* Starts the thread that calls joiner_tick. Logs the cause of any failure. */
MUST_CHECK bool joiner_start(struct joiner *joiner);
/* Accepts NULL. Passes on whatever is still held. */
void joiner_free(struct joiner *joiner);

void joiner_add(struct joiner *joiner, const struct engine_span *span, int64_t now_ns);
/* Spans with links wait for this, since their batch may hold the trees that they link to. */
void joiner_end_batch(struct joiner *joiner, size_t rejected_spans);
/* Passes on the spans that have waited long enough for their root. */
void joiner_tick(struct joiner *joiner, int64_t now_ns);
/* Accepts NULL, for which it writes zeros. */
void joiner_expose(struct joiner *joiner, struct exposition *exposition);

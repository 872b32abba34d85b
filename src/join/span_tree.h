/* Carries findings up the engine's span trees, whose spans arrive in any order. Not thread-safe.
 *
 * A span's findings go to its nearest ancestor that has not arrived, and travel on when that one
 * does. Our own span for the request never arrives, so they gather there. Spans that --keep may
 * want travel with them. */
#pragma once

#include "span_figures.h"
#include "stash/stash.h"

struct awaited; /* the amender's */

/* What has gathered under a span that has not arrived. */
struct gathering {
    struct findings findings;
    struct queue spans;
    struct awaited *request; /* if set, the lineage keeps the gathering until it is released */
};

/* It remembers a span for `keep_ns`, and findings for as long as their trace is in the stash. */
struct lineage *lineage_new(struct stash *stash, int64_t keep_ns, size_t max_bytes);
/* Accepts NULL. Every claim must have been released. */
void lineage_free(struct lineage *lineage);

/* Returns the gathering that the span changed, or NULL. It retains `undecided`, which may be NULL,
 * if there is room. */
struct gathering *lineage_add(struct lineage *lineage, const struct span_id *id,
                              const struct span_link *parent, const struct findings *findings,
                              struct span_group *undecided, int64_t now_ns);
/* The caller releases it. NULL once there are no more. */
struct span_group *lineage_take_span(struct lineage *lineage, struct gathering *gathering);
size_t lineage_span_count(const struct lineage *lineage);
/* NULL if memory ran out, or if an engine's span has that id. */
struct gathering *lineage_claim(struct lineage *lineage, const struct span_link *span,
                                struct awaited *request);
void lineage_release(struct lineage *lineage, struct gathering *gathering);
void lineage_trim(struct lineage *lineage, int64_t now_ns);

/* Adds up the figures of an engine's spans, which arrive in any order. Not thread-safe.
 *
 * A span's figures are added to its nearest ancestor that has not arrived, and move up again when
 * that one does. Our own span for the request never arrives, so all of them end up there. Spans
 * that --keep may want move up in the same way. */
#pragma once

#include "span_figures.h"
#include "stash/stash.h"

struct held_request; /* the amender's */

/* The figures and spans below a span that has not arrived. */
struct subtree_figures {
    struct span_figures figures;
    struct queue spans;
    struct held_request *request; /* if set, the tree keeps the subtree until it is released */
};

/* It remembers a span for `keep_ns`, and figures for as long as their trace is in the stash. */
struct span_tree *span_tree_new(struct stash *stash, int64_t keep_ns, size_t max_bytes);
/* Accepts NULL. Every claim must have been released. */
void span_tree_free(struct span_tree *tree);

/* Returns the subtree that the span changed, or NULL. It retains `undecided`, which may be NULL,
 * if there is room. */
struct subtree_figures *span_tree_add(struct span_tree *tree, const struct span_id *id,
                                      const struct span_link *parent,
                                      const struct span_figures *figures,
                                      struct span_group *undecided, int64_t now_ns);
/* The caller releases it. NULL once there are no more. */
struct span_group *span_tree_take_span(struct span_tree *tree, struct subtree_figures *subtree);
size_t span_tree_span_count(const struct span_tree *tree);
/* NULL if memory ran out, or if an engine's span has that id. */
struct subtree_figures *span_tree_claim(struct span_tree *tree, const struct span_link *span,
                                        struct held_request *request);
void span_tree_release(struct span_tree *tree, struct subtree_figures *subtree);
void span_tree_trim(struct span_tree *tree, int64_t now_ns);

/* The traces that have been deleted. Spans can come, or be found worth keeping, after their trace
 * has gone, so whatever is about to be stored or exported is first looked up here. A request that
 * arrives after a deletion begins a new trace, even if it has the same id.
 *
 * Any thread may call it. */
#pragma once

#include "record/span_group.h"
#include "stash/stash.h"

/* Borrows the stash. NULL if memory ran out. */
struct deletions *deletions_new(struct stash *stash);
/* Accepts NULL. */
void deletions_free(struct deletions *deletions);

/* Records the deletion, and locks out every other thread until deletions_unlock. Meanwhile the
 * caller removes the trace from memory, disk and export, and no span of it can slip in. */
void deletions_lock_and_add(struct deletions *deletions, const struct trace_id *id);
/* Marks the group, which may be NULL, if it belongs to a deleted trace. No deletion happens until
 * deletions_unlock, so the caller can store and export the group meanwhile. */
void deletions_lock_and_check(struct deletions *deletions, struct span_group *group);
void deletions_unlock(struct deletions *deletions);

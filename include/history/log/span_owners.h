/* Makes a request count once when several files hold it. The first file that claims a span id owns
 * it from then on, and the others leave that request out.
 *
 * The ids are in a temporary SQLite database, which moves to a file when it outgrows a fixed amount
 * of memory. Any thread may claim. */
#pragma once

#include "history/source.h"

enum span_claim {
    SPAN_OWNED,
    SPAN_DUPLICATE,
    SPAN_CLAIM_FAILED,
};

/* Holds one reference. NULL if memory ran out. */
struct span_owners *span_owners_new(void);
/* Both accept NULL. */
struct span_owners *span_owners_retain(struct span_owners *owners);
void span_owners_release(struct span_owners *owners);

/* A zero id is owned by every source that has it. A failure sets the problem of `asker`, which
 * is `owner` or a clone of it. */
enum span_claim span_owners_claim(struct span_owners *owners, const struct source *owner,
                                  struct source *asker, const struct span_id *id);

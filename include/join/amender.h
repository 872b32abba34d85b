/* Amends finished requests with the phases in the engine's spans. Any thread may call it.
 *
 * It takes records from the proxy, and passes them to the pipeline. A request is shown at once; its
 * log line, metrics and export wait while its spans can be expected and would change them. */
#pragma once

#include "join/joiner.h"
#include "pipeline/pipeline.h"

/* Borrows its arguments. NULL if memory ran out. */
struct amender *amender_new(const struct join_config *config, struct stash *stash,
                            struct pipeline *pipeline);
/* Accepts NULL. Settles whatever is still waiting. */
void amender_free(struct amender *amender);

/* A record_sink's `publish`; `context` is the amender. */
void amender_publish(void *context, struct record *record, struct content *content);
/* `parent` is where the span hangs in the caller's trace. `undecided` is the span to export if
 * --keep later keeps its request, or NULL. It is borrowed. */
void amender_add(struct amender *amender, const struct engine_span *span,
                 const struct span_link *parent, struct span_group *undecided, int64_t now_ns);

/* What became of the undecided spans; the rest were dropped. */
struct undecided_counts {
    size_t held;
    size_t kept_moved;
    size_t kept_in_place;
};

/* Accepts NULL. */
struct undecided_counts amender_count_undecided(struct amender *amender);
/* Settles and forgets what has waited long enough. */
void amender_tick(struct amender *amender, int64_t now_ns);
/* Accepts NULL, for which it writes zeros. */
void amender_expose(struct amender *amender, struct exposition *exposition);

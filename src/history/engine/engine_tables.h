/* The tables of runs and samples, and the statements that change them. A stamp is a reading of the
 * age clock. After a false, the database's `problem` says why. */
#pragma once

#include "engine_change.h"
#include "history/disk/age_clock.h"
#include "history/disk/database.h"

#define ENGINE_FILE "engine.db"
/* Those that hold a struct engine_run. */
#define ENGINE_RUN_COLUMNS                                                                  \
    "id, kind, instance, address, version, slots, context_tokens, kv_tokens, block_tokens," \
    " prefix_caching, start_unix_ns, end_unix_ns, ending, exit_status, oom_kills, settings"

extern const struct database_layout engine_tables_layout;

MUST_CHECK bool engine_tables_apply(struct database *database, const struct engine_change *change,
                                    int64_t stamp_ns);

struct engine_removal {
    struct expiry expiry;
    struct span_id kept_run; /* it stays, whatever its age */
    int max_samples;
};

/* Removes the oldest run if it has expired and has no samples left, or else those of the oldest
 * samples that have expired. */
MUST_CHECK bool engine_tables_remove_oldest(struct database *database,
                                            const struct engine_removal *removal,
                                            bool *has_removed);

/* What differs between two starts of an engine. */
#pragma once

#include <jansson.h>

#include "record/engine_state.h"

/* Zeroed, the runs are not known. */
struct run_changes {
    const struct engine_run *runs[2];
    /* Maps each name to its two values, in an array: its settings, which are false where they were
     * not given, and then the engine's limits, kind and version, where both runs have them. */
    json_t *changed;
    json_t *hidden; /* the names of the settings that both have, without their values */
    bool has_settings;
};

/* Borrows the runs. False if memory ran out; finish it either way. */
MUST_CHECK bool run_changes_init(struct run_changes *changes, const struct engine_run *before,
                                 const struct engine_run *after);
void run_changes_fini(struct run_changes *changes);
/* Writes a JSON object, or null if the runs are not known. */
void run_changes_write(struct buf *out, const struct run_changes *changes);

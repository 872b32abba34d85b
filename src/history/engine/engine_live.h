/* What a running sidecar's engine_history gives to its reader. */
#pragma once

#include "history/disk/database.h"
#include "history/engine_history.h"

struct engine_write_status {
    bool is_stuck;     /* then reading would hang too */
    char problem[128]; /* why writing fails, or empty */
};

/* Has all that is queued written now, and waits a second at most for that. */
struct engine_write_status engine_history_catch_up(struct engine_history *history);
/* NULL if it is in memory. */
const char *engine_history_dir(const struct engine_history *history);
/* The database in memory, which may not be open yet. Nothing is written until it is unlocked. */
struct database *engine_history_lock_memory(struct engine_history *history);
void engine_history_unlock_memory(struct engine_history *history);

/* Keeps an engine's runs and samples: in a data directory, or else the latest ones in memory. A
 * thread of its own does the writing. What a failing disk leaves no room to queue is lost. */
#pragma once

#include "history/disk/data_dir.h"
#include "record/engine_state.h"

/* Borrows `dir`, which may be NULL, and does not touch the disk. NULL if memory or threads ran out.
 */
struct engine_history *engine_history_start(struct data_dir *dir, int64_t retention_ns);
/* Starts the last write, and does not wait for it. This and engine_history_stop accept NULL. */
void engine_history_begin_stop(struct engine_history *history);
/* Waits until the deadline, and for a second at most. False if the disk is stuck: the thread then
 * still uses `dir`. */
MUST_CHECK bool engine_history_stop(struct engine_history *history, int64_t deadline_ns);

/* Any thread may call the rest. They copy their arguments, and never wait for the disk. */

/* Inserts the run, or updates the one with its id. Put a run before its samples and models. */
void engine_history_put_run(struct engine_history *history, const struct engine_run *run);
void engine_history_add_sample(struct engine_history *history, struct span_id run,
                               const struct engine_sample *sample);
void engine_history_add_models(struct engine_history *history, struct span_id run, int64_t unix_ns,
                               const struct loaded_models *models);

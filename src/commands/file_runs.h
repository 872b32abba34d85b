/* Finds the engine's runs in the data directories among a command's FILE arguments. */
#pragma once

#include "history/engine_sources.h"

/* Fills an empty `runs` as engine_sources_runs does, and the caller gives it to kept_runs_free.
 * Prints why any may be missing. False if memory ran out, after printing that. */
MUST_CHECK bool file_runs_read(char **paths, size_t count, const struct filter *filter,
                               size_t limit, struct queue *runs);

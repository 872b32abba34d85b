/* A data directory that is read together with files that may hold the same requests. */
#pragma once

#include "history/log/span_owners.h"

/* Whether any two of the directories have requests of one instance, and overlap in time. If not,
 * they share no request, and need no unique source, which is far slower to read. */
bool unique_source_is_needed(struct source *const *directories, size_t count);

/* Gives those of the directory's requests and spans that it owns. Takes `directory`, even if memory
 * runs out, and retains `owners`. */
struct source *unique_source_new(struct source *directory, struct span_owners *owners);

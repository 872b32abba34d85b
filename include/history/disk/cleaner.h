/* A sidecar applies --retention to its own data directory. This thread removes the default
 * directories of engines that no longer run, each once all of it is past its own retention. */
#pragma once

#include "history/disk/data_dir.h"

/* Borrows `own`, which may be NULL. NULL if memory or threads ran out. */
struct cleaner *cleaner_start(struct data_dir *own);
/* Accepts NULL. False if the disk is stuck at the deadline: the thread then still uses `own`. */
MUST_CHECK bool cleaner_stop(struct cleaner *cleaner, int64_t deadline_ns);

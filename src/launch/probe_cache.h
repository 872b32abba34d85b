/* Keeps what the probes learn from one start to the next. An answer is a file, named by the hash of
 * everything that it depends on, so it is never out of date: after a change it is just not found.
 * If nothing can be kept, the next start asks again. */
#pragma once

#include "base/buf.h"

/* Fills an empty `answer`. False, and leaves it empty, if there is none. */
bool probe_cache_read(struct text question, struct buf *answer);
/* Also removes the answers that have not been read for a month. */
void probe_cache_write(struct text question, struct text answer);
void probe_cache_remove(struct text question);

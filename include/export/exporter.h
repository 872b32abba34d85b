/* Sends the backlog to the collector in batches, on a thread of its own. */
#pragma once

#include "export/backlog.h"

/* Borrows its arguments. */
struct exporter *exporter_start(const struct exporter_config *config,
                                const struct resource *resource, struct backlog *backlog);
/* Both accept NULL. After the first, and backlog_begin_stop, what is queued is sent until the
 * deadline. The second waits for that, and is false, freeing nothing, if the disk is stuck. */
void exporter_begin_stop(struct exporter *exporter, int64_t deadline_ns);
MUST_CHECK bool exporter_free(struct exporter *exporter, int64_t deadline_ns);

/* For any thread. Accepts NULL, for which it writes zeros. */
void exporter_expose(struct exporter *exporter, struct exposition *exposition);

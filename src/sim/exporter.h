/* Sends the spans that have ended, once a second, from its own thread. */
#pragma once

#include "record/span.h"

struct sim_exporter *sim_exporter_new(const char *endpoint, bool is_grpc);

/* Any thread; copies `span`, and drops it if the batch is full. */
void sim_exporter_submit(struct sim_exporter *exporter, struct span *span);

/* Sends the last batch, and reports losses. Accepts NULL. */
void sim_exporter_free(struct sim_exporter *exporter);

#pragma once

#include "otlp.h"

#include <stdbool.h>

/* Sends the spans that have ended, once a second, from its own thread. */
struct sim_exporter;

struct sim_exporter *exporter_new(const char *endpoint, bool is_grpc);

/* Any thread; copies `span`, and drops it if the batch is full. */
void exporter_submit(struct sim_exporter *exporter, const struct sim_span *span);

/* Sends the last batch, and reports losses. Accepts NULL. */
void exporter_free(struct sim_exporter *exporter);

/* The metrics of requests, by operation, provider and model. Any thread may call it. */
#pragma once

#include "analysis/summary/slo.h"
#include "metrics/exposition.h"

/* Borrows `slo`. */
struct metrics *metrics_new(size_t max_models, const struct slo *slo);
void metrics_free(struct metrics *metrics);
void metrics_add(struct metrics *metrics, const struct record *record);
/* False if memory ran out. */
MUST_CHECK bool metrics_expose(struct metrics *metrics, struct exposition *exposition);

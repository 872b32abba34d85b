/* The latest samples, from which a record gets those of its own time. No I/O. */
#pragma once

#include "record/engine_conditions.h"

enum {
    RING_SAMPLES = 1024 /* at least eight minutes of them */
};

/* A zeroed one is empty. */
struct sample_ring {
    struct engine_sample samples[RING_SAMPLES];
    size_t added;
};

void sample_ring_add(struct sample_ring *ring, const struct engine_sample *sample);
/* Sets the conditions that samples show, for the time from `start_ns` to `end_ns`. */
void sample_ring_describe(const struct sample_ring *ring, int64_t start_ns, int64_t end_ns,
                          struct engine_conditions *conditions);

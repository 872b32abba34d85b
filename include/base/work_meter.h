/* How a long computation reports its progress, and learns that it should stop. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What work that was stopped gives as the cause of its failure. */
#define WORK_STOPPED "the question was stopped before it was answered"

struct work_meter {
    /* Told of each piece of work by the bytes that it reads. False once the work should stop. */
    bool (*count)(struct work_meter *meter, size_t bytes);
};

/* With a NULL meter, the work never stops. */
static inline bool work_meter_count(struct work_meter *meter, size_t bytes)
{
    return !meter || meter->count(meter, bytes);
}

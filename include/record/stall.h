/* Every stream has a longest gap between two outputs. A stall is one that stands out. */
#pragma once

#include "base/units.h"

enum {
    MAX_STALLS = 16
};

#define MIN_STALL_NS (50 * MILLISECOND_NS)

struct stall {
    int64_t start_ns;
    int64_t length_ns;
};

/* Zeroed, it has seen none. */
struct gaps {
    int64_t count;
    int64_t pauses; /* gaps of 1 ms or more; shorter ones lie within a burst */
    int64_t total_ns;
    size_t kept;
    struct stall longest[MAX_STALLS]; /* the longest first */
};

void stall_add_gap(struct gaps *gaps, struct stall gap);
/* How many of `longest` are stalls. Each step of the engine gives every choice an output. */
size_t stall_count_in_gaps(const struct gaps *gaps, int64_t choices);

/* Rough medians of many samples, each known by a hash. They are true to about 12%. */
#pragma once

#include "base/buf.h"

enum {
    MEDIAN_SLOTS = 8192, /* half are used; samples beyond those are left out */
    MEDIAN_BUCKETS = 192,
};

struct median_sample {
    uint64_t key;
    uint64_t count;
    uint64_t marked; /* the caller's own count */
    double median;   /* set by medians_finish */
    uint32_t buckets[MEDIAN_BUCKETS];
};

/* Zeroed, it is empty. */
struct rough_medians {
    struct median_sample *slots[MEDIAN_SLOTS];
    size_t count;
};

/* Ignores a value that is not positive. False if memory ran out. */
MUST_CHECK bool medians_add(struct rough_medians *medians, uint64_t key, double value,
                            bool is_marked);
void medians_finish(struct rough_medians *medians);
/* NULL if it has no values. */
const struct median_sample *medians_find(const struct rough_medians *medians, uint64_t key);
void medians_fini(struct rough_medians *medians);

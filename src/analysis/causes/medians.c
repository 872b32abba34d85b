#include "medians.h"

#include <math.h>
#include <stdlib.h>

/* Each power of two has four buckets of equal width. */
enum {
    STEPS = 4,
    LOWEST_EXPONENT = -24,
};

static size_t slot_of(const struct rough_medians *medians, uint64_t key)
{
    size_t slot = key % MEDIAN_SLOTS;
    while (medians->slots[slot] && medians->slots[slot]->key != key)
        slot = (slot + 1) % MEDIAN_SLOTS;
    return slot;
}

static int bucket_of(double value)
{
    int exponent;
    double fraction = frexp(value, &exponent);
    int bucket = (exponent - LOWEST_EXPONENT) * STEPS + (int)((2 * fraction - 1) * STEPS);
    if (bucket < 0)
        return 0;
    return bucket < MEDIAN_BUCKETS ? bucket : MEDIAN_BUCKETS - 1;
}

static double middle_of(int bucket)
{
    int exponent = bucket / STEPS + LOWEST_EXPONENT;
    return ldexp((1 + (bucket % STEPS + 0.5) / STEPS) / 2, exponent);
}

bool medians_add(struct rough_medians *medians, uint64_t key, double value, bool is_marked)
{
    if (!isfinite(value) || value <= 0)
        return true;
    struct median_sample **slot = &medians->slots[slot_of(medians, key)];
    if (!*slot) {
        if (medians->count == MEDIAN_SLOTS / 2)
            return true;
        *slot = calloc(1, sizeof(**slot));
        if (!*slot)
            return false;
        (*slot)->key = key;
        medians->count++;
    }
    (*slot)->count++;
    (*slot)->marked += is_marked;
    (*slot)->buckets[bucket_of(value)]++;
    return true;
}

void medians_finish(struct rough_medians *medians)
{
    for (size_t slot = 0; slot < MEDIAN_SLOTS; slot++) {
        struct median_sample *sample = medians->slots[slot];
        uint64_t seen = 0;
        for (int bucket = 0; sample && bucket < MEDIAN_BUCKETS && 2 * seen < sample->count;
             bucket++) {
            seen += sample->buckets[bucket];
            sample->median = middle_of(bucket);
        }
    }
}

const struct median_sample *medians_find(const struct rough_medians *medians, uint64_t key)
{
    return medians->slots[slot_of(medians, key)];
}

void medians_fini(struct rough_medians *medians)
{
    for (size_t slot = 0; slot < MEDIAN_SLOTS; slot++)
        free(medians->slots[slot]);
}

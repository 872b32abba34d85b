#include "analysis/summary/selection.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_HELD = 256 * 1024,
    /* The first pass counts 1,024 buckets to each doubling from 2^-20 to 2^20. That is where times
     * in seconds and numbers of tokens lie; any others only take more passes. */
    FIRST_BUCKETS = 40 * 1024,
    FIRST_SHIFT = 52 - 10,
    LATER_BUCKETS = 4096,
};

static const double first_bucket_base = 0x1p-20;
static const uint64_t sign_bit = UINT64_C(1) << 63;

/* A whole number that sorts as the value does. */
static uint64_t key_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    return bits & sign_bit ? ~bits : bits | sign_bit;
}

static double value_of(uint64_t key)
{
    uint64_t bits = key & sign_bit ? key & ~sign_bit : ~key;
    double value;
    memcpy(&value, &bits, sizeof(value));
    return value;
}

/* Moves the values that are less than `limit` to the front, and returns their number. It has no
 * branch on a value, since half of those would be mispredicted. */
static inline size_t partition(double *values, size_t count, double limit, bool or_equal)
{
    size_t front = 0;
    for (size_t i = 0; i < count; i++) {
        double value = values[i];
        values[i] = values[front];
        values[front] = value;
        front += or_equal ? value <= limit : value < limit;
    }
    return front;
}

struct quickselect {
    double *values;
    const size_t *ranks;
    size_t rank_count;
    uint64_t dice;
};

static bool has_rank(const struct quickselect *search, size_t begin, size_t end)
{
    for (size_t i = 0; i < search->rank_count; i++) {
        if (search->ranks[i] >= begin && search->ranks[i] < end)
            return true;
    }
    return false;
}

/* Quicksort that leaves alone each part with no wanted rank, and so takes expected linear time. */
static void place_ranks(struct quickselect *search, size_t begin, size_t end)
{
    while (end - begin > 1 && has_rank(search, begin, end)) {
        double *values = search->values + begin;
        size_t count = end - begin;
        search->dice = search->dice * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        double pivot = values[(search->dice >> 32) * count >> 32];
        size_t lesser = partition(values, count, pivot, false);
        if (!lesser) {
            begin += partition(values, count, pivot, true);
        } else if (lesser < count / 2) {
            place_ranks(search, begin, begin + lesser);
            begin += lesser;
        } else {
            place_ranks(search, begin + lesser, end);
            end = begin + lesser;
        }
    }
}

double selection_rank_of(double *values, size_t count, size_t rank)
{
    place_ranks(&(struct quickselect){values, &rank, 1, 0}, 0, count);
    return values[rank];
}

static bool prepare_to_hold(struct selection_range *range, size_t count)
{
    range->held = malloc((count + 1) * sizeof(*range->held));
    return range->held != NULL;
}

static bool prepare_to_count(struct selection_range *range, size_t buckets, uint64_t base,
                             unsigned shift)
{
    range->bucket_count = buckets + 2;
    range->bucket_base = base;
    range->bucket_shift = shift;
    range->least = UINT64_MAX;
    range->buckets = calloc(range->bucket_count, sizeof(*range->buckets));
    return range->buckets != NULL;
}

bool selection_init(struct selection *selection, size_t max_count)
{
    struct selection_range *all = &selection->ranges[0];
    *all = (struct selection_range){.high = UINT64_MAX};
    selection->range_count = 1;
    selection->count = 0;
    memset(selection->is_found, 0, sizeof(selection->is_found));
    if (max_count <= MAX_HELD)
        return prepare_to_hold(all, max_count);
    return prepare_to_count(all, FIRST_BUCKETS, key_of(first_bucket_base), FIRST_SHIFT);
}

void selection_fini(struct selection *selection)
{
    for (size_t i = 0; i < selection->range_count; i++) {
        free(selection->ranges[i].held);
        free(selection->ranges[i].buckets);
    }
    selection->range_count = 0;
}

static void hold_values(struct selection_range *range, const double *values, size_t count)
{
    uint64_t low = range->low, width = range->high - range->low;
    size_t held_count = range->held_count;
    for (size_t i = 0; i < count; i++) {
        if (key_of(values[i]) - low <= width)
            range->held[held_count++] = values[i];
    }
    range->held_count = held_count;
}

static void count_values(struct selection_range *range, const double *values, size_t count)
{
    struct selection_range local = *range; /* which a store to a bucket cannot be taken to change */
    for (size_t i = 0; i < count; i++) {
        uint64_t key = key_of(values[i]);
        if (key - local.low > local.high - local.low)
            continue;
        uint64_t bucket = ((key - local.bucket_base) >> local.bucket_shift) + 1;
        local.buckets[key < local.bucket_base ? 0 : MIN(bucket, local.bucket_count - 1)]++;
        local.least = MIN(local.least, key);
        local.most = MAX(local.most, key);
    }
    *range = local;
}

void selection_add(struct selection *selection, const double *values, size_t count)
{
    selection->count += count;
    for (size_t i = 0; i < selection->range_count; i++) {
        if (selection->ranges[i].held)
            hold_values(&selection->ranges[i], values, count);
        else
            count_values(&selection->ranges[i], values, count);
    }
}

static void find_among_held(struct selection *selection, struct selection_range *range,
                            const size_t *ranks, size_t rank_count)
{
    size_t places[SELECTION_MAX_RANKS];
    for (size_t i = 0; i < rank_count; i++)
        places[i] = ranks[i] >= range->below ? ranks[i] - range->below : SIZE_MAX;
    place_ranks(&(struct quickselect){range->held, places, rank_count, 0}, 0, range->held_count);
    for (size_t i = 0; i < rank_count; i++) {
        if (places[i] < range->held_count) {
            selection->found[i] = range->held[places[i]];
            selection->is_found[i] = true;
        }
    }
}

/* The bucket that has the rank, as a range, and its number of values: 0 if none has. */
static size_t find_bucket(const struct selection_range *range, size_t rank,
                          struct selection_range *narrower)
{
    size_t below = range->below, bucket = 0;
    if (rank < below)
        return 0;
    while (bucket < range->bucket_count && below + range->buckets[bucket] <= rank)
        below += range->buckets[bucket++];
    if (bucket == range->bucket_count)
        return 0;
    uint64_t width = UINT64_C(1) << range->bucket_shift, end = range->bucket_base + bucket * width;
    *narrower = (struct selection_range){.low = range->least, .high = range->most, .below = below};
    if (bucket > 0)
        narrower->low = MAX(range->least, end - width);
    if (bucket + 1 < range->bucket_count)
        narrower->high = MIN(range->most, end - 1);
    return range->buckets[bucket];
}

/* Unless another rank has already asked for the same. False if memory ran out. */
static bool add_range(struct selection *next, struct selection_range range, size_t count)
{
    for (size_t i = 0; i < next->range_count; i++) {
        if (next->ranges[i].low == range.low)
            return true;
    }
    struct selection_range *added = &next->ranges[next->range_count++];
    *added = range;
    if (count <= MAX_HELD / SELECTION_MAX_RANKS)
        return prepare_to_hold(added, count);
    unsigned shift = 0;
    while ((range.high - range.low) >> shift >= LATER_BUCKETS)
        shift++;
    return prepare_to_count(added, LATER_BUCKETS, range.low, shift);
}

/* Finds the ranks whose bucket has only one value, and gives `next` the buckets of the others. */
static bool narrow(struct selection *selection, const struct selection_range *range,
                   const size_t *ranks, size_t rank_count, struct selection *next)
{
    for (size_t i = 0; i < rank_count; i++) {
        struct selection_range narrower;
        size_t count = selection->is_found[i] ? 0 : find_bucket(range, ranks[i], &narrower);
        if (!count)
            continue;
        if (narrower.low == narrower.high) {
            selection->found[i] = value_of(narrower.low);
            selection->is_found[i] = true;
        } else if (!add_range(next, narrower, count)) {
            return false;
        }
    }
    return true;
}

enum selection_state selection_end_pass(struct selection *selection, const size_t *ranks,
                                        size_t rank_count)
{
    struct selection next;
    bool ok = true;
    next.range_count = 0;
    for (size_t i = 0; ok && i < selection->range_count; i++) {
        struct selection_range *range = &selection->ranges[i];
        if (range->held)
            find_among_held(selection, range, ranks, rank_count);
        else
            ok = narrow(selection, range, ranks, rank_count, &next);
    }
    selection_fini(selection);
    memcpy(selection->ranges, next.ranges, next.range_count * sizeof(*next.ranges));
    selection->range_count = next.range_count;
    selection->count = 0;
    if (!ok)
        return SELECTION_NO_MEMORY;
    return next.range_count ? SELECTION_NEEDS_PASS : SELECTION_DONE;
}

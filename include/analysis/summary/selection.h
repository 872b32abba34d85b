/* The values that sorting would put at a few ranks, found exactly and in a fixed amount of memory.
 *
 * The caller gives the same values again for as long as it is asked to. A few take one pass, and
 * are held. Any more are first counted in narrow buckets, and then only the buckets with a wanted
 * rank are held. A bucket that is itself too full is divided, which takes another pass. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum {
    SELECTION_MAX_RANKS = 8
};

enum selection_state {
    SELECTION_DONE,
    SELECTION_NEEDS_PASS,
    SELECTION_NO_MEMORY,
};

/* The values between two bounds, which one pass either holds or counts. */
struct selection_range {
    uint64_t low, high; /* both included; these and the other bounds are keys that sort as values */
    size_t below;       /* how many values are less than `low` */
    double *held;
    size_t held_count;
    size_t *buckets; /* the first and the last take all that lies before and after the others */
    size_t bucket_count;
    uint64_t bucket_base;
    unsigned bucket_shift;
    uint64_t least, most; /* of those counted */
};

/* It holds at most 2 MiB of values. */
struct selection {
    struct selection_range ranges[SELECTION_MAX_RANKS];
    size_t range_count;
    size_t count; /* of the values so far in this pass */
    bool is_found[SELECTION_MAX_RANKS];
    double found[SELECTION_MAX_RANKS]; /* the value of each rank */
};

/* For at most that many values. False if memory ran out; finish it either way. */
MUST_CHECK bool selection_init(struct selection *selection, size_t max_count);
void selection_fini(struct selection *selection);

/* None of them is NAN. */
void selection_add(struct selection *selection, const double *values, size_t count);
/* Each rank is less than the number of values, and they are the same after every pass. */
MUST_CHECK enum selection_state selection_end_pass(struct selection *selection, const size_t *ranks,
                                                   size_t rank_count);

/* For values that are all in memory, which it reorders. */
double selection_rank_of(double *values, size_t count, size_t rank);

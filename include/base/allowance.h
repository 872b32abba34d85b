/* A limit on the memory that many holders have together. Any thread may use it, and NULL is no
 * limit. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct allowance {
    size_t max_bytes;
    size_t small_bytes;   /* a holder of no more than this is not counted, and never refused */
    bool lets_one_exceed; /* a holder may exceed the limit while there is no other */
    atomic_size_t used_bytes;
    atomic_size_t refusals;
};

/* Raises one holder's share from `held_bytes` to `wanted_bytes`. Returns false, and counts a
 * refusal, if that would leave less than `reserved_bytes` for the others. */
MUST_CHECK bool allowance_grow(struct allowance *allowance, size_t held_bytes, size_t wanted_bytes,
                               size_t reserved_bytes);
void allowance_shrink(struct allowance *allowance, size_t held_bytes, size_t kept_bytes);

#include "base/allowance.h"

static size_t counted(const struct allowance *allowance, size_t bytes)
{
    return allowance && bytes > allowance->small_bytes ? bytes : 0;
}

bool allowance_grow(struct allowance *allowance, size_t held_bytes, size_t wanted_bytes,
                    size_t reserved_bytes)
{
    size_t own = counted(allowance, held_bytes);
    size_t more = counted(allowance, wanted_bytes) - own;
    if (!more)
        return true;
    size_t used = allowance->used_bytes;
    while (used + more + reserved_bytes <= allowance->max_bytes ||
           (allowance->lets_one_exceed && used == own)) {
        if (atomic_compare_exchange_weak(&allowance->used_bytes, &used, used + more))
            return true;
    }
    allowance->refusals++;
    return false;
}

void allowance_shrink(struct allowance *allowance, size_t held_bytes, size_t kept_bytes)
{
    size_t less = counted(allowance, held_bytes) - counted(allowance, kept_bytes);
    if (less)
        allowance->used_bytes -= less;
}

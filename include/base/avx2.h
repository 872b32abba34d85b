/* For the loops that read every byte of a prompt, which AVX2 makes nearly twice as fast. The
 * program is built for any processor, so such a loop is compiled a second time, and chosen as it
 * runs. */
#pragma once

#include <stdbool.h>

#ifdef __x86_64__
#define WITH_AVX2 __attribute__((target("avx2")))
#else
#define WITH_AVX2
#endif

static inline bool avx2_is_usable(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

/* xxHash chooses its instructions when it is included, so its AVX2 form needs a file of its own. */
#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC target("avx2")
#endif

#include "hash_avx2.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_avx2(const struct fingerprint_key *key, struct text bytes)
{
    return XXH3_64bits_withSecret(bytes.data, bytes.len, key->secret, sizeof(key->secret));
}

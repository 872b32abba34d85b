#pragma once

#include "cache/fingerprint.h"

/* The same as fingerprint_bytes. Call it only if avx2_is_usable. */
uint64_t hash_avx2(const struct fingerprint_key *key, struct text bytes);

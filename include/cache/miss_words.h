/* Puts a cache miss into words. Every sentence about one is made here. */
#pragma once

#include "base/buf.h"
#include "record/cache_miss.h"

/* Writes a clause, such as "the system prompt changed 1.5 KB in". The reason must be a miss. `at`
 * may be absent, and `offset` UNKNOWN. */
void cache_miss_name_cause(struct buf *out, enum miss_reason reason, struct text at,
                           int64_t offset);
/* Writes a sentence about the cause. If the missed tokens are known, the separator and a sentence
 * about the cost follow. The reason must be a miss, and `seconds` may be NAN. */
void cache_miss_describe(struct buf *out, const struct cache_miss *miss, double seconds,
                         char separator);
/* NULL for a reason that is not a miss. */
const char *cache_miss_advice(enum miss_reason reason);

/* Puts a cache miss into words. Every sentence about one is made here. */
#pragma once

#include "base/buf.h"
#include "record/cache_miss.h"

/* Writes a clause, such as "the system prompt changed 1.5 KB in". The reason must be a miss. */
void cache_miss_name_cause(struct buf *out, const struct cache_miss *miss);
/* If the miss says what evicted the prompt, or what may have happened to it, writes the separator
 * and a sentence about that. */
void cache_miss_describe_evidence(struct buf *out, const struct cache_miss *miss, char separator);
/* Writes a sentence about the cause, then one about any evidence, then one about the cost if the
 * missed tokens are known, with the separator between them. The reason must be a miss, and
 * `seconds` may be NAN. */
void cache_miss_describe(struct buf *out, const struct cache_miss *miss, double seconds,
                         char separator);
/* NULL unless it is a miss that could have been avoided, and it is known how. */
const char *cache_miss_advice(const struct cache_miss *miss);

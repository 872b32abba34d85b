/* Weighs what changed in a prompt against what the engine says it reused, and puts it in words. */
#pragma once

#include "cache/prompt_diff.h"
#include "record/record.h"

/* The earlier request that a prompt continues. Zeroed, there is none. */
struct predecessor {
    char *request_id;
    struct span_link span;
    int64_t input_tokens;
    int64_t cached_divisor; /* the greatest, of the engine's cached counts so far; 0 with none */
    struct prompt_diff diff;
};

/* Once the record has its counts. */
void cache_verdict_settle(struct record *record, const struct predecessor *predecessor);

/* The missed tokens' share of the prefill, which is an estimate. NAN unless all four are known. */
double cache_miss_seconds(double missed_tokens, double input_tokens, double cached_tokens,
                          double prefill_s);
double cache_miss_record_seconds(const struct record *record);

/* These are for a reason that is a miss. The first writes a sentence, and with a count another
 * after the separator. The second writes a clause, such as "the system prompt changed 1.5 KB in";
 * `at` may be absent and `offset` UNKNOWN. */
void cache_miss_describe(struct buf *out, const struct record *record, char separator);
void cache_miss_name_cause(struct buf *out, enum miss_reason reason, struct text at,
                           int64_t offset);
const char *cache_miss_advice(enum miss_reason reason);

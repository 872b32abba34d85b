/* Decides whether a request missed the prefix cache, and why, from what changed in its prompt and
 * what the engine says that it reused. miss_words.h puts the result into words. */
#pragma once

#include "cache/prompt_diff.h"
#include "record/record.h"

/* The earlier request that a prompt continues. Zeroed, there is none. */
struct predecessor {
    char *request_id;
    struct span_link span;
    int64_t input_tokens;
    int64_t cached_divisor; /* greatest common divisor of the cached counts so far, or 0 */
    struct prompt_diff diff;
};

/* Sets the record's `cache_miss`. The record must already have its token counts. */
void cache_verdict_settle(struct record *record, const struct predecessor *predecessor);

/* The missed tokens' share of the prefill, which is an estimate. NAN unless all four are known. */
double cache_miss_seconds(double missed_tokens, double input_tokens, double cached_tokens,
                          double prefill_s);
double cache_miss_record_seconds(const struct record *record);

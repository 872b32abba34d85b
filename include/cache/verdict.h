/* Decides whether a request missed the prefix cache, and why, from what changed in its prompt and
 * what the engine says that it reused. miss_detail.h then adds what is known of the engine, and
 * miss_words.h puts the result into words. */
#pragma once

#include "cache/relation.h"
#include "cache/returned_reply.h"
#include "record/record.h"

enum {
    TEMPLATE_TOKENS = 16, /* a template ends a prompt with a few tokens of its own */
    /* Any two prompts may share this much of a template, and no checkpoint is made so early. */
    OPENING_TOKENS = 48,
};

/* The earlier request that a prompt continues, and how the two differ. Zeroed, there is none. */
struct predecessor {
    enum relation relation;
    char *request_id;
    struct span_link span;
    int64_t input_tokens, output_tokens;
    int64_t used_ns; /* its end, or its first output if it is still running */
    bool has_ended;
    bool was_compacted;

    struct prompt_overlap overlap;
    struct prompt_changes changes;
    struct setting_change setting;
    struct returned_reply reply;
    size_t known_start_bytes; /* the longest start that any remembered prompt has of this one */

    /* Of the current prompt. */
    size_t bytes;
    bool has_media;
    bool refuses_caching;
    bool asks_for_summary; /* it is the request with which a known client compacts its history */
    bool is_new_conversation;
    enum miss_subject start; /* what kind of new conversation, if that is known */
};

/* What miss_detail.h needs to know of the two prompts. */
struct miss_clues {
    int64_t reusable_tokens;
    int64_t previous_used_ns;
    bool previous_has_ended;
    bool refuses_caching;
    enum setting_effect setting_effect;
    bool lost_its_start;       /* its count grew by less than what was appended to it */
    bool ended_in_reply;       /* the previous prompt was reused, and the reply to it was not */
    enum miss_subject rewrite; /* one that would end reuse where it did end */
    char rewrite_at[MAX_MISS_PATH_BYTES];
};

/* Sets the record's `cache_miss`. The record must already have its token counts. */
void cache_verdict_settle(struct record *record, const struct predecessor *predecessor);
/* Whether it is worth reporting that so much of an unchanged prompt was computed again. */
bool cache_loss_is_large(int64_t lost_tokens, int64_t input_tokens);
/* The shortfall that rounding to blocks can explain, where their size is not known. */
int64_t cache_rounding_tokens(int64_t cached_tokens);

/* The missed tokens' share of the prefill, which is an estimate. NAN unless all four are known. */
double cache_miss_seconds(double missed_tokens, double input_tokens, double cached_tokens,
                          double prefill_s);
double cache_miss_record_seconds(const struct record *record);

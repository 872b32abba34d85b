/* The previous request's reply, as it was generated and as the next request sent it back. */
#pragma once

#include "cache/prompt_changes.h"
#include "cache/token_scale.h"
#include "observe/reply_digest.h"

/* Zeroed, it is not known. */
struct returned_reply {
    bool is_known;
    struct reply_digest generated, returned;
    struct prompt_place place;
    size_t later_bytes; /* of the messages after it */
};

/* What the client altered in it, white space aside. SUBJECT_UNKNOWN if nothing. */
enum miss_subject returned_reply_alteration(const struct returned_reply *reply);
bool returned_reply_is_intact(const struct returned_reply *reply);
/* Whether its text came back with more or less white space, as when a client trims it. */
bool returned_reply_was_respaced(const struct returned_reply *reply);
/* The part of it that a template is likeliest to write differently. */
enum miss_subject returned_reply_likely_rewrite(const struct returned_reply *reply);
/* How many of its `output_tokens` are in the new prompt, whose count has grown by `growth_tokens`.
 */
int64_t returned_reply_tokens(const struct returned_reply *reply, int64_t output_tokens,
                              int64_t growth_tokens, const struct token_scale *scale);

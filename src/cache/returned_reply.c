#include "cache/returned_reply.h"

#include <math.h>

static bool is_altered(const struct returned_reply *reply, enum reply_part part)
{
    return reply->generated.hashes[part] != reply->returned.hashes[part];
}

enum miss_subject returned_reply_alteration(const struct returned_reply *reply)
{
    if (is_altered(reply, REPLY_REASONING))
        return reply->returned.bytes[REPLY_REASONING] ? SUBJECT_TEXT : SUBJECT_REASONING;
    if (is_altered(reply, REPLY_TEXT))
        return SUBJECT_TEXT;
    return is_altered(reply, REPLY_ARGUMENTS) ? SUBJECT_TOOL_CALL : SUBJECT_UNKNOWN;
}

bool returned_reply_is_intact(const struct returned_reply *reply)
{
    return reply->is_known && !returned_reply_alteration(reply);
}

/* Beside reasoning or a tool call, the white space of the text is usually the template's own. */
bool returned_reply_was_respaced(const struct returned_reply *reply)
{
    return returned_reply_likely_rewrite(reply) == SUBJECT_TEXT &&
           reply->generated.bytes[REPLY_TEXT] != reply->returned.bytes[REPLY_TEXT];
}

enum miss_subject returned_reply_likely_rewrite(const struct returned_reply *reply)
{
    if (reply->returned.bytes[REPLY_REASONING])
        return SUBJECT_REASONING;
    return reply->returned.bytes[REPLY_ARGUMENTS] ? SUBJECT_TOOL_CALL : SUBJECT_TEXT;
}

/* A template may leave out reasoning that was sent back, which shows in how much the prompt grew.
 */
int64_t returned_reply_tokens(const struct returned_reply *reply, int64_t output_tokens,
                              int64_t growth_tokens, const struct token_scale *scale)
{
    double generated = (double)reply_digest_bytes(&reply->generated);
    double returned = fmin((double)reply_digest_bytes(&reply->returned), generated);
    double answer = fmax(returned - reply->returned.bytes[REPLY_REASONING], 0);
    double later_tokens =
        (double)reply->later_bytes * (double)scale->tokens / fmax((double)scale->bytes, 1);
    double halfway_tokens = (double)output_tokens * (returned + answer) / 2 / generated;
    bool has_reasoning = (double)growth_tokens - later_tokens >= halfway_tokens;
    return (int64_t)((double)output_tokens * (has_reasoning ? returned : answer) / generated);
}

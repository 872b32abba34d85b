#include "truncation.h"

#include "record/prompt_size.h"

/* A conversation has at least the tokens of its previous turn, and those of the text since. Some
 * templates show the tools only before a user's message, so both turns have to end alike. */
static int64_t least_tokens(const struct conversation_sizes *sizes, const struct prompt_size *size)
{
    const struct conversation_size *earlier =
        &sizes->items[size->earlier_digest % REMEMBERED_CONVERSATIONS];
    bool continues = size->earlier_digest && earlier->digest == size->earlier_digest &&
                     earlier->ends_with_tool_result == size->ends_with_tool_result;
    return size->min_tokens + (continues ? earlier->extra_tokens : 0);
}

static enum tristate true_if(bool is_shown)
{
    return is_shown ? TRISTATE_TRUE : TRISTATE_UNKNOWN;
}

/* The count is that of all the prompts together, each of which has the whole context. */
static enum tristate judge_batch(const struct prompt_size *size, int64_t count,
                                 int64_t context_tokens)
{
    if (size->max_part_tokens <= context_tokens)
        return TRISTATE_FALSE;
    return true_if(size->min_tokens > count || count == size->part_count * context_tokens);
}

enum tristate truncation_judge(const struct conversation_sizes *sizes, const struct engine *engine,
                               const struct record *record, int64_t context_tokens)
{
    const struct prompt_size *size = record->prompt_size;
    int64_t count = record->tokens.input > 0 ? record->tokens.input : UNKNOWN;
    bool was_computed = record->first_output_ns || record->outcome == OUTCOME_OK;
    if (!engine->find_cut || !size || !was_computed || record->generated_nothing)
        return TRISTATE_UNKNOWN;
    int64_t least = least_tokens(sizes, size);
    if (context_tokens == UNKNOWN)
        return true_if(count != UNKNOWN && size->min_tokens > count);
    bool is_batch = record->type != REQUEST_CHAT && size->part_count > 1;
    if (count == UNKNOWN)
        return true_if(least > context_tokens * (is_batch ? size->part_count : 1));
    if (is_batch)
        return judge_batch(size, count, context_tokens);

    enum cut_evidence cut = engine->find_cut(count, context_tokens);
    if (cut == CUT_EVIDENT || (cut == CUT_POSSIBLE && least + size->min_tool_tokens > count))
        return TRISTATE_TRUE;
    /* Old messages are dropped only until the rest fits, and any one of these would have fitted. */
    if (count + size->max_part_tokens <= context_tokens)
        return cut == CUT_POSSIBLE ? TRISTATE_UNKNOWN : TRISTATE_FALSE;
    if (size->part_count > 1 || least > context_tokens)
        return true_if(least > count);
    return cut == CUT_POSSIBLE ? TRISTATE_UNKNOWN : TRISTATE_FALSE;
}

void truncation_remember(struct conversation_sizes *sizes, const struct record *record)
{
    const struct prompt_size *size = record->prompt_size;
    if (!size || !size->digest)
        return;
    int64_t known = record->prompt_truncated == TRISTATE_FALSE ? 0 : least_tokens(sizes, size);
    if (record->tokens.input > known)
        known = record->tokens.input;
    if (record->prompt_truncated == TRISTATE_TRUE && record->context_tokens >= known)
        known = record->context_tokens + 1;
    if (known >= size->min_tokens)
        sizes->items[size->digest % REMEMBERED_CONVERSATIONS] = (struct conversation_size){
            size->digest, known - size->min_tokens, size->ends_with_tool_result};
}

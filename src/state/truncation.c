#include "truncation.h"

#include <sys/param.h>

#include "record/prompt_size.h"

/* What one request shows. */
struct evidence {
    const struct engine *engine;
    const struct prompt_size *size;
    struct kept_prompt kept; /* whose counts may be UNKNOWN */
    int64_t least_tokens;    /* that the whole prompt has */
};

static enum tristate true_if(bool is_shown)
{
    return is_shown ? TRISTATE_TRUE : TRISTATE_UNKNOWN;
}

static enum cut_evidence find_cut_leaving(const struct evidence *evidence, int64_t tokens)
{
    struct kept_prompt kept = evidence->kept;
    kept.tokens = tokens;
    return evidence->engine->find_cut(&kept);
}

/* The count is that of all the inputs together, each of which has the whole context. */
static enum tristate judge_embedding(const struct evidence *evidence)
{
    const struct prompt_size *size = evidence->size;
    int64_t count = evidence->kept.tokens;
    bool has_count = count != UNKNOWN;
    int64_t longest = has_count && count < size->max_part_tokens ? count : size->max_part_tokens;
    if (find_cut_leaving(evidence, longest) == CUT_IMPOSSIBLE)
        return TRISTATE_FALSE;
    return true_if(has_count && size->min_tokens > count);
}

static enum tristate judge_generation(const struct evidence *evidence)
{
    const struct prompt_size *size = evidence->size;
    int64_t count = evidence->kept.tokens, context_tokens = evidence->kept.context_tokens;
    if (count == UNKNOWN)
        return true_if(evidence->least_tokens > context_tokens);
    enum cut_evidence cut = find_cut_leaving(evidence, count);
    if (cut == CUT_EVIDENT)
        return TRISTATE_TRUE;
    if (cut == CUT_TYPICAL && evidence->least_tokens + size->min_tool_tokens > count)
        return TRISTATE_TRUE;

    /* Old messages are dropped only until the rest fits, and a cut takes an image out whole. */
    bool has_room = count + size->max_old_message_tokens + size->max_media_tokens <= context_tokens;
    if (has_room && cut == CUT_IMPOSSIBLE)
        return TRISTATE_FALSE;
    return true_if(evidence->least_tokens > (has_room ? context_tokens : count));
}

/* The size that the request asked for may have been lowered or raised for its model. */
static enum tristate judge_without_context(struct evidence evidence, int64_t asked_tokens)
{
    int64_t count = evidence.kept.tokens;
    evidence.kept.context_tokens = asked_tokens;
    if (count == UNKNOWN)
        return TRISTATE_UNKNOWN;
    if (count <= asked_tokens && find_cut_leaving(&evidence, count) == CUT_EVIDENT)
        return TRISTATE_TRUE;
    return true_if(!evidence.kept.is_embedded && evidence.size->min_tokens > count);
}

static enum tristate judge(const struct evidence *evidence, const struct record *record)
{
    const struct kept_prompt *kept = &evidence->kept;
    bool was_computed = record->first_output_ns || record->outcome == OUTCOME_OK;
    if (!was_computed || record->generated_nothing)
        return TRISTATE_UNKNOWN;
    if (kept->context_tokens == UNKNOWN)
        return judge_without_context(*evidence, record->demand.context_tokens);
    if (kept->is_embedded)
        return judge_embedding(evidence);
    /* Such a count is a sum, as after the engine's own web search. */
    if (kept->tokens > kept->context_tokens)
        return TRISTATE_UNKNOWN;
    return judge_generation(evidence);
}

/* A conversation has at least the tokens of its previous turn, and those of the text since. */
static struct conversation_size recall(const struct conversation_sizes *sizes,
                                       const struct prompt_size *size)
{
    struct conversation_size earlier =
        sizes->items[size->earlier_digest % REMEMBERED_CONVERSATIONS];
    bool continues = size->earlier_digest && earlier.digest == size->earlier_digest;
    return continues ? earlier : (struct conversation_size){0};
}

static void remember(struct conversation_sizes *sizes, const struct evidence *evidence,
                     enum tristate was_truncated)
{
    const struct prompt_size *size = evidence->size;
    const struct kept_prompt *kept = &evidence->kept;
    int64_t tokens = MAX(kept->tokens, evidence->least_tokens);
    if (was_truncated == TRISTATE_TRUE)
        tokens = MAX(tokens, kept->context_tokens);
    if (was_truncated == TRISTATE_FALSE)
        tokens = kept->tokens;

    struct conversation_size known = recall(sizes, size);
    int64_t extra_tokens = tokens - size->min_tokens;
    known.digest = size->digest;
    if (size->ends_with_tool_result || !size->min_tool_tokens)
        known.extra_tokens = extra_tokens;
    if (!size->ends_with_tool_result || extra_tokens > known.extra_tokens_after_user)
        known.extra_tokens_after_user = extra_tokens;
    sizes->items[size->digest % REMEMBERED_CONVERSATIONS] = known;
}

void truncation_judge(struct conversation_sizes *sizes, const struct engine *engine,
                      const char *version, struct record *record)
{
    const struct prompt_size *size = record->prompt_size;
    if (!engine->find_cut || !size)
        return;
    /* A stream of Messages starts with an estimate, and has the count only at its end. */
    bool has_count = record->tokens.input > 0 && record->outcome == OUTCOME_OK;
    struct conversation_size earlier = recall(sizes, size);
    int64_t extra_tokens =
        size->ends_with_tool_result ? earlier.extra_tokens : earlier.extra_tokens_after_user;
    struct evidence evidence = {
        .engine = engine,
        .size = size,
        .kept = {.version = version,
                 .tokens = has_count ? record->tokens.input : UNKNOWN,
                 .context_tokens = record->context_tokens,
                 .is_embedded = record->type == REQUEST_EMBEDDINGS},
        .least_tokens = size->min_tokens + extra_tokens,
    };
    record->prompt_truncated = judge(&evidence, record);
    bool is_sum =
        record->context_tokens != UNKNOWN && evidence.kept.tokens > record->context_tokens;
    if (size->digest && !is_sum)
        remember(sizes, &evidence, record->prompt_truncated);
}

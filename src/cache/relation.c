#include "cache/relation.h"

enum {
    /* A short edit spoils the chunk that it is in, and often the next one. */
    EDIT_BYTES = 2 * MAX_CHUNK_BYTES,
    /* A message counts for this much besides its text, so that short ones count too. */
    MESSAGE_WEIGHT = 64,
    /* Replies that are shorter in all, such as "OK", occur in any conversation. */
    MIN_DISTINCT_REPLY_BYTES = 32,
};

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static uint32_t messages_before(const struct prompt_fingerprint *prompt, uint32_t end)
{
    return end - prompt->dialogue_start;
}

static bool have_a_like_edge(const struct prompt_fingerprint *a, const struct prompt_fingerprint *b)
{
    if (!a->system_bytes || !b->system_bytes)
        return false;
    return a->parts[a->starts[PROMPT_SYSTEM]]->opening ==
               b->parts[b->starts[PROMPT_SYSTEM]]->opening ||
           a->parts[a->dialogue_start - 1]->closing == b->parts[b->dialogue_start - 1]->closing;
}

/* Both the system prompt and the tools must be alike, since either may be common to many agents. */
static bool has_similar_preamble(struct prompt_comparer *comparer,
                                 const struct prompt_fingerprint *earlier)
{
    const struct prompt_fingerprint *prompt = comparer->prompt;
    const uint32_t *starts = prompt->starts;
    size_t system = larger(prompt->system_bytes, earlier->system_bytes);
    size_t shared_system = prompt_comparer_shared_bytes(comparer, earlier, starts[PROMPT_SYSTEM],
                                                        prompt->dialogue_start);
    bool is_edited = system - shared_system <= EDIT_BYTES &&
                     (shared_system >= MIN_CHUNK_BYTES || have_a_like_edge(prompt, earlier));
    if (2 * shared_system < system && !is_edited)
        return false;
    size_t tools = larger(prompt->tools_bytes, earlier->tools_bytes);
    size_t shared_tools = prompt_comparer_shared_bytes(comparer, earlier, starts[PROMPT_TOOLS],
                                                       starts[PROMPT_SYSTEM]);
    return 2 * shared_tools >= tools || (system && tools - shared_tools <= EDIT_BYTES);
}

static bool has_same_preamble(const struct prompt_fingerprint *prompt,
                              const struct prompt_fingerprint *earlier,
                              const struct prompt_overlap *overlap)
{
    return prompt->dialogue_start == earlier->dialogue_start &&
           overlap->same_parts >= prompt->dialogue_start;
}

bool relation_is_one_template(const struct prompt_fingerprint *prompt,
                              const struct prompt_overlap *overlap)
{
    size_t bytes = larger(prompt->bytes, overlap->earlier_bytes);
    return !prompt_preamble_bytes(prompt) &&
           bytes - prompt_overlap_bytes(overlap) <= larger(EDIT_BYTES, bytes / 10);
}

static enum relation relate_first_turn(struct prompt_comparer *comparer,
                                       const struct prompt_fingerprint *earlier,
                                       const struct prompt_overlap *overlap,
                                       struct relation_hints hints)
{
    const struct prompt_fingerprint *prompt = comparer->prompt;
    if (prompt_model(prompt) != prompt_model(earlier) || earlier->is_bare)
        return RELATION_NONE;
    if (overlap->shortens ||
        (overlap->extends && earlier->dialogue_start < prompt_part_count(earlier)))
        return RELATION_SAME_HISTORY;
    /* With no preamble to go by, a common start or the same text has to stand for it. */
    if (!prompt_preamble_bytes(prompt) && overlap->prefix_bytes < MIN_SHARED_BYTES) {
        bool is_alike = !prompt_preamble_bytes(earlier) && prompt_is_first_turn(earlier) &&
                        relation_is_one_template(prompt, overlap);
        return is_alike ? RELATION_SIMILAR_PREAMBLE : RELATION_NONE;
    }
    bool is_same = has_same_preamble(prompt, earlier, overlap);
    if (!is_same && !has_similar_preamble(comparer, earlier))
        return hints.is_subagent && hints.is_other_agent ? RELATION_PARENT : RELATION_NONE;
    if (hints.is_same_agent && hints.is_known_client && earlier->reply_start)
        return RELATION_COMPACTED;
    return is_same ? RELATION_SAME_PREAMBLE : RELATION_SIMILAR_PREAMBLE;
}

/* Whether the current prompt has most of this part of another prompt, before position `end`. */
static bool has_most_of(struct prompt_comparer *comparer, const struct part_fingerprint *part,
                        uint32_t end)
{
    size_t bytes = 0;
    if (prompt_comparer_position(comparer, part->hash) < end)
        return true;
    for (uint32_t i = 0; i < part->chunk_count; i++) {
        if (prompt_comparer_position(comparer, part->chunks[i].hash) < end)
            bytes += part->chunks[i].bytes;
    }
    return bytes && 2 * bytes >= part->bytes;
}

/* A stock phrase such as "Please paste the text" may be the last reply of any conversation. It
 * shows something only beside the message that it answered, or if it called a tool. */
static bool last_reply_counts(const struct relatedness *found,
                              const struct prompt_fingerprint *prompt)
{
    return found->has_question || prompt->parts[prompt->reply_end]->speaker == SPEAKER_OTHER;
}

/* Adds up the earlier prompt's messages that were kept, and returns the bytes of its replies among
 * them. */
static size_t weigh_kept_messages(struct relatedness *found, struct prompt_comparer *comparer,
                                  const struct prompt_fingerprint *earlier)
{
    const struct prompt_fingerprint *prompt = comparer->prompt;
    uint32_t end = last_reply_counts(found, prompt) ? prompt->reply_end : prompt->reply_start;
    size_t reply_bytes = 0;
    for (uint32_t i = earlier->dialogue_start; i < prompt_part_count(earlier); i++) {
        const struct part_fingerprint *part = earlier->parts[i];
        if (part->speaker == SPEAKER_SYSTEM ||
            prompt_comparer_position(comparer, part->hash) >= end)
            continue;
        found->kept_weight += MESSAGE_WEIGHT + part->bytes;
        if (part->speaker == SPEAKER_ASSISTANT && i > earlier->dialogue_start)
            reply_bytes += part->bytes;
    }
    return reply_bytes;
}

/* A client may send a question with retrieved text, and keep it in the history without. Then the
 * earlier prompt differs from the history in its end, and its reply or that text must link them. A
 * message that comes again whole may just be a document that both were given, so that takes an
 * earlier message in common as well. */
static bool had_longer_question(const struct relatedness *found, struct prompt_comparer *comparer,
                                const struct prompt_fingerprint *earlier, bool has_its_reply)
{
    const struct prompt_fingerprint *prompt = comparer->prompt;
    uint32_t count = prompt_part_count(earlier), last = prompt_last_message(earlier, count);
    if (messages_before(earlier, count) != messages_before(prompt, prompt->reply_start))
        return false;
    bool comes_whole = prompt_comparer_position(comparer, earlier->parts[last]->hash) != UINT32_MAX;
    bool has_moved = (!comes_whole || found->kept_weight) &&
                     has_most_of(comparer, earlier->parts[last], prompt_part_count(prompt));
    if (!has_its_reply && !has_moved)
        return false;
    return has_same_preamble(prompt, earlier, &found->overlap) ||
           has_similar_preamble(comparer, earlier);
}

/* Whether the two end in the same reply and the same messages after it, as two tries at a turn do.
 */
static bool is_same_turn(const struct prompt_fingerprint *prompt,
                         const struct prompt_fingerprint *earlier)
{
    uint32_t count = prompt_part_count(prompt) - prompt->reply_start;
    if (messages_before(prompt, prompt->reply_start) + count !=
        messages_before(earlier, prompt_part_count(earlier)))
        return false;
    for (uint32_t i = 1; i <= count; i++) {
        if (prompt->parts[prompt_part_count(prompt) - i] !=
            earlier->parts[prompt_part_count(earlier) - i])
            return false;
    }
    return true;
}

static bool is_earlier_turn(struct relatedness *found, struct prompt_comparer *comparer,
                            const struct prompt_fingerprint *earlier, bool has_its_reply)
{
    const struct prompt_fingerprint *prompt = comparer->prompt;
    uint32_t count = prompt_part_count(earlier), last = prompt_last_message(earlier, count);
    if (last == count)
        return false;
    uint32_t question = prompt_last_message(prompt, prompt->reply_start);
    size_t shared_bytes = prompt_comparer_shared_bytes(comparer, earlier, question, question + 1);
    found->has_question =
        prompt_comparer_shares(comparer, earlier, prompt->parts[question]->hash) ||
        (shared_bytes && 2 * shared_bytes >= prompt->parts[question]->bytes);
    size_t reply_bytes = weigh_kept_messages(found, comparer, earlier);
    if (reply_bytes >= MIN_DISTINCT_REPLY_BYTES || found->overlap.extends)
        return true;
    if (last_reply_counts(found, prompt) && is_same_turn(prompt, earlier))
        return true;
    /* With no reply in common, it must end in the question, and have as many messages as the
     * history. */
    bool is_as_long = messages_before(earlier, last) >= messages_before(prompt, question);
    if (is_as_long && found->has_question &&
        has_most_of(comparer, earlier->parts[last], prompt->reply_start))
        return true;
    return had_longer_question(found, comparer, earlier, has_its_reply);
}

static enum relation relate_later_turn(struct relatedness *found, struct prompt_comparer *comparer,
                                       const struct prompt_fingerprint *earlier,
                                       struct relation_hints hints)
{
    const struct prompt_fingerprint *prompt = comparer->prompt;
    if (found->overlap.same_parts < prompt->reply_start) {
        bool continues = !hints.is_other_agent && !earlier->is_bare &&
                         is_earlier_turn(found, comparer, earlier, hints.has_its_reply);
        return continues ? RELATION_CHANGED_HISTORY : RELATION_NONE;
    }
    /* The request that got the reply is closer than one that only repeats it, as for a title. */
    if (prompt_part_count(earlier) == prompt->reply_start)
        found->start_bytes +=
            prompt_bytes_between(prompt, prompt->reply_start, prompt->reply_end) + 1;
    return RELATION_SAME_HISTORY;
}

struct relatedness relation_find(struct prompt_comparer *comparer,
                                 const struct prompt_fingerprint *earlier,
                                 struct relation_hints hints)
{
    const struct prompt_fingerprint *prompt = comparer->prompt;
    struct relatedness found = {.overlap = prompt_comparer_overlap(comparer, earlier),
                                .is_same_agent = hints.is_same_agent};
    found.start_bytes = found.overlap.prefix_bytes;
    if (prompt->is_bare)
        found.relation = earlier->is_bare ? RELATION_CHANGED_HISTORY : RELATION_NONE;
    else if (prompt_is_first_turn(prompt))
        found.relation = relate_first_turn(comparer, earlier, &found.overlap, hints);
    else
        found.relation = relate_later_turn(&found, comparer, earlier, hints);
    return found;
}

static int order_of(size_t a, size_t b, size_t margin)
{
    return (a > b + margin) - (b > a + margin);
}

static int compare_overlaps(const struct relatedness *a, const struct relatedness *b)
{
    if (prompt_overlap_is_closer(&a->overlap, &b->overlap))
        return 1;
    return prompt_overlap_is_closer(&b->overlap, &a->overlap) ? -1 : 0;
}

int relation_compare(const struct relatedness *a, const struct relatedness *b)
{
    int order = order_of(a->relation, b->relation, 0);
    if (order)
        return order;
    if (a->relation == RELATION_SAME_PREAMBLE)
        return order_of(a->start_bytes, b->start_bytes, MIN_SHARED_BYTES);
    if (a->relation < RELATION_CHANGED_HISTORY)
        return 0;
    if (a->relation == RELATION_SAME_HISTORY)
        order = order_of(a->start_bytes, b->start_bytes, 0);
    if (!order)
        order = order_of(a->has_question, b->has_question, 0);
    if (!order)
        order = order_of(a->kept_weight, b->kept_weight, 0);
    if (!order)
        order = order_of(a->is_same_agent, b->is_same_agent, 0);
    return order ? order : compare_overlaps(a, b);
}

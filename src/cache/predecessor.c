#include "predecessor.h"

static enum miss_subject name_start(const struct prompt *prompt, const struct prompt_match *match)
{
    if (match->related.relation == RELATION_COMPACTED)
        return SUBJECT_COMPACTION;
    if (prompt->agent)
        return SUBJECT_SUBAGENT;
    bool is_other_session = prompt->session && prompt->session != match->prompt->session;
    return is_other_session || !match->prompt->fingerprint.reply_start ? SUBJECT_NEW_TASK
                                                                       : SUBJECT_UNKNOWN;
}

/* The last reply is the earlier request's only if that ended in the question that it answers. */
static bool is_answered_by_last_reply(const struct prompt_fingerprint *prompt,
                                      const struct prompt_fingerprint *earlier)
{
    if (!prompt->reply_start)
        return false;
    uint32_t count = prompt_part_count(earlier);
    return prompt->parts[prompt->reply_start - 1] == earlier->parts[count - 1] ||
           prompt->reply_start - prompt->dialogue_start == count - earlier->dialogue_start;
}

static void describe_reply(struct returned_reply *reply, struct prompt_query *query,
                           const struct prompt *earlier)
{
    const struct prompt_fingerprint *prompt = &query->prompt->fingerprint;
    if (!is_answered_by_last_reply(prompt, &earlier->fingerprint))
        return;
    const struct reply_digest *returned = prompt_query_reply(query, earlier);
    if (!returned)
        return;
    *reply = (struct returned_reply){
        .is_known = true,
        .generated = earlier->reply,
        .returned = *returned,
        .place = prompt_place_of(prompt, prompt->reply_start),
        .later_bytes = prompt_bytes_between(prompt, prompt->reply_end, prompt_part_count(prompt)),
    };
}

/* Two callers may send the same question, or the same examples before their own. Where a setting
 * such as `cache_salt` keeps them apart, that is as they meant it. */
static bool is_kept_apart(const struct predecessor *predecessor,
                          const struct prompt_fingerprint *prompt,
                          const struct prompt_fingerprint *earlier)
{
    return predecessor->setting.effect == SETTING_MATTERS && !prompt->is_bare &&
           predecessor->relation == RELATION_SAME_HISTORY &&
           prompt_part_count(earlier) > prompt->reply_start;
}

void predecessor_describe(struct predecessor *predecessor, struct prompt_query *query,
                          const struct prompt_match *match)
{
    const struct prompt_fingerprint *prompt = &query->prompt->fingerprint;
    const struct prompt *earlier = match->prompt;
    struct text id = earlier->request_id;
    predecessor->relation = match->related.relation;
    predecessor->request_id = id.data ? strndup(id.data, id.len) : NULL;
    predecessor->span = earlier->span;
    predecessor->input_tokens = earlier->input_tokens;
    predecessor->output_tokens = earlier->output_tokens;
    predecessor->has_ended = earlier->end_ns && earlier->end_ns <= query->sent_ns;
    predecessor->used_ns = predecessor->has_ended ? earlier->end_ns : earlier->computed_ns;
    predecessor->was_compacted = earlier->was_compacted;

    predecessor->overlap = match->related.overlap;
    prompt_changes_find(&predecessor->changes, &query->comparer, &earlier->fingerprint,
                        &predecessor->overlap);
    predecessor->setting =
        prompt_settings_compare(&prompt->settings, &earlier->fingerprint.settings);
    describe_reply(&predecessor->reply, query, earlier);
    predecessor->known_start_bytes = match->known_start_bytes;

    predecessor->bytes = prompt->bytes;
    predecessor->has_media = prompt->has_media || earlier->fingerprint.has_media;
    predecessor->refuses_caching = prompt->settings.refuses_caching;
    predecessor->asks_for_summary = query->is_known_client && prompt->reply_start &&
                                    !prompt->tools_bytes && earlier->fingerprint.tools_bytes;
    predecessor->is_new_conversation = predecessor->relation < RELATION_CHANGED_HISTORY &&
                                       !relation_is_one_template(prompt, &predecessor->overlap);
    predecessor->is_new_conversation |= is_kept_apart(predecessor, prompt, &earlier->fingerprint);
    if (predecessor->is_new_conversation)
        predecessor->start = name_start(query->prompt, match);
}

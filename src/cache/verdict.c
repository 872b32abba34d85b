#include "cache/verdict.h"

#include <math.h>
#include <stdlib.h>

enum {
    USUAL_BLOCK_TOKENS = 128,
    MAX_BLOCK_TOKENS = 512,
    /* A loss is large if it is over a tenth of the prompt, or over this. */
    LARGE_LOSS_TOKENS = 4096,
    /* The text that a change usually hides, by spoiling the chunk that it is in. */
    SPOILED_BYTES = (MIN_CHUNK_BYTES + MAX_CHUNK_BYTES) / 2,
};

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* A cached count that is a multiple of a large power of two may have been rounded down to blocks of
 * that size. */
int64_t cache_rounding_tokens(int64_t cached_tokens)
{
    int64_t lowest_bit = cached_tokens & -cached_tokens;
    return TEMPLATE_TOKENS + larger(smaller(lowest_bit, MAX_BLOCK_TOKENS), USUAL_BLOCK_TOKENS);
}

bool cache_loss_is_large(int64_t lost_tokens, int64_t input_tokens)
{
    return lost_tokens > TEMPLATE_TOKENS &&
           lost_tokens > smaller(input_tokens / 10, LARGE_LOSS_TOKENS);
}

/* One request's verdict while it is being reached. */
struct weighing {
    const struct predecessor *predecessor;
    struct record *record;
    int64_t input, cached;
    struct token_scale scale; /* of the shorter prompt, which is more nearly all shared */
    struct miss_clues clues;
};

static struct weighing weighing_of(struct record *record, const struct predecessor *predecessor)
{
    struct token_scale scale = {record->tokens.input, predecessor->bytes, predecessor->has_media};
    if (predecessor->input_tokens != UNKNOWN && predecessor->overlap.earlier_bytes <= scale.bytes) {
        scale.tokens = predecessor->input_tokens;
        scale.bytes = predecessor->overlap.earlier_bytes;
    }
    return (struct weighing){.predecessor = predecessor,
                             .record = record,
                             .input = record->tokens.input,
                             .cached = record->tokens.cached,
                             .scale = scale};
}

static int64_t likely_tokens(const struct weighing *weighing, size_t bytes)
{
    return token_scale_likely(&weighing->scale, bytes);
}

/* The tokens of the last reply that are in this prompt. */
static int64_t reply_tokens(const struct weighing *weighing)
{
    const struct predecessor *predecessor = weighing->predecessor;
    if (!predecessor->reply.is_known || predecessor->output_tokens == UNKNOWN ||
        predecessor->input_tokens == UNKNOWN)
        return 0;
    return returned_reply_tokens(&predecessor->reply, predecessor->output_tokens,
                                 weighing->input - predecessor->input_tokens, &weighing->scale);
}

/* The first change to a new conversation's dialogue, after which nothing could have been reused. */
static const struct prompt_change *first_new_message(const struct predecessor *predecessor)
{
    const struct prompt_changes *changes = &predecessor->changes;
    for (size_t i = 0; predecessor->is_new_conversation && i < changes->count; i++) {
        enum miss_reason reason = changes->changes[i].reason;
        if (reason == MISS_MESSAGE_CHANGED || reason == MISS_HISTORY_TRIMMED)
            return &changes->changes[i];
    }
    return NULL;
}

/* Whether nobody could have avoided this change. */
static bool is_expected(const struct predecessor *predecessor, const struct prompt_change *change)
{
    if (predecessor->start == SUBJECT_SUBAGENT || predecessor->start == SUBJECT_COMPACTION)
        return true;
    const struct prompt_change *new_message = first_new_message(predecessor);
    if (new_message)
        return change >= new_message;
    if (predecessor->asks_for_summary)
        return true;
    /* A summary that is rewritten in every turn is no compaction. */
    return predecessor->changes.is_compaction && !predecessor->was_compacted;
}

/* The shared text that this change kept from being reused. */
static size_t bytes_behind(const struct predecessor *predecessor,
                           const struct prompt_change *change)
{
    const struct prompt_change *new_message = first_new_message(predecessor);
    size_t bytes = change->later_bytes;
    if (new_message && !is_expected(predecessor, change))
        return bytes - new_message->later_bytes;
    return returned_reply_is_intact(&predecessor->reply)
               ? bytes + reply_digest_bytes(&predecessor->reply.returned)
               : bytes;
}

/* About how many tokens the two prompts share, with the last reply if that came back intact. With
 * `is_to_new_message`, only as far as a new conversation's first message. */
static int64_t reusable_tokens(const struct weighing *weighing, bool is_to_new_message)
{
    const struct predecessor *predecessor = weighing->predecessor;
    const struct prompt_change *new_message = first_new_message(predecessor);
    size_t bytes = prompt_overlap_bytes(&predecessor->overlap);
    if (new_message && is_to_new_message)
        bytes -= new_message->later_bytes;
    int64_t ceiling = weighing->input;
    if (predecessor->input_tokens != UNKNOWN)
        ceiling = smaller(ceiling, predecessor->input_tokens);
    /* Where little but a change is unshared, the engine's count is better than an estimate. */
    bool is_nearly_all =
        !new_message && bytes + 2 * (size_t)MAX_CHUNK_BYTES >= weighing->scale.bytes;
    bool has_spoiled = predecessor->changes.count && predecessor->changes.changes != new_message;
    int64_t tokens = is_nearly_all
                         ? weighing->scale.tokens
                         : likely_tokens(weighing, bytes + (has_spoiled ? SPOILED_BYTES : 0));
    tokens = smaller(tokens, ceiling);
    if (returned_reply_is_intact(&predecessor->reply))
        tokens += reply_tokens(weighing);
    return smaller(tokens, weighing->input);
}

static struct text keep_path(struct record *record, const struct prompt_place *place)
{
    char path[MAX_MISS_PATH_BYTES];
    prompt_place_write(place, path);
    return record_keep(record, text_of(path));
}

static void blame_change(struct weighing *weighing, const struct prompt_change *change)
{
    const struct predecessor *predecessor = weighing->predecessor;
    struct cache_miss *miss = &weighing->record->cache_miss;
    miss->reason = change->reason;
    miss->at = keep_path(weighing->record, &change->place);
    miss->offset = (int64_t)change->offset;
    miss->bytes = (int64_t)change->later_bytes;
    if (is_expected(predecessor, change)) {
        miss->detail = DETAIL_EXPECTED;
        miss->subject = predecessor->is_new_conversation ? predecessor->start : SUBJECT_COMPACTION;
    } else if (change->is_billing_line) {
        miss->subject = SUBJECT_BILLING_LINE;
    }
    weighing->clues.reusable_tokens = reusable_tokens(weighing, !miss->detail);
}

static void blame_reply(struct weighing *weighing)
{
    const struct returned_reply *reply = &weighing->predecessor->reply;
    struct cache_miss *miss = &weighing->record->cache_miss;
    miss->reason = MISS_REPLY_CHANGED;
    enum miss_subject alteration = returned_reply_alteration(reply);
    miss->subject = alteration ? alteration : SUBJECT_TEXT;
    miss->at = keep_path(weighing->record, &reply->place);
}

/* A new conversation is free to choose its own settings. */
static void blame_setting(struct weighing *weighing)
{
    const struct predecessor *predecessor = weighing->predecessor;
    struct cache_miss *miss = &weighing->record->cache_miss;
    miss->reason = MISS_SETTING_CHANGED;
    miss->at = text_of(predecessor->setting.key);
    if (predecessor->is_new_conversation) {
        miss->detail = DETAIL_EXPECTED;
        miss->subject = predecessor->start;
    }
}

static void note_rewrite(struct miss_clues *clues, enum miss_subject subject,
                         const struct prompt_place *place)
{
    clues->rewrite = subject;
    prompt_place_write(place, clues->rewrite_at);
}

/* Chooses the rewrite that would have ended reuse nearest to where it did end. Nearly any turn with
 * tools could have had them moved, so that one has to fit closely. */
static void find_rewrite(struct weighing *weighing)
{
    const struct prompt_changes *found = &weighing->predecessor->changes;
    int64_t nearest = INT64_MAX, cached = weighing->cached;
    for (size_t i = 0; i < found->rewrite_count; i++) {
        const struct prompt_rewrite *rewrite = &found->rewrites[i];
        const struct prompt_place *place = &rewrite->place;
        if (cached + TEMPLATE_TOKENS < token_scale_fewest(&weighing->scale, place->min_bytes) ||
            cached > token_scale_most(&weighing->scale, place->max_bytes))
            continue;
        int64_t low = likely_tokens(weighing, place->min_bytes),
                high = likely_tokens(weighing, place->max_bytes);
        int64_t distance = larger(low - cached, cached - high);
        if (rewrite->subject == SUBJECT_TOOLS)
            distance = smaller(llabs(low - cached), llabs(cached - high));
        bool is_too_far =
            rewrite->subject == SUBJECT_TOOLS && distance > cached / 5 + TEMPLATE_TOKENS;
        if (!is_too_far && distance < nearest) {
            nearest = distance;
            note_rewrite(&weighing->clues, rewrite->subject, place);
        }
    }
}

/* Reuse ended before any change. */
static void blame_engine(struct weighing *weighing)
{
    const struct predecessor *predecessor = weighing->predecessor;
    weighing->clues.reusable_tokens = reusable_tokens(weighing, true);
    if (predecessor->setting.effect == SETTING_IS_CONTENT) {
        weighing->record->cache_miss.reason = MISS_UNKNOWN;
        return;
    }
    if (predecessor->setting.effect) {
        blame_setting(weighing);
        return;
    }
    weighing->record->cache_miss.reason = MISS_NOT_REUSED;
    if (weighing->cached > OPENING_TOKENS)
        find_rewrite(weighing);
}

/* The previous prompt was reused, which leaves the reply to it. */
static void weigh_reply(struct weighing *weighing)
{
    const struct predecessor *predecessor = weighing->predecessor;
    const struct returned_reply *reply = &predecessor->reply;
    int64_t tokens = reply_tokens(weighing);
    int64_t reusable = smaller(predecessor->input_tokens + tokens, weighing->input);
    int64_t lost = smaller(reusable - weighing->cached, tokens);
    bool is_large = cache_loss_is_large(lost, weighing->input);
    bool was_altered = !returned_reply_is_intact(reply) || returned_reply_was_respaced(reply);
    if (was_altered && (is_large || lost > cache_rounding_tokens(weighing->cached))) {
        blame_reply(weighing);
    } else if (is_large) {
        weighing->record->cache_miss.reason = MISS_NOT_REUSED;
        note_rewrite(&weighing->clues, returned_reply_likely_rewrite(reply), &reply->place);
    }
    weighing->clues.reusable_tokens = reusable;
    weighing->clues.ended_in_reply = true;
}

/* Whether reuse went past a change, so that the engine must have ignored it. Going as far as
 * another prompt could have led does not show that. `next` may be NULL. */
static bool was_ignored(const struct weighing *weighing, const struct prompt_change *change,
                        const struct prompt_change *next)
{
    size_t bytes = change->place.max_bytes, known_bytes = weighing->predecessor->known_start_bytes;
    bytes = (bytes > known_bytes ? bytes : known_bytes) + MAX_CHUNK_BYTES;
    int64_t cached = weighing->cached, beyond = cached - likely_tokens(weighing, bytes);
    if (cached > token_scale_most(&weighing->scale, bytes))
        return true;
    if (!next || beyond <= 0 || weighing->predecessor->has_media)
        return false;
    return beyond > likely_tokens(weighing, next->place.min_bytes) - cached;
}

/* The first change that reuse did not go past, or NULL. */
static const struct prompt_change *find_stopping_change(const struct weighing *weighing)
{
    const struct prompt_changes *found = &weighing->predecessor->changes;
    const struct prompt_change *change = found->changes, *end = change + found->count;
    while (change < end && was_ignored(weighing, change, change + 1 < end ? change + 1 : NULL))
        change++;
    return change < end ? change : NULL;
}

/* From `change` on, the first that has enough shared text behind it to matter, or NULL. */
static const struct prompt_change *find_costly_change(const struct predecessor *predecessor,
                                                      const struct prompt_change *change)
{
    const struct prompt_change *new_message = first_new_message(predecessor);
    if (bytes_behind(predecessor, change) >= MIN_SHARED_BYTES)
        return change;
    return new_message && new_message > change && new_message->later_bytes >= MIN_SHARED_BYTES
               ? new_message
               : NULL;
}

/* The tokens in the first `bytes` that were computed again. 0 unless some surely were. */
static int64_t lost_before(const struct weighing *weighing, size_t bytes)
{
    if (weighing->cached >= token_scale_fewest(&weighing->scale, bytes))
        return 0;
    return likely_tokens(weighing, bytes) - weighing->cached;
}

/* Many templates put the tools after the system prompt, so that a change to it costs them too. Only
 * the count can show that. */
static bool lost_tools_behind(const struct weighing *weighing, const struct prompt_change *change)
{
    const struct prompt_place *place = &change->place;
    return change->reason == MISS_SYSTEM_CHANGED &&
           place->max_bytes - place->min_bytes >= MIN_SHARED_BYTES &&
           cache_loss_is_large(lost_before(weighing, place->max_bytes), weighing->input);
}

static void weigh_change(struct weighing *weighing, const struct prompt_change *change)
{
    const struct predecessor *predecessor = weighing->predecessor;
    const struct prompt_change *costly =
        lost_tools_behind(weighing, change) ? change : find_costly_change(predecessor, change);
    int64_t shared = likely_tokens(weighing, prompt_overlap_bytes(&predecessor->overlap));
    if (returned_reply_is_intact(&predecessor->reply))
        shared += reply_tokens(weighing);
    if (costly) {
        int64_t reusable = reusable_tokens(weighing, !is_expected(predecessor, costly));
        if (smaller(shared, reusable) - weighing->cached <= cache_rounding_tokens(weighing->cached))
            costly = NULL;
    }
    /* Where reuse also ended early, the larger of the two losses is reported. */
    int64_t lost = lost_before(weighing, change->place.min_bytes);
    bool ended_early = cache_loss_is_large(lost, weighing->input);
    if (ended_early && costly && !is_expected(predecessor, costly))
        ended_early = lost > likely_tokens(weighing, bytes_behind(predecessor, costly));
    if (ended_early && predecessor->start == SUBJECT_SUBAGENT)
        blame_change(weighing, change);
    else if (ended_early)
        blame_engine(weighing);
    else if (costly)
        blame_change(weighing, costly);
}

static void weigh_with_counts(struct weighing *weighing)
{
    const struct predecessor *predecessor = weighing->predecessor;
    const struct prompt_change *change = find_stopping_change(weighing);
    if (change) {
        weigh_change(weighing, change);
        return;
    }
    bool has_exact_count = predecessor->input_tokens != UNKNOWN && !predecessor->changes.count;
    int64_t lost = has_exact_count
                       ? smaller(weighing->input, predecessor->input_tokens) - weighing->cached
                       : lost_before(weighing, prompt_overlap_bytes(&predecessor->overlap));
    if (cache_loss_is_large(lost, weighing->input) && lost >= reply_tokens(weighing) / 4)
        blame_engine(weighing);
    else if (predecessor->reply.is_known)
        weigh_reply(weighing);
}

static void weigh_without_counts(struct weighing *weighing)
{
    const struct predecessor *predecessor = weighing->predecessor;
    const struct returned_reply *reply = &predecessor->reply;
    const struct prompt_changes *found = &predecessor->changes;
    const struct prompt_change *costly =
        found->count ? find_costly_change(predecessor, found->changes) : NULL;
    bool has_long_reply = reply->is_known &&
                          reply_digest_bytes(&reply->generated) >= MIN_SHARED_BYTES &&
                          reply_digest_bytes(&reply->returned) >= MIN_SHARED_BYTES;
    if (predecessor->setting.effect == SETTING_MATTERS)
        blame_setting(weighing);
    else if (costly)
        blame_change(weighing, costly);
    else if (predecessor->setting.effect)
        weighing->record->cache_miss.reason = MISS_UNKNOWN;
    else if (has_long_reply && returned_reply_alteration(reply))
        blame_reply(weighing);
    else
        weighing->clues.reusable_tokens = reusable_tokens(weighing, true);
}

/* A miss may yet prove to be rounding. Without a cached count, the engine's state may yet show one.
 */
static bool needs_clues(const struct weighing *weighing)
{
    enum miss_reason reason = weighing->record->cache_miss.reason;
    if (weighing->input == UNKNOWN)
        return false;
    if (weighing->cached != UNKNOWN)
        return miss_reason_is_miss(reason);
    return reason == MISS_NONE && weighing->predecessor->start != SUBJECT_SUBAGENT;
}

static void keep_clues(struct weighing *weighing)
{
    const struct predecessor *predecessor = weighing->predecessor;
    struct miss_clues *clues = record_alloc(weighing->record, sizeof(*clues));
    if (!clues)
        return;
    *clues = weighing->clues;
    clues->previous_used_ns = predecessor->used_ns;
    clues->previous_has_ended = predecessor->has_ended;
    clues->refuses_caching = predecessor->refuses_caching;
    clues->setting_effect = predecessor->setting.effect;
    if (predecessor->input_tokens != UNKNOWN) {
        int64_t appended_bytes =
            (int64_t)predecessor->bytes - (int64_t)predecessor->overlap.earlier_bytes;
        clues->lost_its_start =
            predecessor->overlap.extends &&
            weighing->input - predecessor->input_tokens < appended_bytes / MAX_BYTES_PER_TOKEN;
    }
    weighing->record->cache_miss.clues = clues;
}

void cache_verdict_settle(struct record *record, const struct predecessor *predecessor)
{
    struct cache_miss *miss = &record->cache_miss;
    if (!predecessor->relation)
        return;
    struct weighing weighing = weighing_of(record, predecessor);
    bool has_counts = weighing.input != UNKNOWN && weighing.cached != UNKNOWN;
    miss->reason = MISS_NONE;
    if (has_counts)
        weigh_with_counts(&weighing);
    else
        weigh_without_counts(&weighing);
    if (miss->reason == MISS_UNKNOWN)
        return;
    miss->previous_request_id = record_keep(record, text_of(predecessor->request_id));
    miss->previous = predecessor->span;
    if (has_counts)
        miss->missed_tokens = miss->reason == MISS_NONE
                                  ? 0
                                  : larger(weighing.clues.reusable_tokens - weighing.cached, 1);
    if (needs_clues(&weighing))
        keep_clues(&weighing);
}

double cache_miss_seconds(double missed_tokens, double input_tokens, double cached_tokens,
                          double prefill_s)
{
    double computed = input_tokens - cached_tokens;
    return missed_tokens <= computed && computed > 0 ? prefill_s * missed_tokens / computed : NAN;
}

static double count_or_nan(int64_t count)
{
    return count == UNKNOWN ? NAN : (double)count;
}

double cache_miss_record_seconds(const struct record *record)
{
    int64_t prefill_ns = timeline_duration_ns(&record->timeline, STAGE_PREFILL);
    return cache_miss_seconds(
        count_or_nan(record->cache_miss.missed_tokens), count_or_nan(record->tokens.input),
        count_or_nan(record->tokens.cached), count_or_nan(prefill_ns) / SECOND_NS);
}

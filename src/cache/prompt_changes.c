#include "cache/prompt_changes.h"

#include <stdio.h>
#include <stdlib.h>

static uint64_t hash_tools_in_any_order(const struct prompt_fingerprint *prompt)
{
    uint64_t sum = 0;
    for (uint32_t i = prompt->starts[PROMPT_TOOLS]; i < prompt->starts[PROMPT_TOOLS + 1]; i++)
        sum += prompt->parts[i]->hash;
    return sum;
}

/* Whether the messages that both prompts have now stand nearer the start than they did. Each of the
 * first few votes with its size. A message that occurs several times may be paired with the wrong
 * copy, so those votes count only if the others give no answer. */
static bool was_trimmed(const struct prompt_fingerprint *prompt,
                        const struct prompt_fingerprint *earlier, uint32_t from,
                        uint32_t earlier_from)
{
    const uint32_t max_messages = 16;
    int64_t moved_up_bytes = 0, repeated_bytes = 0;
    for (uint32_t i = from; i < prompt_part_count(prompt) && i < from + max_messages; i++) {
        const struct part_fingerprint *part = prompt->parts[i];
        int64_t shift = INT32_MAX;
        uint32_t copies = 0;
        for (uint32_t j = earlier_from; j < prompt_part_count(earlier); j++) {
            if (earlier->parts[j]->hash != part->hash)
                continue;
            int64_t distance = (int64_t)(j - earlier_from) - (i - from);
            copies++;
            if (llabs(distance) < llabs(shift))
                shift = distance;
        }
        int64_t vote = (shift > 0 ? 1 : -1) * (int64_t)(part->bytes + 1);
        if (copies == 1)
            moved_up_bytes += vote;
        else if (copies > 1)
            repeated_bytes += vote;
    }
    return (moved_up_bytes ? moved_up_bytes : repeated_bytes) > 0;
}

static enum prompt_section section_at(const struct prompt_fingerprint *prompt, uint32_t position)
{
    enum prompt_section section = PROMPT_MODEL;
    while (section < PROMPT_MESSAGES && position >= prompt->starts[section + 1])
        section++;
    return section;
}

struct prompt_place prompt_place_of(const struct prompt_fingerprint *prompt, uint32_t position)
{
    enum prompt_section section = section_at(prompt, position);
    const struct section_place *place = &prompt->places[section];
    size_t bytes = prompt_bytes_between(prompt, 0, position);
    return (struct prompt_place){
        place->key, place->is_list ? (int64_t)(position - prompt->starts[section]) : UNKNOWN, bytes,
        bytes};
}

void prompt_place_write(const struct prompt_place *place, char path[MAX_MISS_PATH_BYTES])
{
    if (place->index == UNKNOWN)
        snprintf(path, MAX_MISS_PATH_BYTES, "%s", place->key);
    else
        snprintf(path, MAX_MISS_PATH_BYTES, "%s[%d]", place->key, (int)place->index);
}

struct range {
    uint32_t start, end;
};

/* The parts that have this meaning. A chat's leading system messages are its system prompt. */
static struct range range_of(const struct prompt_fingerprint *prompt, enum prompt_section meaning)
{
    return (struct range){
        meaning == PROMPT_MESSAGES ? prompt->dialogue_start : prompt->starts[meaning],
        meaning == PROMPT_SYSTEM ? prompt->dialogue_start : prompt->starts[meaning + 1]};
}

/* Walks both prompts side by side. */
struct change_finder {
    struct prompt_changes *found;
    struct prompt_comparer *comparer;
    const struct prompt_fingerprint *prompt, *earlier;
    size_t shared_bytes; /* in all */
    size_t passed_bytes; /* of those, before the present place */
    enum prompt_section meaning;
    uint32_t at, earlier_at;
};

static enum miss_reason reason_here(const struct change_finder *finder)
{
    if (finder->meaning == PROMPT_MODEL)
        return MISS_MODEL_CHANGED;
    if (finder->meaning == PROMPT_SYSTEM)
        return MISS_SYSTEM_CHANGED;
    if (finder->meaning == PROMPT_MESSAGES)
        return was_trimmed(finder->prompt, finder->earlier, finder->at, finder->earlier_at)
                   ? MISS_HISTORY_TRIMMED
                   : MISS_MESSAGE_CHANGED;
    bool are_same =
        hash_tools_in_any_order(finder->prompt) == hash_tools_in_any_order(finder->earlier);
    return are_same ? MISS_TOOLS_REORDERED : MISS_TOOLS_CHANGED;
}

/* Whether a new message here, such as a summary, takes the place of most of the earlier dialogue.
 */
static bool is_compaction_here(const struct change_finder *finder)
{
    const struct prompt_fingerprint *prompt = finder->prompt, *earlier = finder->earlier;
    uint32_t history_end = prompt->reply_start, earlier_count = prompt_part_count(earlier);
    if (finder->meaning != PROMPT_MESSAGES || finder->at >= history_end ||
        history_end - finder->at >= earlier_count - finder->earlier_at)
        return false;
    if (prompt_comparer_shares(finder->comparer, earlier, prompt->parts[finder->at]->hash))
        return false;
    size_t before = prompt_bytes_between(earlier, earlier->dialogue_start, earlier_count);
    return 2 * prompt_comparer_shared_bytes(finder->comparer, earlier, prompt->dialogue_start,
                                            history_end) <=
           before;
}

static void add_change(struct change_finder *finder, size_t offset)
{
    const struct prompt_fingerprint *prompt = finder->prompt;
    struct prompt_changes *found = finder->found;
    if (found->count == MAX_PROMPT_CHANGES)
        return;
    /* A part that was dropped has a path only in the earlier request. */
    struct prompt_place place = finder->at < range_of(prompt, finder->meaning).end
                                    ? prompt_place_of(prompt, finder->at)
                                    : prompt_place_of(finder->earlier, finder->earlier_at);
    place.min_bytes = place.max_bytes = prompt_bytes_between(prompt, 0, finder->at) + offset;
    if (finder->meaning == PROMPT_TOOLS)
        place.max_bytes += prompt->system_bytes;
    if (finder->meaning == PROMPT_SYSTEM)
        place.min_bytes -= prompt->tools_bytes;
    size_t passed_bytes = finder->passed_bytes;
    found->changes[found->count++] = (struct prompt_change){
        .reason = reason_here(finder),
        .is_billing_line = !offset && finder->meaning == PROMPT_SYSTEM &&
                           finder->at < prompt->dialogue_start &&
                           prompt->parts[finder->at]->has_billing_line,
        .place = place,
        .offset = offset,
        .later_bytes =
            finder->shared_bytes > passed_bytes ? finder->shared_bytes - passed_bytes : 0,
    };
    found->is_compaction |= is_compaction_here(finder);
}

/* A change begins at the first chunk that differs, and wherever new text follows shared text. */
static void compare_chunks(struct change_finder *finder)
{
    const struct part_fingerprint *part = finder->prompt->parts[finder->at];
    size_t offset;
    uint32_t same = prompt_same_chunks(part, finder->earlier->parts[finder->earlier_at], &offset);
    finder->passed_bytes += offset;
    add_change(finder, offset);
    bool follows_shared = false;
    for (uint32_t i = same; i < part->chunk_count; i++) {
        const struct text_chunk *chunk = &part->chunks[i];
        if (!chunk->bytes)
            continue;
        bool is_shared = prompt_comparer_shares(finder->comparer, finder->earlier, chunk->hash);
        if (!is_shared && follows_shared)
            add_change(finder, offset);
        follows_shared = is_shared;
        finder->passed_bytes += is_shared ? chunk->bytes : 0;
        offset += chunk->bytes;
    }
}

/* It stops where parts have moved, since the rest can no longer be compared by position. */
static void compare_section(struct change_finder *finder)
{
    const struct prompt_fingerprint *prompt = finder->prompt, *earlier = finder->earlier;
    struct range own = range_of(prompt, finder->meaning), old = range_of(earlier, finder->meaning);
    finder->at = own.start;
    finder->earlier_at = old.start;
    for (; finder->at < own.end && finder->earlier_at < old.end &&
           finder->found->count < MAX_PROMPT_CHANGES;
         finder->at++, finder->earlier_at++) {
        const struct part_fingerprint *part = prompt->parts[finder->at];
        if (part == earlier->parts[finder->earlier_at]) {
            finder->passed_bytes += part->bytes;
            continue;
        }
        compare_chunks(finder);
        if (prompt_comparer_shares(finder->comparer, earlier, part->hash)) {
            finder->passed_bytes +=
                prompt_comparer_shared_bytes(finder->comparer, earlier, finder->at + 1, own.end);
            return;
        }
    }
    bool differ_in_length = finder->at < own.end || finder->earlier_at < old.end;
    if (finder->meaning != PROMPT_MESSAGES && differ_in_length)
        add_change(finder, 0);
}

/* The first part from `start` up to `end` that has this speaker, or else `end`. */
static uint32_t find_speaker(const struct prompt_fingerprint *prompt, uint32_t start, uint32_t end,
                             enum speaker speaker)
{
    while (start < end && prompt->parts[start]->speaker != speaker)
        start++;
    return start;
}

static void add_rewrite(struct prompt_changes *found, enum miss_subject subject,
                        struct prompt_place place)
{
    found->rewrites[found->rewrite_count++] = (struct prompt_rewrite){subject, place};
}

/* Some templates write the turns before the newest user message differently from those after it:
 * without their reasoning, or without the tools. `start` is the first part that is new. */
static void find_rewrites_for_user(struct prompt_changes *found,
                                   const struct prompt_fingerprint *prompt, uint32_t start)
{
    uint32_t after_user = start;
    while (after_user > prompt->dialogue_start &&
           prompt->parts[after_user - 1]->speaker != SPEAKER_USER)
        after_user--;
    uint32_t reasoning = after_user;
    while (reasoning < start && !prompt->parts[reasoning]->has_reasoning)
        reasoning++;
    if (reasoning < start)
        add_rewrite(found, SUBJECT_REASONING, prompt_place_of(prompt, reasoning));
    if (!prompt->tools_bytes || after_user == prompt->dialogue_start)
        return;
    size_t bytes = prompt_bytes_between(prompt, prompt->starts[PROMPT_SYSTEM], after_user - 1);
    add_rewrite(found, SUBJECT_TOOLS,
                (struct prompt_place){prompt->places[PROMPT_TOOLS].key, UNKNOWN,
                                      bytes - prompt->system_bytes, bytes});
}

/* Some engines and templates gather all system messages at the front, so that a new one changes the
 * prompt where the earlier ones end. */
static void find_rewrite_for_system(struct prompt_changes *found,
                                    const struct prompt_fingerprint *prompt, uint32_t position)
{
    struct prompt_place place = prompt_place_of(prompt, position);
    place.min_bytes = prompt->system_bytes;
    for (uint32_t i = prompt->dialogue_start; i < position; i++)
        place.min_bytes +=
            prompt->parts[i]->speaker == SPEAKER_SYSTEM ? prompt->parts[i]->bytes : 0;
    place.max_bytes = place.min_bytes + prompt->tools_bytes;
    add_rewrite(found, SUBJECT_SYSTEM_MESSAGE, place);
}

static void find_rewrites(struct prompt_changes *found, const struct prompt_fingerprint *prompt)
{
    uint32_t start = prompt->reply_start, count = prompt_part_count(prompt);
    if (!start)
        return;
    uint32_t system = find_speaker(prompt, start, count, SPEAKER_SYSTEM);
    if (system < count)
        find_rewrite_for_system(found, prompt, system);
    if (find_speaker(prompt, start, count, SPEAKER_USER) < count)
        find_rewrites_for_user(found, prompt, start);
}

void prompt_changes_find(struct prompt_changes *found, struct prompt_comparer *comparer,
                         const struct prompt_fingerprint *earlier,
                         const struct prompt_overlap *overlap)
{
    struct change_finder finder = {.found = found,
                                   .comparer = comparer,
                                   .prompt = comparer->prompt,
                                   .earlier = earlier,
                                   .shared_bytes = prompt_overlap_bytes(overlap)};
    *found = (struct prompt_changes){0};
    find_rewrites(found, comparer->prompt);
    if (overlap->extends || overlap->shortens)
        return;
    for (finder.meaning = PROMPT_MODEL; finder.meaning < PROMPT_SECTION_COUNT; finder.meaning++)
        compare_section(&finder);
}

#include "cache/prompt_diff.h"

#include <stdio.h>
#include <stdlib.h>

/* How often the current prompt has one hash, and how many of those this round has matched. */
struct hash_count {
    uint64_t hash;
    uint32_t count;
    uint32_t matched;
    uint32_t round;
};

static struct hash_count *find_count(const struct prompt_comparer *comparer, uint64_t hash)
{
    size_t mask = comparer->slot_count - 1, at = hash & mask;
    while (comparer->counts[at].count && comparer->counts[at].hash != hash)
        at = (at + 1) & mask;
    return &comparer->counts[at];
}

static void count_hash(struct prompt_comparer *comparer, uint64_t hash)
{
    struct hash_count *entry = find_count(comparer, hash);
    entry->hash = hash;
    entry->count++;
}

static bool count_hashes(struct prompt_comparer *comparer)
{
    const struct prompt_fingerprint *prompt = comparer->prompt;
    size_t hashes = 0;
    for (uint32_t i = 0; i < prompt_part_count(prompt); i++)
        hashes += 1 + prompt->parts[i]->chunk_count;
    for (comparer->slot_count = 1; comparer->slot_count <= hashes + hashes / 2;)
        comparer->slot_count *= 2;
    comparer->counts = calloc(comparer->slot_count, sizeof(struct hash_count));
    if (!comparer->counts) {
        comparer->failed = true;
        return false;
    }
    for (uint32_t i = 0; i < prompt_part_count(prompt); i++) {
        count_hash(comparer, prompt->parts[i]->hash);
        for (uint32_t j = 0; j < prompt->parts[i]->chunk_count; j++)
            count_hash(comparer, prompt->parts[i]->chunks[j].hash);
    }
    return true;
}

void prompt_comparer_fini(struct prompt_comparer *comparer)
{
    free(comparer->counts);
}

/* Whether the current prompt has a copy of this hash that this round has not matched yet. */
static bool match_hash(struct prompt_comparer *comparer, uint64_t hash)
{
    struct hash_count *entry = find_count(comparer, hash);
    if (entry->round != comparer->round)
        entry->matched = 0;
    entry->round = comparer->round;
    return entry->matched++ < entry->count;
}

bool prompt_comparer_shares(const struct prompt_comparer *comparer, const struct text_chunk *chunk)
{
    return comparer->counts && find_count(comparer, chunk->hash)->round == comparer->round;
}

/* A part with no text, such as the model, still tells two prompts apart. */
static size_t weight_of(const struct part_fingerprint *part)
{
    return part->bytes + 1;
}

static void match_anywhere(struct prompt_comparer *comparer,
                           const struct prompt_fingerprint *earlier, struct prompt_overlap *overlap)
{
    size_t shared_bytes = 0;
    overlap->whole_bytes = 0;
    for (uint32_t i = 0; i < prompt_part_count(earlier); i++) {
        const struct part_fingerprint *part = earlier->parts[i];
        if (match_hash(comparer, part->hash))
            overlap->whole_bytes += weight_of(part);
        for (uint32_t j = 0; j < part->chunk_count; j++) {
            if (match_hash(comparer, part->chunks[j].hash))
                shared_bytes += part->chunks[j].bytes;
        }
    }
    overlap->later_bytes = shared_bytes - overlap->prefix_bytes;
}

uint32_t prompt_same_parts(const struct prompt_fingerprint *a, const struct prompt_fingerprint *b)
{
    uint32_t same = 0;
    while (same < prompt_part_count(a) && same < prompt_part_count(b) &&
           a->parts[same] == b->parts[same])
        same++;
    return same;
}

struct prompt_overlap prompt_comparer_overlap(struct prompt_comparer *comparer,
                                              const struct prompt_fingerprint *earlier)
{
    const struct prompt_fingerprint *prompt = comparer->prompt;
    uint32_t count = prompt_part_count(prompt), earlier_count = prompt_part_count(earlier);
    uint32_t same = prompt_same_parts(prompt, earlier);
    struct prompt_overlap overlap = {.earlier_bytes = earlier->bytes};
    comparer->round++;
    for (uint32_t i = 0; i < same; i++) {
        overlap.prefix_bytes += prompt->parts[i]->bytes;
        overlap.whole_bytes += weight_of(prompt->parts[i]);
    }
    overlap.same_parts = same;
    overlap.extends = same == earlier_count;
    overlap.shortens = same == count;
    if (overlap.extends || overlap.shortens)
        return overlap;

    const struct part_fingerprint *part = prompt->parts[same], *old = earlier->parts[same];
    uint32_t i = 0;
    while (i < part->chunk_count && i < old->chunk_count &&
           part->chunks[i].hash == old->chunks[i].hash) {
        overlap.offset += part->chunks[i].bytes;
        i++;
    }
    overlap.prefix_bytes += overlap.offset;
    if (comparer->counts || count_hashes(comparer))
        match_anywhere(comparer, earlier, &overlap);

    /* A bare prompt grows at its end, which changes its last chunk. */
    bool is_bare = same == earlier->starts[PROMPT_MESSAGES] && same + 1 == earlier_count &&
                   same + 1 == count &&
                   strcmp(earlier->places[PROMPT_MESSAGES].key, "messages") != 0;
    overlap.extends =
        is_bare && overlap.offset && i + 1 >= old->chunk_count && part->bytes > old->bytes;
    return overlap;
}

/* How far the count of shared bytes may be too low. A chunk is lost where the difference begins,
 * and another where it ends, if the prompts share anything after it. */
static size_t uncertain_bytes(const struct prompt_overlap *overlap)
{
    return (overlap->later_bytes ? 2 : 1) * (size_t)MAX_CHUNK_BYTES;
}

bool prompt_overlap_is_closer(const struct prompt_overlap *a, const struct prompt_overlap *b)
{
    size_t a_bytes = prompt_overlap_bytes(a), b_bytes = prompt_overlap_bytes(b);
    if (a_bytes > b_bytes + uncertain_bytes(b) || b_bytes > a_bytes + uncertain_bytes(a))
        return a_bytes > b_bytes;
    if (a->whole_bytes != b->whole_bytes)
        return a->whole_bytes > b->whole_bytes;
    if (a_bytes != b_bytes)
        return a_bytes > b_bytes;
    if (a->prefix_bytes != b->prefix_bytes)
        return a->prefix_bytes > b->prefix_bytes;
    if ((a->extends || a->shortens) != (b->extends || b->shortens))
        return a->extends || a->shortens;
    /* Prefer the shorter prompt: it is the one before a branch, and the longer is another branch.
     */
    return a->later_bytes && a->earlier_bytes + uncertain_bytes(a) < b->earlier_bytes;
}

static enum prompt_section section_at(const struct prompt_fingerprint *prompt, uint32_t position)
{
    enum prompt_section section = PROMPT_MODEL;
    while (section < PROMPT_MESSAGES && position >= prompt->starts[section + 1])
        section++;
    return section;
}

/* A chat's leading system messages are its system prompt. */
static enum prompt_section meaning_at(const struct prompt_fingerprint *prompt, uint32_t position)
{
    uint32_t i = prompt->starts[PROMPT_MESSAGES];
    while (i <= position && prompt->parts[i]->speaker == SPEAKER_SYSTEM)
        i++;
    enum prompt_section section = section_at(prompt, position);
    return section == PROMPT_MESSAGES && i > position ? PROMPT_SYSTEM : section;
}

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
                        const struct prompt_fingerprint *earlier, uint32_t from)
{
    const uint32_t max_messages = 16;
    int64_t moved_up_bytes = 0, repeated_bytes = 0;
    for (uint32_t i = from; i < prompt_part_count(prompt) && i < from + max_messages; i++) {
        const struct part_fingerprint *part = prompt->parts[i];
        int64_t shift = INT32_MAX;
        uint32_t copies = 0;
        for (uint32_t j = from; j < prompt_part_count(earlier); j++) {
            if (earlier->parts[j]->hash != part->hash)
                continue;
            copies++;
            if (llabs((int64_t)j - i) < llabs(shift))
                shift = (int64_t)j - i;
        }
        int64_t vote = (shift > 0 ? 1 : -1) * (int64_t)weight_of(part);
        if (copies == 1)
            moved_up_bytes += vote;
        else if (copies > 1)
            repeated_bytes += vote;
    }
    return (moved_up_bytes ? moved_up_bytes : repeated_bytes) > 0;
}

struct prompt_diff prompt_diff_of(const struct prompt_fingerprint *prompt,
                                  const struct prompt_fingerprint *earlier,
                                  struct prompt_overlap overlap)
{
    struct prompt_diff diff = {.reason = MISS_NONE,
                               .overlap = overlap,
                               .bytes = prompt->bytes,
                               .settings_changed = prompt->settings != earlier->settings};
    uint32_t position = overlap.same_parts;
    if (overlap.later_bytes < MIN_SHARED_BYTES)
        return diff;

    /* A part that was dropped has a path only in the earlier request. */
    const struct prompt_fingerprint *holder =
        meaning_at(earlier, position) < meaning_at(prompt, position) ? earlier : prompt;
    enum prompt_section section = section_at(holder, position);
    enum prompt_section meaning = meaning_at(holder, position);
    const struct section_place *place = &holder->places[section];
    snprintf(diff.at, sizeof(diff.at), place->is_list ? "%s[%u]" : "%s", place->key,
             position - holder->starts[section]);

    if (meaning == PROMPT_MODEL)
        diff.reason = MISS_MODEL_CHANGED;
    else if (meaning == PROMPT_SYSTEM)
        diff.reason = MISS_SYSTEM_CHANGED;
    else if (meaning == PROMPT_MESSAGES)
        diff.reason =
            was_trimmed(prompt, earlier, position) ? MISS_HISTORY_TRIMMED : MISS_MESSAGE_CHANGED;
    else if (hash_tools_in_any_order(prompt) == hash_tools_in_any_order(earlier))
        diff.reason = MISS_TOOLS_REORDERED;
    else
        diff.reason = MISS_TOOLS_CHANGED;
    return diff;
}

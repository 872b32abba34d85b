#include "cache/prompt_diff.h"

#include <stdlib.h>

size_t prompt_bytes_between(const struct prompt_fingerprint *prompt, uint32_t start, uint32_t end)
{
    size_t bytes = 0;
    for (uint32_t i = start; i < end; i++)
        bytes += prompt->parts[i]->bytes;
    return bytes;
}

/* A reply may be several items. One that ends the prompt is still to be completed by the model, and
 * one that opens the dialogue is a greeting, so neither answered an earlier request. */
static void find_last_reply(struct prompt_fingerprint *prompt)
{
    uint32_t first = prompt->dialogue_start, end = prompt_part_count(prompt);
    while (end > first && prompt->parts[end - 1]->speaker == SPEAKER_ASSISTANT)
        end--;
    while (end > first && prompt->parts[end - 1]->speaker != SPEAKER_ASSISTANT)
        end--;
    uint32_t start = end;
    while (start > first && prompt->parts[start - 1]->speaker == SPEAKER_ASSISTANT)
        start--;
    prompt->reply_start = start > first ? start : 0;
    prompt->reply_end = start > first ? end : 0;
}

void prompt_outline(struct prompt_fingerprint *prompt)
{
    const uint32_t *starts = prompt->starts;
    const char *key = prompt->places[PROMPT_MESSAGES].key;
    uint32_t count = prompt_part_count(prompt), start = starts[PROMPT_MESSAGES];
    while (start < count && prompt->parts[start]->speaker == SPEAKER_SYSTEM)
        start++;
    prompt->dialogue_start = start;
    prompt->tools_bytes = prompt_bytes_between(prompt, starts[PROMPT_TOOLS], starts[PROMPT_SYSTEM]);
    prompt->system_bytes = prompt_bytes_between(prompt, starts[PROMPT_SYSTEM], start);
    prompt->bytes = prompt_preamble_bytes(prompt) + prompt_bytes_between(prompt, start, count);
    prompt->is_bare = count == starts[PROMPT_MESSAGES] + 1 && strcmp(key, "messages") != 0 &&
                      strcmp(key, "input") != 0;
    for (uint32_t i = start; i < count; i++)
        prompt->has_media |= prompt->parts[i]->has_media;
    find_last_reply(prompt);
}

uint32_t prompt_last_message(const struct prompt_fingerprint *prompt, uint32_t end)
{
    for (uint32_t i = end; i > prompt->dialogue_start; i--) {
        if (prompt->parts[i - 1]->speaker != SPEAKER_SYSTEM)
            return i - 1;
    }
    return end;
}

/* How often the current prompt has one hash, and how many of those this round has matched. */
struct hash_count {
    uint64_t hash;
    uint32_t count;
    uint32_t matched;
    uint32_t round;
    uint32_t position; /* of the first part that has it */
};

static struct hash_count *find_count(const struct prompt_comparer *comparer, uint64_t hash)
{
    size_t mask = comparer->slot_count - 1, at = hash & mask;
    while (comparer->counts[at].count && comparer->counts[at].hash != hash)
        at = (at + 1) & mask;
    return &comparer->counts[at];
}

static void count_hash(struct prompt_comparer *comparer, uint64_t hash, uint32_t position)
{
    struct hash_count *entry = find_count(comparer, hash);
    if (!entry->count)
        entry->position = position;
    entry->hash = hash;
    entry->count++;
}

static bool count_hashes(struct prompt_comparer *comparer)
{
    const struct prompt_fingerprint *prompt = comparer->prompt;
    size_t hashes = 0;
    if (comparer->counts)
        return true;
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
        count_hash(comparer, prompt->parts[i]->hash, i);
        for (uint32_t j = 0; j < prompt->parts[i]->chunk_count; j++)
            count_hash(comparer, prompt->parts[i]->chunks[j].hash, i);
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

/* A part with no text, such as the model, still tells two prompts apart. */
static size_t weight_of(const struct part_fingerprint *part)
{
    return part->bytes + 1;
}

struct shared_totals {
    size_t shared_bytes, whole_bytes;
};

/* Marks all that `earlier` has of the current prompt. The hashes must have been counted. */
static struct shared_totals tally(struct prompt_comparer *comparer,
                                  const struct prompt_fingerprint *earlier)
{
    struct shared_totals totals = {0};
    comparer->round++;
    comparer->tallied = earlier;
    for (uint32_t i = 0; i < prompt_part_count(earlier); i++) {
        const struct part_fingerprint *part = earlier->parts[i];
        if (match_hash(comparer, part->hash))
            totals.whole_bytes += weight_of(part);
        for (uint32_t j = 0; j < part->chunk_count; j++) {
            if (match_hash(comparer, part->chunks[j].hash))
                totals.shared_bytes += part->chunks[j].bytes;
        }
    }
    return totals;
}

uint32_t prompt_comparer_position(struct prompt_comparer *comparer, uint64_t hash)
{
    const struct hash_count *entry = count_hashes(comparer) ? find_count(comparer, hash) : NULL;
    return entry && entry->count ? entry->position : UINT32_MAX;
}

bool prompt_comparer_shares(struct prompt_comparer *comparer,
                            const struct prompt_fingerprint *earlier, uint64_t hash)
{
    if (!count_hashes(comparer))
        return false;
    if (comparer->tallied != earlier)
        tally(comparer, earlier);
    return find_count(comparer, hash)->round == comparer->round;
}

size_t prompt_comparer_shared_bytes(struct prompt_comparer *comparer,
                                    const struct prompt_fingerprint *earlier, uint32_t start,
                                    uint32_t end)
{
    size_t bytes = 0;
    for (uint32_t i = start; i < end; i++) {
        const struct part_fingerprint *part = comparer->prompt->parts[i];
        if (prompt_comparer_shares(comparer, earlier, part->hash)) {
            bytes += part->bytes;
            continue;
        }
        for (uint32_t j = 0; j < part->chunk_count; j++) {
            if (prompt_comparer_shares(comparer, earlier, part->chunks[j].hash))
                bytes += part->chunks[j].bytes;
        }
    }
    return bytes;
}

uint32_t prompt_same_chunks(const struct part_fingerprint *a, const struct part_fingerprint *b,
                            size_t *bytes)
{
    uint32_t same = 0;
    *bytes = 0;
    while (same < a->chunk_count && same < b->chunk_count &&
           a->chunks[same].hash == b->chunks[same].hash)
        *bytes += a->chunks[same++].bytes;
    return same;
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
    size_t offset;
    uint32_t same_chunks = prompt_same_chunks(part, old, &offset);
    overlap.prefix_bytes += offset;
    if (count_hashes(comparer)) {
        struct shared_totals anywhere = tally(comparer, earlier);
        overlap.whole_bytes = anywhere.whole_bytes;
        overlap.later_bytes = anywhere.shared_bytes - overlap.prefix_bytes;
    }

    /* A bare prompt grows at its end, which changes its last chunk. */
    bool is_bare = same == earlier->starts[PROMPT_MESSAGES] && same + 1 == earlier_count &&
                   same + 1 == count &&
                   strcmp(earlier->places[PROMPT_MESSAGES].key, "messages") != 0;
    overlap.extends =
        is_bare && offset && same_chunks + 1 >= old->chunk_count && part->bytes > old->bytes;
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

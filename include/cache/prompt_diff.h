/* What two prompts have in common, going by their fingerprints. */
#pragma once

#include "cache/prompt_walk.h"

enum {
    /* Prompts that share less get no diagnosis. It is a little under 1 KiB, because the chunk that
     * holds a difference does not count as shared. */
    MIN_SHARED_BYTES = 900
};

/* The model, the tools and the system prompt are a prompt's preamble, and the rest is its dialogue.
 * Its history is all that comes before its last reply: what the previous request will have sent. */
struct prompt_fingerprint {
    const struct part_fingerprint **parts; /* section by section; equal parts have equal pointers */
    uint32_t starts[PROMPT_SECTION_COUNT + 1]; /* each section's first part, then the count */
    struct section_place places[PROMPT_SECTION_COUNT];
    struct prompt_settings settings;

    /* prompt_outline sets the rest. */
    uint32_t dialogue_start;
    uint32_t reply_start, reply_end; /* of its last reply; both 0 in a first turn */
    size_t bytes, tools_bytes, system_bytes;
    bool has_media;
    bool is_bare; /* it is one text, which shows no turns */
};

static inline uint32_t prompt_part_count(const struct prompt_fingerprint *prompt)
{
    return prompt->starts[PROMPT_SECTION_COUNT];
}

/* The hash of its model, or 0 if the request names none. */
static inline uint64_t prompt_model(const struct prompt_fingerprint *prompt)
{
    return prompt->starts[PROMPT_TOOLS] ? prompt->parts[0]->hash : 0;
}

static inline size_t prompt_preamble_bytes(const struct prompt_fingerprint *prompt)
{
    return prompt->tools_bytes + prompt->system_bytes;
}

static inline bool prompt_is_first_turn(const struct prompt_fingerprint *prompt)
{
    return !prompt->reply_start && !prompt->is_bare;
}

void prompt_outline(struct prompt_fingerprint *prompt);
/* Of the parts from `start` up to `end`. */
size_t prompt_bytes_between(const struct prompt_fingerprint *prompt, uint32_t start, uint32_t end);
/* The position of the last part before `end` that is no system message. `end` if there is none. */
uint32_t prompt_last_message(const struct prompt_fingerprint *prompt, uint32_t end);
/* The number of leading parts that are the same in both. */
uint32_t prompt_same_parts(const struct prompt_fingerprint *a, const struct prompt_fingerprint *b);
/* The number of leading chunks that are the same in both. Sets `bytes` to their length. */
uint32_t prompt_same_chunks(const struct part_fingerprint *a, const struct part_fingerprint *b,
                            size_t *bytes);

/* Compares one prompt, the current one, with any number of earlier prompts. */
struct prompt_comparer {
    const struct prompt_fingerprint *prompt;
    struct hash_count *counts; /* a hash table of its parts and chunks, built on first use */
    size_t slot_count;
    uint32_t round;                           /* the number of tallies so far */
    const struct prompt_fingerprint *tallied; /* in the last of them */
    bool failed;                              /* memory ran out */
};

struct prompt_overlap {
    uint32_t same_parts; /* from the front */
    size_t prefix_bytes;
    size_t later_bytes; /* what both have after that */
    size_t whole_bytes; /* what both have as whole parts, anywhere */
    size_t earlier_bytes;
    bool extends;  /* nothing of the earlier prompt has changed */
    bool shortens; /* the current prompt is the start of the earlier one */
};

static inline size_t prompt_overlap_bytes(const struct prompt_overlap *overlap)
{
    return overlap->prefix_bytes + overlap->later_bytes;
}

void prompt_comparer_fini(struct prompt_comparer *comparer);
struct prompt_overlap prompt_comparer_overlap(struct prompt_comparer *comparer,
                                              const struct prompt_fingerprint *earlier);
/* Whether `a` shares more than `b` does, or as much in a likelier way. */
bool prompt_overlap_is_closer(const struct prompt_overlap *a, const struct prompt_overlap *b);
/* Where the current prompt first has the part or the chunk with this hash. UINT32_MAX if nowhere.
 */
uint32_t prompt_comparer_position(struct prompt_comparer *comparer, uint64_t hash);
/* Whether `earlier` has the part or the chunk of the current prompt that has this hash. */
bool prompt_comparer_shares(struct prompt_comparer *comparer,
                            const struct prompt_fingerprint *earlier, uint64_t hash);
/* How much of the current prompt's parts from `start` up to `end` is somewhere in `earlier`. */
size_t prompt_comparer_shared_bytes(struct prompt_comparer *comparer,
                                    const struct prompt_fingerprint *earlier, uint32_t start,
                                    uint32_t end);

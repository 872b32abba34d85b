/* How one prompt differs from an earlier one, going by their fingerprints. */
#pragma once

#include "cache/prompt_walk.h"
#include "record/cache_miss.h"

enum {
    /* Prompts that share less get no diagnosis. It is a little under 1 KiB, because the chunk that
     * holds a difference does not count as shared. */
    MIN_SHARED_BYTES = 900
};

struct prompt_fingerprint {
    const struct part_fingerprint **parts; /* section by section; equal parts have equal pointers */
    uint32_t starts[PROMPT_SECTION_COUNT + 1]; /* each section's first part, then the count */
    struct section_place places[PROMPT_SECTION_COUNT];
    uint64_t settings;
    size_t bytes;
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

/* Compares one prompt, the current one, with any number of earlier prompts. */
struct prompt_comparer {
    const struct prompt_fingerprint *prompt;
    struct hash_count *counts; /* a hash table of its parts and chunks, built on first use */
    size_t slot_count;
    uint32_t round; /* the number of comparisons so far */
    bool failed;    /* memory ran out */
};

struct prompt_overlap {
    uint32_t same_parts; /* from the front */
    size_t prefix_bytes;
    size_t offset;      /* of the prefix's end, in the first part that differs */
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

struct prompt_diff {
    enum miss_reason reason; /* by the prompts alone, so never MISS_NOT_REUSED */
    char at[MAX_MISS_PATH_BYTES];
    struct prompt_overlap overlap;
    size_t bytes;
    bool settings_changed;
};

/* The number of leading parts that are the same in both. */
uint32_t prompt_same_parts(const struct prompt_fingerprint *a, const struct prompt_fingerprint *b);

void prompt_comparer_fini(struct prompt_comparer *comparer);
struct prompt_overlap prompt_comparer_overlap(struct prompt_comparer *comparer,
                                              const struct prompt_fingerprint *earlier);
/* Whether `a` shows a likelier previous request than `b`. */
bool prompt_overlap_is_closer(const struct prompt_overlap *a, const struct prompt_overlap *b);
/* Whether the prompt last passed to prompt_comparer_overlap has this chunk of the current prompt.
 * Only for a chunk that lies after their common prefix. */
bool prompt_comparer_shares(const struct prompt_comparer *comparer, const struct text_chunk *chunk);

struct prompt_diff prompt_diff_of(const struct prompt_fingerprint *prompt,
                                  const struct prompt_fingerprint *earlier,
                                  struct prompt_overlap overlap);

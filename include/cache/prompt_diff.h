/* How one prompt differs from an earlier one, going by their fingerprints. */
#pragma once

#include "cache/prompt_walk.h"
#include "record/cache_miss.h"

enum {
    /* Less is not worth a diagnosis. It is 1 KiB, less what the chunk at a difference hides. */
    MIN_SHARED_BYTES = 900
};

struct prompt_print {
    const struct part_print **parts;           /* section by section; equal ones are one */
    uint32_t starts[PROMPT_SECTION_COUNT + 1]; /* the last is the number of parts */
    struct section_place places[PROMPT_SECTION_COUNT];
    uint64_t settings;
    size_t bytes;
};

static inline uint32_t prompt_part_count(const struct prompt_print *prompt)
{
    return prompt->starts[PROMPT_SECTION_COUNT];
}

/* Its hash, or 0 if the request names none. */
static inline uint64_t prompt_model(const struct prompt_print *prompt)
{
    return prompt->starts[PROMPT_TOOLS] ? prompt->parts[0]->hash : 0;
}

/* The prompt in hand, ready to be held against several others. */
struct comparer {
    const struct prompt_print *prompt;
    struct tally *tallies; /* its hashes, once they are needed */
    size_t tally_count;
    uint32_t round;
    bool failed; /* memory ran out */
};

struct overlap {
    uint32_t same_parts; /* from the front */
    size_t prefix_bytes;
    size_t offset;      /* of the prefix's end, in the first part that differs */
    size_t later_bytes; /* what both have after that */
    size_t whole_bytes; /* what both have as whole parts, anywhere */
    size_t earlier_bytes;
    bool extends;  /* nothing of the earlier prompt has changed */
    bool shortens; /* the prompt in hand is the start of the earlier one */
};

static inline size_t overlap_bytes(const struct overlap *overlap)
{
    return overlap->prefix_bytes + overlap->later_bytes;
}

struct prompt_diff {
    enum miss_reason reason; /* by the prompts alone, so never MISS_NOT_REUSED */
    char at[MAX_MISS_PATH_BYTES];
    struct overlap overlap;
    size_t bytes;
    bool settings_changed;
};

/* From the front. */
uint32_t prompt_same_parts(const struct prompt_print *a, const struct prompt_print *b);

void comparer_fini(struct comparer *comparer);
struct overlap comparer_overlap(struct comparer *comparer, const struct prompt_print *earlier);
/* Whether `a` shows a likelier previous request than `b`. */
bool overlap_is_closer(const struct overlap *a, const struct overlap *b);
/* Whether the prompt last passed to comparer_overlap has this chunk of the prompt in hand. Only for
 * a chunk that lies after their common prefix. */
bool comparer_shares(const struct comparer *comparer, const struct chunk *chunk);

struct prompt_diff prompt_diff_of(const struct prompt_print *prompt,
                                  const struct prompt_print *earlier, struct overlap overlap);

/* What prompts.c keeps of a prompt, and the search for the remembered prompt that a new one
 * continues. One thread uses it. */
#pragma once

#include "cache/prompts.h"
#include "io/loop.h"
#include "part_table.h"

/* A prompt's place in the list of one of its parts. */
struct holding {
    struct prompt *prompt; /* NULL for a part that the prompt has twice */
    LIST_ENTRY(holding) link;
};

TAILQ_HEAD(prompt_queue, prompt);

struct prompt {
    struct prompt_fingerprint fingerprint;
    struct holding *holdings; /* one for each part */
    size_t bytes;
    size_t references;
    struct prompt_queue *queue; /* NULL unless it is remembered */
    TAILQ_ENTRY(prompt) age;
    struct prompt *extended; /* the prompt that it appends to, held until this one is remembered */

    struct text request_id;
    struct span_link span;
    int64_t computed_ns; /* a time by which the engine had computed it */
    int64_t input_tokens;
};

static inline struct part *prompt_part(const struct prompt *prompt, uint32_t position)
{
    return OWNER_OF(prompt->fingerprint.parts[position], struct part, fingerprint);
}

struct prompt_match {
    struct prompt *prompt; /* NULL if there is none, or it may be the wrong one */
    struct prompt_overlap overlap;
};

/* Searches the prompts computed by `sent_ns`. The cost does not grow with their number. `has_gaps`
 * says that some earlier prompts are not in the table. */
struct prompt_match prompt_search(const struct part_table *table, const struct prompt *prompt,
                                  int64_t sent_ns, bool has_gaps);

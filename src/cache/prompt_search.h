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
    int64_t end_ns;      /* 0 while it is running */
    int64_t input_tokens, output_tokens;
    struct reply_digest reply;
    uint32_t conversation, branch, previous_branch;
    uint32_t session, agent; /* hashes; 0 for none */
    bool was_compacted;
    bool has_next_turn; /* another prompt has taken its branch further */
};

static inline struct part *prompt_part(const struct prompt *prompt, uint32_t position)
{
    return OWNER_OF(prompt->fingerprint.parts[position], struct part, fingerprint);
}

/* The prompt's last reply, which is read only if it has to be compared with one that was generated.
 */
struct last_reply {
    struct text items; /* JSON values, with commas between them */
    bool is_digested;
    struct reply_digest digest;
};

struct prompt_query {
    const struct prompt *prompt;
    struct prompt_comparer comparer;
    struct last_reply reply;
    int64_t sent_ns; /* only the prompts that were computed by then are searched */
    bool is_known_client;
    bool has_gaps; /* some earlier prompts are not in the table */
};

struct prompt_match {
    struct prompt *prompt; /* NULL if there is none, or it may be the wrong one */
    struct relatedness related;
    size_t known_start_bytes; /* the longest start that any prompt was found to share */
};

/* The cost does not grow with the number of prompts. */
struct prompt_match prompt_search(const struct part_table *table, struct prompt_query *query);
/* The query's last reply, if `earlier` got one that is long enough to compare. Otherwise NULL. */
const struct reply_digest *prompt_query_reply(struct prompt_query *query,
                                              const struct prompt *earlier);

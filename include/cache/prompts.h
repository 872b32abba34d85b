/* Fingerprints of the prompts that the engine has computed, in bounded memory. No text of a prompt
 * is kept. One thread uses them. */
#pragma once

#include "cache/verdict.h"

enum {
    MIN_PROMPT_BODY_BYTES = KIB,
    /* These bound the time that one prompt takes to read. */
    MAX_PROMPT_BODY_BYTES = 4 * MIB,
    MAX_PROMPT_PARTS = 4096,
    MAX_PROMPT_CHUNKS = 32 * 1024,
};

struct prompts_stats {
    size_t bytes;
    size_t conversations;
    size_t evicted;
    size_t most_bytes, most_conversations; /* at any time so far */
};

/* The prompt of a request that is under way. It stays in memory until it is closed. */
struct tracked_prompt {
    struct prompt *prompt;
    bool is_remembered;
    bool is_all_new;
    uint32_t previous_conversation;
    struct predecessor predecessor;
};

struct prompts *prompts_new(size_t max_bytes);
/* Every tracked prompt must have been closed. */
void prompts_free(struct prompts *prompts);

/* Fingerprints `body`, and looks for its predecessor among the prompts that were computed by the
 * record's dispatch. NULL if it does not hold one whole prompt, or there is no room. */
struct tracked_prompt *prompts_open(struct prompts *prompts, const struct record *record,
                                    struct text body);
/* A prompt went to the engine without being fingerprinted, so any later one may continue it. */
void prompts_note_gap(struct prompts *prompts);
/* The engine has computed the prompt, so later requests may continue it. */
void prompts_remember(struct prompts *prompts, struct tracked_prompt *tracked, int64_t now_ns);
/* Keeps the record's counts and its reply for the next turn, gives the record its lineage, and
 * frees `tracked`. */
void prompts_close(struct prompts *prompts, struct tracked_prompt *tracked, struct record *record,
                   struct reply_digest reply);

struct prompts_stats prompts_stats(const struct prompts *prompts);

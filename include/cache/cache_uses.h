/* The latest requests that used the engine's prefix cache, and what they took of it. No I/O. */
#pragma once

#include "engines/engine.h"

enum {
    REMEMBERED_CACHE_USES = 1024,
    MAX_USE_ID_BYTES = 64, /* a request with a longer id is counted, but not named */
};

/* A zeroed one knows none. */
struct cache_uses {
    struct cache_use {
        int64_t dispatch_ns, end_ns;
        struct prompt_lineage lineage;
        uint32_t model;
        int32_t tokens; /* of its prompt and its reply */
        int32_t cached_tokens;
        int32_t asked_context_tokens; /* or 0 */
        float cold_ns_per_token;      /* of its prefill, if its prompt was all new; otherwise 0 */
        bool loaded_model;
        bool missed_by_itself; /* it missed, though nothing was seen to happen to the engine */
        uint8_t id_len;
        char id[MAX_USE_ID_BYTES];
        struct span_link span;
    } items[REMEMBERED_CACHE_USES]; /* a ring, in the order of their ends */
    size_t added;

    struct span_id run_id;
    const char *kind;
    int64_t earlier_run_end_ns; /* of the last request that an earlier run served */
    int64_t cached_divisor;     /* the greatest common divisor of this run's cached counts, or 0 */
};

/* What others did with the cache between two requests of one conversation. */
struct cache_traffic {
    int64_t requests;
    int64_t conversations;
    int64_t tokens;         /* that they held in the cache; what they share is counted once */
    int64_t largest_tokens; /* of one request */
    /* The most of its preamble that one of them can have had too, from 0 to 1. */
    double preamble_share;
    bool is_whole;       /* none is too old to be remembered, or is still running */
    bool shares_opening; /* one of them starts as this one does */
    bool has_same_reuse; /* one of them reused just as much as this one did */
    bool has_loaded_model;
    bool is_recurrence; /* the previous request had `missed_by_itself` too */
    /* Of different conversations, the largest first; then NULL. */
    const struct cache_use *largest[MAX_EVICTORS];
};

/* Notes the run that served the record, and its cached count. */
void cache_uses_note_run(struct cache_uses *uses, const struct record *record);
void cache_uses_add(struct cache_uses *uses, const struct record *record);
/* `block_tokens` is what each conversation's room is rounded up to. With `is_by_model`, each model
 * has a cache of its own. */
struct cache_traffic cache_uses_since(const struct cache_uses *uses, const struct record *record,
                                      int64_t since_ns, int64_t block_tokens, bool is_by_model);
/* The least time for each token that the record's model has taken over a prompt that was all new. 0
 * if that is not known. */
double cache_uses_cold_ns_per_token(const struct cache_uses *uses, const struct record *record);
/* As the engine reported it, or else the time to its first output if it was alone. It may be
 * UNKNOWN. */
int64_t cache_use_prefill_ns(const struct record *record);

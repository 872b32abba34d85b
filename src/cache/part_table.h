/* Keeps each distinct part of a prompt once. It finds a part by its fingerprint's hash, by the hash
 * of its raw bytes in a request, or by a chunk of its text. One thread uses it. */
#pragma once

#include <sys/queue.h>

#include "cache/fingerprint.h"

struct part_key {
    uint64_t hash;
    struct part *part; /* NULL while it is not in the table */
    LIST_ENTRY(part_key) bucket;
};

/* What stood at some place in the last request, and may well stand there in the next. */
struct part_guess {
    size_t raw_len;
    uint64_t raw_hash;
    const void *address; /* only to be prefetched, since the part may be gone */
};

struct part {
    struct part_fingerprint fingerprint;
    size_t references;
    LIST_HEAD(, holding) holdings; /* by remembered prompts, the newest first */
    size_t holding_count;
    struct part_guess next;
    bool is_searchable;
    bool lost_a_holder; /* a prompt that had it was evicted */
    struct part_key by_hash, by_raw_hash;
    struct part_key by_chunk[];
};

struct part_table {
    LIST_HEAD(part_bucket, part_key) * buckets;
    size_t bucket_count;
    uint32_t *lost; /* a tag for each evicted chunk; a new one may overwrite an old one */
    size_t lost_count;
    size_t bytes;
};

/* Sized for parts of `max_bytes` in all. Call part_table_fini even if it fails. */
MUST_CHECK bool part_table_init(struct part_table *table, size_t max_bytes);
/* Once every part is released. */
void part_table_fini(struct part_table *table);

/* Finds a part by any of its keys. If several parts have a chunk, it finds the newest. */
struct part *part_table_find(const struct part_table *table, uint64_t hash);
/* Starts to load what a search for that hash will read first. */
void part_table_prefetch(const struct part_table *table, uint64_t hash);
/* Of the parts indexed for `model`, finds the newest of those that share the longest start with
 * `fingerprint`, and sets `bytes` to the length of that start. */
struct part *part_table_find_by_start(const struct part_table *table,
                                      const struct part_fingerprint *fingerprint, uint64_t model,
                                      size_t *bytes);
/* Returns the part with a new reference, or NULL if memory ran out. */
struct part *part_table_add(struct part_table *table, const struct part_fingerprint *fingerprint,
                            uint64_t raw_hash);
/* Lets the part be found by its chunks. */
void part_table_index(struct part_table *table, struct part *part, uint64_t model);
void part_table_release(struct part_table *table, struct part *part);
bool part_table_has_lost(const struct part_table *table, const struct text_chunk *chunk);

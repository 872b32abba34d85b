/* Keeps each distinct part of a prompt once, and finds it by its hash, by its spelling or by a
 * chunk of its text. The caller locks. */
#pragma once

#include <sys/queue.h>

#include "cache/fingerprint.h"

struct part_key {
    uint64_t hash;
    struct part *part; /* NULL while it is not in the table */
    LIST_ENTRY(part_key) bucket;
};

struct part {
    struct part_print print;
    size_t references;
    LIST_HEAD(, holding) holdings; /* by remembered prompts, the newest first */
    size_t holding_count;
    size_t next_len; /* of the spelling that last came after this one */
    bool is_searchable;
    bool lost_a_holder; /* a prompt that had it was pushed out */
    struct part_key by_hash, by_spelling;
    struct part_key by_chunk[];
};

struct part_table {
    LIST_HEAD(part_bucket, part_key) * buckets;
    size_t bucket_count;
    uint32_t *lost; /* what is left of chunks that were pushed out; new ones overwrite old */
    size_t lost_count;
    size_t bytes;
};

/* Sized for parts of `max_bytes` in all. part_table_fini is due either way. */
MUST_CHECK bool part_table_init(struct part_table *table, size_t max_bytes);
/* Once every part is released. */
void part_table_fini(struct part_table *table);

/* By any of its keys. Of the parts that have a chunk, this is the newest. */
struct part *part_table_find(const struct part_table *table, uint64_t hash);
/* The newest of those indexed for `model` that begin most like `print`, and for how many bytes. */
struct part *part_table_find_by_start(const struct part_table *table,
                                      const struct part_print *print, uint64_t model,
                                      size_t *bytes);
/* Returns the part with a new reference, or NULL if memory ran out. */
struct part *part_table_add(struct part_table *table, const struct part_print *print,
                            uint64_t spelling);
/* From now on its chunks lead to it. */
void part_table_index(struct part_table *table, struct part *part, uint64_t model);
void part_table_release(struct part_table *table, struct part *part);
bool part_table_has_lost(const struct part_table *table, const struct chunk *chunk);

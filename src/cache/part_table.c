#include "part_table.h"

#include <stdlib.h>

#include "base/prefetch.h"

enum {
    BYTES_PER_BUCKET = 128,
    BYTES_PER_LOST_CHUNK = 32,
    MIN_LOST_CHUNKS = 16 * 1024,
};

/* The buckets never grow, as uthash's would: moving every key would hold up the traffic. */
bool part_table_init(struct part_table *table, size_t max_bytes)
{
    *table = (struct part_table){.bucket_count = max_bytes / BYTES_PER_BUCKET + 1,
                                 .lost_count = max_bytes / BYTES_PER_LOST_CHUNK};
    table->bytes =
        table->bucket_count * sizeof(*table->buckets) + table->lost_count * sizeof(*table->lost);
    if (table->lost_count < MIN_LOST_CHUNKS)
        table->lost_count = MIN_LOST_CHUNKS;
    table->buckets = calloc(table->bucket_count, sizeof(*table->buckets));
    table->lost = calloc(table->lost_count, sizeof(*table->lost));
    return table->buckets && table->lost;
}

void part_table_fini(struct part_table *table)
{
    free(table->buckets);
    free(table->lost);
}

static struct part_key *find_key(const struct part_table *table, uint64_t hash)
{
    struct part_key *key = LIST_FIRST(&table->buckets[hash % table->bucket_count]);
    while (key && key->hash != hash)
        key = LIST_NEXT(key, bucket);
    return key;
}

void part_table_prefetch(const struct part_table *table, uint64_t hash)
{
    prefetch(&table->buckets[hash % table->bucket_count], 1);
}

static void remove_key(struct part_key *key)
{
    if (!key || !key->part)
        return;
    LIST_REMOVE(key, bucket);
    key->part = NULL;
}

static void set_key(struct part_table *table, struct part_key *key, uint64_t hash,
                    struct part *part)
{
    remove_key(key);
    remove_key(find_key(table, hash));
    *key = (struct part_key){.hash = hash, .part = part};
    LIST_INSERT_HEAD(&table->buckets[hash % table->bucket_count], key, bucket);
}

struct part *part_table_find(const struct part_table *table, uint64_t hash)
{
    const struct part_key *key = find_key(table, hash);
    return key ? key->part : NULL;
}

static size_t part_bytes(const struct part_fingerprint *fingerprint)
{
    return sizeof(struct part) +
           fingerprint->chunk_count * (sizeof(struct part_key) + sizeof(struct text_chunk));
}

struct part *part_table_add(struct part_table *table, const struct part_fingerprint *fingerprint,
                            uint64_t raw_hash)
{
    struct part *part = part_table_find(table, fingerprint->hash);
    if (!part) {
        part = calloc(1, part_bytes(fingerprint));
        if (!part)
            return NULL;
        table->bytes += part_bytes(fingerprint);
        part->fingerprint = *fingerprint;
        if (fingerprint->chunk_count)
            part->fingerprint.chunks =
                memcpy(part->by_chunk + fingerprint->chunk_count, fingerprint->chunks,
                       fingerprint->chunk_count * sizeof(struct text_chunk));
        set_key(table, &part->by_hash, fingerprint->hash, part);
    }
    set_key(table, &part->by_raw_hash, raw_hash, part);
    part->references++;
    return part;
}

/* Extends the running hash of a part's first chunks by one more. */
static uint64_t extend_start(uint64_t start, const struct text_chunk *chunk)
{
    return (start ^ chunk->hash) * UINT64_C(0x9e3779b97f4a7c15) + 1;
}

/* The table is far larger than the processor's cache. This has the buckets of all of a part's keys
 * loaded together, and then the first key in each, instead of one after another as they are used.
 */
static void prefetch_chunk_keys(const struct part_table *table,
                                const struct part_fingerprint *fingerprint, uint64_t model)
{
    for (int pass = 0; pass < 2; pass++) {
        uint64_t start = model;
        for (uint32_t i = 0; i < fingerprint->chunk_count; i++) {
            start = extend_start(start, &fingerprint->chunks[i]);
            uint64_t hashes[] = {start, fingerprint->chunks[i].hash};
            for (size_t j = i % 2; j < ARRAY_COUNT(hashes); j++) {
                const struct part_bucket *bucket = &table->buckets[hashes[j] % table->bucket_count];
                prefetch(pass ? (const void *)LIST_FIRST(bucket) : bucket, 1);
            }
        }
    }
}

/* Odd chunks are keyed by their own hash, and even ones by the running hash of the part's start. A
 * key leads only to the newest part, so without the latter, edited copies would hide the original.
 */
void part_table_index(struct part_table *table, struct part *part, uint64_t model)
{
    if (part->is_searchable)
        return;
    uint64_t start = model;
    prefetch_chunk_keys(table, &part->fingerprint, model);
    for (uint32_t i = 0; i < part->fingerprint.chunk_count; i++) {
        const struct text_chunk *chunk = &part->fingerprint.chunks[i];
        start = extend_start(start, chunk);
        if (chunk->bytes >= MIN_CHUNK_BYTES)
            set_key(table, &part->by_chunk[i], i % 2 ? chunk->hash : start, part);
    }
    part->is_searchable = true;
}

struct part *part_table_find_by_start(const struct part_table *table,
                                      const struct part_fingerprint *fingerprint, uint64_t model,
                                      size_t *bytes)
{
    struct part *found = NULL;
    uint64_t start = model;
    size_t bytes_so_far = 0;
    prefetch_chunk_keys(table, fingerprint, model);
    for (uint32_t i = 0; i < fingerprint->chunk_count; i++) {
        start = extend_start(start, &fingerprint->chunks[i]);
        bytes_so_far += fingerprint->chunks[i].bytes;
        struct part *part = i % 2 ? NULL : part_table_find(table, start);
        if (part) {
            found = part;
            *bytes = bytes_so_far;
        }
    }
    return found;
}

/* Never 0, which marks an empty slot. */
static uint32_t tag_of(const struct text_chunk *chunk)
{
    return (uint32_t)(chunk->hash >> 32) | 1;
}

void part_table_release(struct part_table *table, struct part *part)
{
    if (--part->references)
        return;
    for (uint32_t i = 0; i < part->fingerprint.chunk_count; i++) {
        const struct text_chunk *chunk = &part->fingerprint.chunks[i];
        remove_key(&part->by_chunk[i]);
        if (part->is_searchable && chunk->bytes)
            table->lost[chunk->hash % table->lost_count] = tag_of(chunk);
    }
    remove_key(&part->by_hash);
    remove_key(&part->by_raw_hash);
    table->bytes -= part_bytes(&part->fingerprint);
    free(part);
}

bool part_table_has_lost(const struct part_table *table, const struct text_chunk *chunk)
{
    return table->lost[chunk->hash % table->lost_count] == tag_of(chunk);
}

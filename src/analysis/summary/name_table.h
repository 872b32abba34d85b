/* Counts how often each name occurs. uthash would take three times the memory, and an allocation
 * for each of millions of names. */
#pragma once

#include "base/buf.h"

struct name_entry {
    size_t name_offset, name_len;
    size_t count;
    uint32_t hash;
    uint32_t mark; /* the caller's; it starts as 0 */
};

struct name_table {
    struct buf entries; /* an array, in the order in which the names first came */
    struct buf names;
    uint32_t *slots; /* each is 0, or an entry's index plus one */
    size_t slot_count;
    size_t count;
};

#define NAME_TABLE ((struct name_table){.entries = BUF(GIB), .names = BUF(GIB)})

void name_table_fini(struct name_table *table);
/* Counts one more of that name. Entries may move. False if memory ran out. */
MUST_CHECK bool name_table_count(struct name_table *table, struct text name, uint32_t hash);
/* NULL if it has not been counted. */
struct name_entry *name_table_find(const struct name_table *table, struct text name, uint32_t hash);

static inline struct name_entry *name_table_at(const struct name_table *table, size_t index)
{
    return (struct name_entry *)(void *)table->entries.data + index;
}

static inline struct text name_table_name(const struct name_table *table,
                                          const struct name_entry *entry)
{
    return (struct text){buf_text(&table->names).data + entry->name_offset, entry->name_len};
}

static inline size_t name_table_bytes(const struct name_table *table)
{
    return table->entries.len + table->names.len + table->slot_count * sizeof(*table->slots);
}

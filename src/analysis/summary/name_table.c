#include "name_table.h"

#include <stdlib.h>

#include "base/pack.h"

enum {
    FIRST_SLOT_COUNT = 64
};

void name_table_fini(struct name_table *table)
{
    buf_fini(&table->entries);
    buf_fini(&table->names);
    free(table->slots);
}

/* The slot that has the name, or else the empty one where it belongs. */
static uint32_t *find_slot(const struct name_table *table, struct text name, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &table->slots[at & (table->slot_count - 1)];
        if (!*slot)
            return slot;
        const struct name_entry *entry = name_table_at(table, *slot - 1);
        if (entry->hash == hash && text_equals(name_table_name(table, entry), name))
            return slot;
    }
}

static bool grow(struct name_table *table)
{
    size_t slot_count = table->slot_count ? 4 * table->slot_count : FIRST_SLOT_COUNT;
    uint32_t *slots = calloc(slot_count, sizeof(*slots));
    if (!slots)
        return false;
    free(table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    for (size_t i = 0; i < table->count; i++) {
        const struct name_entry *entry = name_table_at(table, i);
        *find_slot(table, name_table_name(table, entry), entry->hash) = (uint32_t)i + 1;
    }
    return true;
}

bool name_table_count(struct name_table *table, struct text name, uint32_t hash)
{
    if (2 * table->count >= table->slot_count && !grow(table))
        return false;
    uint32_t *slot = find_slot(table, name, hash);
    if (!*slot) {
        struct name_entry entry = {table->names.len, name.len, .hash = hash};
        pack_bytes(&table->entries, &entry, sizeof(entry));
        buf_add(&table->names, name);
        if (table->entries.error || table->names.error)
            return false;
        *slot = (uint32_t)++table->count;
    }
    name_table_at(table, *slot - 1)->count++;
    return true;
}

struct name_entry *name_table_find(const struct name_table *table, struct text name, uint32_t hash)
{
    uint32_t slot = table->count ? *find_slot(table, name, hash) : 0;
    return slot ? name_table_at(table, slot - 1) : NULL;
}

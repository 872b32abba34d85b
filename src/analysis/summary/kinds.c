#include "analysis/summary/kinds.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/pack.h"
#include "name_table.h"

/* A key is these, each as a packed text. */
static const enum label key_labels[] = {LABEL_INSTANCE, LABEL_MODEL, LABEL_ROUTE};

static bool write_key(struct kinds *kinds, const struct summary_row *row)
{
    buf_clear(&kinds->key);
    for (size_t i = 0; i < ARRAY_COUNT(key_labels); i++) {
        struct text label = row->labels[key_labels[i]];
        if (key_labels[i] == LABEL_INSTANCE && kinds->ignores_instance)
            label = NO_TEXT;
        if (label.len > MAX_LABEL_BYTES) /* in a log that another program wrote */
            label.len = MAX_LABEL_BYTES;
        pack_text(&kinds->key, label);
    }
    return !kinds->key.error;
}

static bool make_table(struct kinds *kinds)
{
    kinds->table = malloc(sizeof(*kinds->table));
    if (!kinds->table)
        return false;
    *kinds->table = NAME_TABLE;
    kinds->key = BUF(4 * KIB);
    return true;
}

bool kinds_number(struct kinds *kinds, struct summary_row *row)
{
    row->kind = NO_KIND;
    if (row->failed)
        return true;
    if (!kinds->table && !make_table(kinds))
        return false;
    if (!write_key(kinds, row))
        return false;
    struct text key = buf_text(&kinds->key);
    uint32_t hash = (uint32_t)XXH3_64bits(key.data, key.len);
    const struct name_entry *entry = name_table_find(kinds->table, key, hash);
    if (entry) {
        row->kind = (uint32_t)(entry - name_table_at(kinds->table, 0)) + 1;
    } else if (kinds->count == MAX_KINDS) {
        kinds->has_more = true;
    } else {
        if (!name_table_count(kinds->table, key, hash))
            return false;
        row->kind = (uint32_t)++kinds->count;
    }
    return true;
}

static struct text label_of(const struct kinds *kinds, size_t kind, enum label label)
{
    struct unpacker key = {name_table_name(kinds->table, name_table_at(kinds->table, kind - 1)),
                           false};
    for (size_t i = 0; i < ARRAY_COUNT(key_labels); i++) {
        struct text value = unpack_text(&key);
        if (key_labels[i] == label)
            return value;
    }
    return NO_TEXT;
}

struct text kinds_distinct_label(const struct kinds *kinds, size_t kind, enum label label)
{
    struct text value = label_of(kinds, kind, label);
    for (size_t other = 1; other <= kinds->count; other++) {
        if (!text_equals(label_of(kinds, other, label), value))
            return value;
    }
    return NO_TEXT;
}

void kinds_fini(struct kinds *kinds)
{
    if (kinds->table)
        name_table_fini(kinds->table);
    free(kinds->table);
    buf_fini(&kinds->key);
}

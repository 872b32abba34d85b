/* An external hash aggregation. Each partition in turn has its names counted in a table, its rows
 * dealt out to their groups, and its groups written in order as a run. The runs are then merged. A
 * partition with too many names for the table is first divided by more bits of the hash. */
#include "analysis/summary/groups.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "name_table.h"

enum {
    PARTITION_BITS = 8,
    MAX_DEPTH = 4, /* the other 32 bits of a hash are the table's */
};

_Static_assert(GROUP_PARTITIONS == 1 << PARTITION_BITS, "each level takes that many bits");

/* What groups are ordered by. */
struct group_key {
    struct text name;
    size_t row_count;
};

/* An item of a run is this, then the name. */
struct stored_group {
    struct spill_chunk first;
    size_t row_count;
};

struct sorting {
    struct groups *groups;
    size_t limit;
    /* The last group of a run that has reached the limit. No later group can be among the first. */
    struct buf cutoff_name;
    size_t cutoff_row_count; /* 0 until there is one */
};

static uint64_t hash_of(struct text name)
{
    return XXH3_64bits(name.data, name.len);
}

static size_t partition_of(struct text name, unsigned depth)
{
    return hash_of(name) >> (64 - PARTITION_BITS * (depth + 1)) & (GROUP_PARTITIONS - 1);
}

bool groups_add(struct groups *groups, struct text name, const struct summary_row *row)
{
    /* Two groups of one name would be one key twice in the JSON. */
    if (!name.len || text_equals(name, TEXT(NO_GROUP_NAME)))
        return rows_add(&groups->partitions[GROUP_PARTITIONS], groups->spill, row);
    return rows_add_named(&groups->partitions[partition_of(name, 0)], groups->spill, name, row);
}

void groups_fini(struct groups *groups)
{
    for (size_t i = 0; i < ARRAY_COUNT(groups->partitions); i++)
        rows_fini(&groups->partitions[i]);
    spill_list_fini(&groups->sorted);
}

static uint64_t number_of(struct text name)
{
    uint64_t number = 0;
    for (size_t i = 0; i < name.len && name.data[i] >= '0' && name.data[i] <= '9'; i++)
        number = 10 * number + (uint64_t)(name.data[i] - '0');
    return name.len ? number : UINT64_MAX;
}

/* Among equals the names decide, and the group that has none is last. */
static bool is_before(const struct groups *groups, struct group_key a, struct group_key b)
{
    if (groups->is_numbered && number_of(a.name) != number_of(b.name))
        return number_of(a.name) < number_of(b.name);
    if (a.row_count != b.row_count)
        return a.row_count > b.row_count;
    if (!a.name.len || !b.name.len)
        return a.name.len > b.name.len;
    int order = memcmp(a.name.data, b.name.data, a.name.len < b.name.len ? a.name.len : b.name.len);
    return order ? order < 0 : a.name.len < b.name.len;
}

static bool add_to_run(struct spill_list *run, struct spill *spill, struct text name,
                       struct rows *rows)
{
    if (!spill_list_flush(&rows->list))
        return false;
    struct buf *item = &spill->scratch;
    buf_clear(item);
    pack_bytes(item, &(struct stored_group){rows->list.first, rows_count(rows)},
               sizeof(struct stored_group));
    buf_add(item, name);
    return !item->error && spill_list_add(run, spill, buf_text(item));
}

static struct group read_stored(struct spill *spill, struct text item)
{
    struct unpacker in = {item, false};
    struct stored_group stored;
    unpack_bytes(&in, &stored, sizeof(stored));
    return (struct group){
        .name = in.rest.len ? in.rest : NO_TEXT,
        .rows.list = {.spill = spill, .count = stored.row_count, .first = stored.first}};
}

/* A run that is being merged, and its next group. */
struct merge_input {
    struct spill_cursor cursor;
    struct text item;
    struct group_key key;
};

struct merge {
    struct merge_input inputs[GROUP_PARTITIONS + 1];
    struct merge_input *waiting[GROUP_PARTITIONS + 1]; /* the one whose group is first comes last */
    size_t waiting_count;
};

/* Moves an input on to its next group, and if it has one puts it in its place among the waiting. */
static void advance(const struct groups *groups, struct merge *merge, struct merge_input *input)
{
    if (!spill_cursor_next(&input->cursor, &input->item))
        return;
    struct group group = read_stored(groups->spill, input->item);
    input->key = (struct group_key){group.name, rows_count(&group.rows)};
    size_t low = 0, high = merge->waiting_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (is_before(groups, input->key, merge->waiting[middle]->key))
            low = middle + 1;
        else
            high = middle;
    }
    memmove(&merge->waiting[low + 1], &merge->waiting[low],
            (merge->waiting_count++ - low) * sizeof(struct merge_input *));
    merge->waiting[low] = input;
}

static bool merge_runs(const struct sorting *sorting, struct spill_list *runs, size_t count,
                       struct spill_list *merged)
{
    const struct groups *groups = sorting->groups;
    struct merge *merge = calloc(1, sizeof(*merge));
    if (!merge)
        return false;
    for (size_t i = 0; i < count; i++) {
        spill_cursor_begin(&merge->inputs[i].cursor, &runs[i]);
        advance(groups, merge, &merge->inputs[i]);
    }
    bool ok = true;
    while (ok && merge->waiting_count && merged->count < sorting->limit) {
        struct merge_input *first = merge->waiting[--merge->waiting_count];
        ok = spill_list_add(merged, groups->spill, first->item);
        advance(groups, merge, first);
    }
    for (size_t i = 0; i < count; i++)
        ok &= spill_cursor_end(&merge->inputs[i].cursor);
    free(merge);
    return spill_list_flush(merged) && ok;
}

/* One partition's names, and those of them that may be among the first. */
struct partition_groups {
    const struct groups *groups;
    struct name_table table;
    struct name_entry **chosen; /* in order */
    size_t chosen_count;
};

static struct group_key key_of(const struct name_table *table, const struct name_entry *entry)
{
    return (struct group_key){name_table_name(table, entry), entry->count};
}

static int compare_entries(const void *first, const void *second, void *context)
{
    const struct partition_groups *found = context;
    struct name_entry *const *a = first, *const *b = second;
    return is_before(found->groups, key_of(&found->table, *a), key_of(&found->table, *b)) ? -1 : 1;
}

/* Stops, and sets `is_full`, once the table has outgrown `max_bytes` with more than one name. */
static bool count_names(struct name_table *table, struct rows *partition, size_t max_bytes,
                        bool *is_full)
{
    struct spill_cursor cursor = {0};
    struct text item;
    bool ok = true;
    *is_full = false;
    spill_cursor_begin(&cursor, &partition->list);
    while (ok && !*is_full && spill_cursor_next(&cursor, &item)) {
        struct text name = rows_item_name(item);
        ok = name_table_count(table, name, (uint32_t)hash_of(name));
        *is_full = table->count > 1 && name_table_bytes(table) > max_bytes;
    }
    return spill_cursor_end(&cursor) && ok;
}

static bool choose_groups(struct sorting *sorting, struct partition_groups *found)
{
    struct name_table *table = &found->table;
    struct group_key cutoff = {buf_text(&sorting->cutoff_name), sorting->cutoff_row_count};
    found->chosen = reallocarray(NULL, table->count, sizeof(struct name_entry *));
    if (!found->chosen)
        return false;
    for (size_t i = 0; i < table->count; i++) {
        struct name_entry *entry = name_table_at(table, i);
        if (!cutoff.row_count || is_before(sorting->groups, key_of(table, entry), cutoff))
            found->chosen[found->chosen_count++] = entry;
    }
    qsort_r(found->chosen, found->chosen_count, sizeof(struct name_entry *), compare_entries,
            found);
    if (found->chosen_count > sorting->limit)
        found->chosen_count = sorting->limit;
    if (!found->chosen_count || found->chosen_count < sorting->limit)
        return true;
    cutoff = key_of(table, found->chosen[found->chosen_count - 1]);
    buf_clear(&sorting->cutoff_name);
    buf_add(&sorting->cutoff_name, cutoff.name);
    sorting->cutoff_row_count = cutoff.row_count;
    return !sorting->cutoff_name.error;
}

/* Copies each row of a chosen group to that group's place in `rows`. */
static bool deal_rows(struct partition_groups *found, struct rows *partition, struct rows *rows)
{
    struct spill_cursor cursor = {0};
    struct text item;
    bool ok = true;
    for (size_t i = 0; i < found->chosen_count; i++)
        found->chosen[i]->mark = (uint32_t)i + 1;
    spill_cursor_begin(&cursor, &partition->list);
    while (ok && spill_cursor_next(&cursor, &item)) {
        struct text name = rows_item_name(item);
        const struct name_entry *entry =
            name_table_find(&found->table, name, (uint32_t)hash_of(name));
        if (entry && entry->mark)
            ok = spill_list_add(&rows[entry->mark - 1].list, found->groups->spill, item);
    }
    return spill_cursor_end(&cursor) && ok;
}

static bool write_run(struct partition_groups *found, struct rows *partition,
                      struct spill_list *run)
{
    struct spill *spill = found->groups->spill;
    if (!found->chosen_count)
        return true;
    if (found->table.count == 1)
        return add_to_run(run, spill, name_table_name(&found->table, found->chosen[0]), partition);

    struct rows *rows = calloc(found->chosen_count, sizeof(*rows));
    if (!rows)
        return false;
    bool ok = deal_rows(found, partition, rows);
    for (size_t i = 0; i < found->chosen_count; i++) {
        if (ok)
            ok = add_to_run(run, spill, name_table_name(&found->table, found->chosen[i]), &rows[i]);
        rows_fini(&rows[i]);
    }
    free(rows);
    return ok;
}

static bool sort_partitions(struct sorting *sorting, struct rows *partitions, size_t count,
                            unsigned depth, struct spill_list *merged);

static bool divide_and_sort(struct sorting *sorting, struct rows *partition, unsigned depth,
                            struct spill_list *run)
{
    struct rows *parts = calloc(GROUP_PARTITIONS, sizeof(*parts));
    if (!parts)
        return false;
    struct spill_cursor cursor = {0};
    struct text item;
    bool ok = true;
    spill_cursor_begin(&cursor, &partition->list);
    while (ok && spill_cursor_next(&cursor, &item)) {
        struct rows *part = &parts[partition_of(rows_item_name(item), depth)];
        ok = spill_list_add(&part->list, sorting->groups->spill, item);
    }
    ok &= spill_cursor_end(&cursor);
    if (ok)
        ok = sort_partitions(sorting, parts, GROUP_PARTITIONS, depth, run);
    for (size_t i = 0; i < GROUP_PARTITIONS; i++)
        rows_fini(&parts[i]);
    free(parts);
    return ok;
}

/* Leaves the run flushed. */
static bool sort_partition(struct sorting *sorting, struct rows *partition, unsigned depth,
                           struct spill_list *run)
{
    struct groups *groups = sorting->groups;
    struct partition_groups found = {.groups = groups, .table = NAME_TABLE};
    size_t max_bytes = depth + 1 < MAX_DEPTH ? groups->max_table_bytes : SIZE_MAX;
    bool is_full;
    bool ok = count_names(&found.table, partition, max_bytes, &is_full);
    if (ok && is_full) {
        name_table_fini(&found.table);
        return divide_and_sort(sorting, partition, depth + 1, run);
    }
    groups->count += found.table.count;
    if (ok)
        ok = choose_groups(sorting, &found);
    if (ok)
        ok = write_run(&found, partition, run);
    free(found.chosen);
    name_table_fini(&found.table);
    return spill_list_flush(run) && ok;
}

static bool sort_partitions(struct sorting *sorting, struct rows *partitions, size_t count,
                            unsigned depth, struct spill_list *merged)
{
    struct spill_list *runs = calloc(count, sizeof(*runs));
    bool ok = runs != NULL;
    for (size_t i = 0; ok && i < count; i++)
        ok = spill_list_flush(&partitions[i].list);
    for (size_t i = 0; ok && i < count; i++) {
        if (rows_count(&partitions[i]))
            ok = sort_partition(sorting, &partitions[i], depth, &runs[i]);
    }
    if (ok)
        ok = merge_runs(sorting, runs, count, merged);
    free(runs);
    return ok;
}

bool groups_sort(struct groups *groups, size_t limit)
{
    struct sorting sorting = {.groups = groups, .limit = limit, .cutoff_name = BUF(GIB)};
    bool ok = sort_partitions(&sorting, groups->partitions, ARRAY_COUNT(groups->partitions), 0,
                              &groups->sorted);
    buf_fini(&sorting.cutoff_name);
    return ok;
}

struct group_cursor group_cursor_begin(struct groups *groups)
{
    struct group_cursor cursor = {0};
    spill_cursor_begin(&cursor.items, &groups->sorted);
    return cursor;
}

bool group_cursor_next(struct group_cursor *cursor)
{
    struct text item;
    if (!spill_cursor_next(&cursor->items, &item))
        return false;
    cursor->group = read_stored(cursor->items.spill, item);
    cursor->group.index = cursor->read_count++;
    return true;
}

bool group_cursor_end(struct group_cursor *cursor)
{
    return spill_cursor_end(&cursor->items);
}

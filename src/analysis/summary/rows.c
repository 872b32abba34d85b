/* An item of the list is the name as a packed text, the kind, then the row as in row_bytes.h. */
#include "analysis/summary/rows.h"

#include "analysis/summary/row_bytes.h"

bool rows_add_named(struct rows *rows, struct spill *spill, struct text name,
                    const struct summary_row *row)
{
    struct buf *item = &spill->scratch;
    buf_clear(item);
    pack_text(item, name);
    pack_number(item, row->kind);
    row_bytes_write_unlabelled(item, row);
    return !item->error && spill_list_add(&rows->list, spill, buf_text(item));
}

bool rows_add(struct rows *rows, struct spill *spill, const struct summary_row *row)
{
    return rows_add_named(rows, spill, NO_TEXT, row);
}

void rows_fini(struct rows *rows)
{
    spill_list_fini(&rows->list);
}

size_t row_set_count(struct row_set set)
{
    size_t count = 0;
    for (size_t i = 0; i < set.part_count; i++)
        count += rows_count(&set.parts[i]);
    return count;
}

static void forget_measures(struct summary_row *row)
{
    row->input_tokens = NAN;
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        row->values[measure] = NAN;
}

bool row_cursor_next(struct row_cursor *cursor)
{
    struct unpacker item = {0};
    while (!spill_cursor_next(&cursor->items, &item.rest)) {
        if (!cursor->left.part_count)
            return false;
        spill_cursor_begin(&cursor->items, &cursor->left.parts->list);
        cursor->left.parts++;
        cursor->left.part_count--;
    }
    unpack_text(&item);
    uint32_t kind = (uint32_t)unpack_number(&item);
    if (!row_bytes_read(&cursor->row, item.rest)) {
        cursor->items.failed = true;
        return false;
    }
    cursor->row.kind = kind;
    if (cursor->row.failed)
        forget_measures(&cursor->row);
    return true;
}

bool row_cursor_end(struct row_cursor *cursor)
{
    return spill_cursor_end(&cursor->items);
}

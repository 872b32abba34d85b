#include "analysis/summary/rows.h"

#include <stdlib.h>

#include "analysis/summary/row_bytes.h"

bool rows_add(struct rows *rows, const struct summary_row *row)
{
    struct summary_row kept = *row;
    memset(kept.labels, 0, sizeof(kept.labels));
    if (row->failed) {
        kept.input_tokens = NAN;
        for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
            kept.values[measure] = NAN;
    }
    rows->bytes.max_bytes = SIZE_MAX / 4;
    row_bytes_write(&rows->bytes, &kept);
    if (rows->bytes.error)
        return false;
    rows->count++;
    return true;
}

void rows_fini(struct rows *rows)
{
    buf_fini(&rows->bytes);
    rows->count = 0;
}

size_t row_set_count(struct row_set set)
{
    size_t count = 0;
    for (size_t i = 0; i < set.part_count; i++)
        count += set.parts[i]->count;
    return count;
}

bool row_set_sample(struct row_set set, enum measure measure, struct sample *sample)
{
    *sample = (struct sample){reallocarray(NULL, row_set_count(set) + 1, sizeof(double)), 0};
    for (struct row_cursor cursor = {.left = set}; sample->values && row_next(&cursor);) {
        if (!isnan(cursor.row.values[measure]))
            sample->values[sample->count++] = cursor.row.values[measure];
    }
    return sample->values != NULL;
}

bool row_next(struct row_cursor *cursor)
{
    while (!cursor->unread.rest.len) {
        if (!cursor->left.part_count)
            return false;
        const struct rows *rows = *cursor->left.parts++;
        cursor->left.part_count--;
        cursor->unread.rest = buf_text(&rows->bytes);
    }
    return row_bytes_read(&cursor->row, &cursor->unread);
}

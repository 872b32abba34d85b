/* The rows of many requests, kept exactly in a spill at about 60 bytes each. Labels are not kept,
 * nor are the measures of a request that failed. After a false, spill_problem says why. */
#pragma once

#include "analysis/summary/summary_row.h"
#include "base/spill.h"

/* Zeroed, it is empty. */
struct rows {
    struct spill_list list;
};

/* Several, read as one. It borrows them. */
struct row_set {
    struct rows *parts;
    size_t part_count;
};

/* Starts as {.left = set}, before the first row. */
struct row_cursor {
    struct row_set left;
    struct spill_cursor items;
    struct summary_row row;
};

MUST_CHECK bool rows_add(struct rows *rows, struct spill *spill, const struct summary_row *row);
/* The same, with the name of the row's group. */
MUST_CHECK bool rows_add_named(struct rows *rows, struct spill *spill, struct text name,
                               const struct summary_row *row);
/* The name that an item of the list was added with. */
static inline struct text rows_item_name(struct text item)
{
    return unpack_text(&(struct unpacker){item, false});
}
void rows_fini(struct rows *rows);

static inline size_t rows_count(const struct rows *rows)
{
    return rows->list.count;
}

/* Accepts NULL, for no rows. */
static inline struct row_set row_set_of(struct rows *rows)
{
    return (struct row_set){rows, rows ? 1 : 0};
}

size_t row_set_count(struct row_set set);

/* False at the end, and on failure. */
bool row_cursor_next(struct row_cursor *cursor);
/* Due however far it has come. False if any reading failed. */
MUST_CHECK bool row_cursor_end(struct row_cursor *cursor);

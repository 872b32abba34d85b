/* The rows of many requests, kept exactly in about 50 bytes each. Labels are not kept, nor are the
 * measures of a request that failed. */
#pragma once

#include "analysis/summary/summary_row.h"
#include "base/pack.h"

/* Zeroed, it is empty. */
struct rows {
    struct buf bytes;
    size_t count;
};

/* Several, read as one. All of it is borrowed. */
struct row_set {
    struct rows *const *parts;
    size_t part_count;
};

/* Starts as {.left = set}, before the first row. */
struct row_cursor {
    struct row_set left;
    struct unpacker unread;
    struct summary_row row;
};

struct sample {
    double *values; /* the caller frees them */
    size_t count;
};

/* False if memory ran out. */
MUST_CHECK bool rows_add(struct rows *rows, const struct summary_row *row);
void rows_fini(struct rows *rows);

size_t row_set_count(struct row_set set);
/* The known values of one measure, in the order of the rows. False if memory ran out. */
MUST_CHECK bool row_set_sample(struct row_set set, enum measure measure, struct sample *sample);

/* Moves the cursor to the next row. False at the end. */
bool row_next(struct row_cursor *cursor);

/* The numbers of many requests, kept exactly in about 55 bytes each. Labels are not kept, nor are
 * the measures of a request that failed. */
#pragma once

#include "analysis/summary/summary_row.h"

/* Each summarised measure is a field too, under its own number. */
enum field {
    FIELD_INPUT_TOKENS = SUMMARISED_COUNT,
    FIELD_CONCURRENCY,
    FIELD_ARRIVAL,
    FIELD_DURATION,
    FIELD_MISSED_TOKENS,
    FIELD_MISS_SECONDS,
    FIELD_MISS_OFFSET,
    FIELD_FLAGS,
    FIELD_COUNT,
};

/* Zeroed, it is empty. */
struct rows {
    uint8_t *bytes;
    size_t len, capacity;
    size_t count;
};

/* Several, read as one. All of it is borrowed. */
struct row_set {
    struct rows *const *parts;
    size_t part_count;
};

/* Starts as {set}, before the first row. */
struct row_cursor {
    struct row_set left;
    const uint8_t *row, *next, *end;
};

struct sample {
    double *values; /* the caller frees them */
    size_t count;
};

/* False if memory ran out. */
MUST_CHECK bool rows_add(struct rows *rows, const struct summary_row *row);
void rows_fini(struct rows *rows);

size_t row_set_count(struct row_set set);
/* The known values of one field, in the order of the rows. False if memory ran out. */
MUST_CHECK bool row_set_sample(struct row_set set, unsigned field, struct sample *sample);

bool row_next(struct row_cursor *cursor);
/* NAN if unknown. Much cheaper than unpacking the row. */
double row_field(const struct row_cursor *cursor, unsigned field);
void row_unpack(const struct row_cursor *cursor, struct summary_row *row);

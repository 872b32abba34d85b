/* Sorts rows into any number of named groups, in a fixed amount of memory. After a false,
 * spill_problem says why. */
#pragma once

#include "analysis/summary/rows.h"

#define NO_GROUP_NAME "(none)"

enum {
    GROUP_PARTITIONS = 256
};

struct group {
    struct text name; /* absent for the rows that have none */
    struct rows rows;
    size_t index; /* in the order of the groups */
};

/* Starts as GROUPS(spill). */
struct groups {
    struct spill *spill;
    /* Then the names start with numbers, and the groups are ordered by those. Otherwise the one
     * with the most rows is first. */
    bool is_numbered;
    size_t max_table_bytes;

    /* A row waits in the partition that the hash of its name chooses. The last has no names. */
    struct rows partitions[GROUP_PARTITIONS + 1];

    /* Set by groups_sort. */
    size_t count; /* whatever the limit */
    struct spill_list sorted;
};

#define GROUPS(in_spill) ((struct groups){.spill = (in_spill), .max_table_bytes = 8 * MIB})

/* An empty name is none, and so is NO_GROUP_NAME. */
MUST_CHECK bool groups_add(struct groups *groups, struct text name, const struct summary_row *row);
/* Once, after the last row. Only the first `limit` can then be read. */
MUST_CHECK bool groups_sort(struct groups *groups, size_t limit);
void groups_fini(struct groups *groups);

/* The rows of all the groups. */
static inline struct row_set groups_rows(struct groups *groups)
{
    return (struct row_set){groups->partitions, ARRAY_COUNT(groups->partitions)};
}

static inline size_t groups_nameless_rows(const struct groups *groups)
{
    return rows_count(&groups->partitions[GROUP_PARTITIONS]);
}

struct group_cursor {
    struct spill_cursor items;
    size_t read_count;
    struct group group; /* it lives until the next call */
};

/* Of sorted groups. */
struct group_cursor group_cursor_begin(struct groups *groups);
/* False at the end, and on failure. */
bool group_cursor_next(struct group_cursor *cursor);
/* Due however far it has come. False if any reading failed. */
MUST_CHECK bool group_cursor_end(struct group_cursor *cursor);

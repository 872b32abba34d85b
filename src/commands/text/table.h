/* The columns of a table that has a summary on each line. */
#pragma once

#include "analysis/summary/series.h"
#include "cells.h"

enum table_column {
    COLUMN_END,
    COLUMN_REQUESTS,
    COLUMN_FAILED,
    COLUMN_SHARE,
    COLUMN_INPUT,
    COLUMN_OUTPUT,
    COLUMN_REQUEST_RATE,
    COLUMN_TOKEN_RATE,
    COLUMN_GENERATED_RATE, /* this and the next are only for periods */
    COLUMN_IN_FLIGHT,
    COLUMN_QUEUE_P50,
    COLUMN_TTFT_P50,
    COLUMN_TTFT_P99,
    COLUMN_TPOT_P50,
    COLUMN_LATENCY_P50,
    COLUMN_LATENCY_P99,
    COLUMN_CACHED,
    COLUMN_SLO, /* left out if no SLO is set */
};

struct table {
    const enum table_column *columns;
    bool has_slo;
    bool shows_all;  /* even if that is too wide for the screen */
    unsigned hidden; /* a bit for each column that does not fit */
    size_t requests; /* the total of all its lines, for COLUMN_SHARE */
    bool needs_note; /* a cell has the star of TOO_FEW_NOTE */
};

struct table_line {
    const struct summary *summary;
    const struct period *period; /* NULL for a group */
};

/* Hides the columns that matter least, apart from `kept`, until a line fits the screen beside
 * `other_width` columns of the caller's own. */
void table_fit(struct table *table, int other_width, enum table_column kept);
void table_add_heading(const struct table *table, struct buf *out);
void table_add_line(struct table *table, struct table_line line, struct buf *out);
/* Explains any stars, and names any hidden columns. */
void table_print_note(const struct table *table);

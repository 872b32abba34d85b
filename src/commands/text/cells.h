/* Numbers and names, spelt for a person at a terminal. */
#pragma once

#include <stdio.h>

#include "analysis/summary/summary.h"
#include "io/local_time.h"

#define TOO_FEW_NOTE "* too few samples: p50 needs 2, p90 needs 10 and p99 needs 100"
#define ARRIVAL_KEY "(trace_timestamp_s, in Unix seconds)"

struct cell {
    char text[LOCAL_TIME_TEXT_BYTES];
};

extern const char *const slo_figure_titles[SLO_FIGURE_COUNT];

/* NAN is a dash. */
struct cell seconds_cell(double seconds);
struct cell length_cell(double seconds); /* also in minutes, hours or days */
struct cell count_cell(double count);
struct cell rate_cell(double rate);
struct cell percent_cell(double ratio); /* 0% and 100% only if it is exactly that */
struct cell moment_cell(double unix_s);

/* These end in the star of TOO_FEW_NOTE, or in a space. */
struct cell marked_cell(struct cell cell, bool has_too_few);
struct cell statistic_cell(const struct summary *summary, enum measure measure,
                           enum statistic statistic, bool *needs_note);

void add_bar(struct buf *line, double share, int width);
/* Without its trailing spaces. Frees the contents. */
void print_line(struct buf *line);

/* A name comes from a client, so nothing in it may act on the terminal. Returns its width, which
 * with no `out` is all that it does. */
int show_name(struct text name, FILE *out);

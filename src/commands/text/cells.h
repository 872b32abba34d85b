/* Numbers as short texts, for the cells of tables and for sentences. */
#pragma once

#include "analysis/summary/summary.h"
#include "io/local_time.h"

#define TOO_FEW_NOTE "* too few samples: p50 needs 2, p90 needs 10 and p99 needs 100"
#define ARRIVAL_KEY "(trace_timestamp_s, in Unix seconds)"

struct cell {
    char text[LOCAL_TIME_TEXT_BYTES];
};

/* Each gives a dash for NAN. */
struct cell cell_seconds(double seconds);
struct cell cell_long_duration(double seconds); /* also in minutes, hours or days */
struct cell cell_count(double count);
struct cell cell_rate(double rate);
struct cell cell_percent(double ratio); /* 0% and 100% only if it is exactly that */
struct cell cell_local_time(double unix_s);

/* Ends in the star of TOO_FEW_NOTE, and then sets `needs_note`; or else ends in a space. */
struct cell cell_statistic(const struct summary *summary, enum measure measure,
                           enum statistic statistic, bool *needs_note);

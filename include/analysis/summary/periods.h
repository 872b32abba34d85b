/* Time cut into numbered periods that start on the local clock's round times. */
#pragma once

#include "analysis/summary/rows.h"

#define EVERY_EXAMPLES "a length of time such as 10s, 1m, 6h or 1d, from 100ms to 366d"

/* Seconds that local time is ahead of UTC, at a Unix time. */
typedef int64_t zone_offset(int64_t unix_s);

/* Zeroed, time is not cut. */
struct periods {
    int64_t every_us;
    zone_offset *offset;
};

/* False unless `every` is one of EVERY_EXAMPLES. */
MUST_CHECK bool periods_parse(struct periods *periods, struct text every, zone_offset *offset);
/* Whether it is a time that a clock could show; the next call takes no other. */
bool period_can_hold(double unix_s);
int64_t period_number(const struct periods *periods, double unix_s);
double period_start_s(const struct periods *periods, int64_t number);

/* The rows of each period in any run of at most `count` periods. It starts as {.count}. */
struct period_rows {
    struct rows *slots; /* by the period's number modulo `count`, so the run need not be known */
    size_t count;
    bool has_output_tokens; /* any successful request has a count of them */
};

/* After a false, spill_problem says why. */
MUST_CHECK bool period_rows_add(struct period_rows *rows, struct spill *spill, int64_t number,
                                const struct summary_row *row);
/* NULL if the period has none. */
struct rows *period_rows_find(const struct period_rows *rows, int64_t number);
void period_rows_fini(struct period_rows *rows);

/* The clock by which a data directory measures age, so that a wrong wall clock deletes nothing.
 *
 * It counts the time for which tracecar has run on the directory, and cannot be stepped. Whatever
 * is stored carries its reading. Only the wall clock knows how long tracecar was stopped, so each
 * run also notes its offset: Unix time minus this clock. With a right wall clock the offset is
 * constant during a run, and grows from one run to the next by the time between them.
 *
 * The caller gives it every reading, and it does no I/O. */
#pragma once

#include "base/buf.h"

/* For how long the wall clock has to give a time before anything is deleted because of it. */
#define AGE_CLOCK_TRUST_NS (3600 * SECOND_NS)
/* Offsets that are closer than this agree. */
#define AGE_CLOCK_TOLERANCE_NS (60 * SECOND_NS)
/* The start of 2026, before tracecar existed. An earlier date is from a clock that was not set. */
#define AGE_CLOCK_EARLIEST_UNIX_NS (1767225600 * SECOND_NS)

enum {
    AGE_CLOCK_MAX_RUNS = 100,
    AGE_CLOCK_MAX_BYTES = 4096, /* when written */
};

struct age_run {
    int64_t start_ns; /* it ends where the next run starts */
    /* The range of the offsets seen. Once one has held for AGE_CLOCK_TRUST_NS, both are that. */
    int64_t min_offset_ns, max_offset_ns;
    bool is_settled;
};

/* A zeroed one is that of a new directory. */
struct age_clock {
    int64_t now_ns;
    int64_t offset_ns, offset_since_ns; /* the offset since the wall clock's last step, and when */
    size_t run_count;
    struct age_run runs[AGE_CLOCK_MAX_RUNS]; /* the latest ones, oldest first */
};

/* What is older than the retention. */
struct expiry {
    int64_t written_by_ns; /* all that was stored at this reading of the age clock, or earlier */

    /* The clock knows no run for what was stored by `unknown_until_ns`, so that also expires if
     * its own date is at most `dated_by_s`. The dates are -INFINITY unless the wall clock is
     * trusted. */
    int64_t unknown_until_ns;
    double dated_by_s, now_s;
};

/* Call it before the rest. */
void age_clock_start_run(struct age_clock *clock, int64_t unix_ns);
/* Returns how far the wall clock has stepped since the last call, or 0. */
int64_t age_clock_advance(struct age_clock *clock, int64_t elapsed_ns, int64_t unix_ns);
/* For a clock that is behind what is stored, because its file was lost or is out of date. */
void age_clock_catch_up(struct age_clock *clock, int64_t written_ns);
/* A `retention_ns` of 0 is no limit. */
struct expiry age_clock_expiry(const struct age_clock *clock, int64_t retention_ns);

/* Replaces the contents of `out`. */
void age_clock_write(struct buf *out, const struct age_clock *clock);
/* Ignores any bytes after what was written. If they are damaged, it zeroes the clock and returns
 * false. */
bool age_clock_read(struct age_clock *clock, struct text bytes);

#include "history/disk/age_clock.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/pack.h"

static void forget_oldest_runs(struct age_clock *clock, size_t count)
{
    clock->run_count -= count;
    memmove(clock->runs, clock->runs + count, clock->run_count * sizeof(*clock->runs));
}

void age_clock_start_run(struct age_clock *clock, int64_t unix_ns)
{
    if (clock->run_count == AGE_CLOCK_MAX_RUNS)
        forget_oldest_runs(clock, 1);
    clock->offset_ns = unix_ns - clock->now_ns;
    clock->offset_since_ns = clock->now_ns;
    clock->runs[clock->run_count++] = (struct age_run){.start_ns = clock->now_ns,
                                                       .min_offset_ns = clock->offset_ns,
                                                       .max_offset_ns = clock->offset_ns};
}

int64_t age_clock_advance(struct age_clock *clock, int64_t elapsed_ns, int64_t unix_ns)
{
    struct age_run *run = &clock->runs[clock->run_count - 1];
    clock->now_ns += elapsed_ns;
    int64_t step_ns = unix_ns - clock->now_ns - clock->offset_ns;
    if (llabs(step_ns) < AGE_CLOCK_TOLERANCE_NS) {
        step_ns = 0;
    } else {
        clock->offset_ns += step_ns;
        clock->offset_since_ns = clock->now_ns;
    }

    if (clock->now_ns - clock->offset_since_ns >= AGE_CLOCK_TRUST_NS) {
        run->min_offset_ns = run->max_offset_ns = clock->offset_ns;
        run->is_settled = true;
    } else if (!run->is_settled) {
        run->min_offset_ns = MIN(run->min_offset_ns, clock->offset_ns);
        run->max_offset_ns = MAX(run->max_offset_ns, clock->offset_ns);
    }
    return step_ns;
}

void age_clock_catch_up(struct age_clock *clock, int64_t written_ns)
{
    int64_t lag_ns = written_ns - clock->now_ns;
    if (lag_ns <= 0)
        return;
    /* A short lag is the end of the previous run. A long one may hide other runs. */
    if (lag_ns > AGE_CLOCK_TOLERANCE_NS)
        forget_oldest_runs(clock, clock->run_count - 1);
    struct age_run *run = &clock->runs[clock->run_count - 1];
    run->start_ns += lag_ns;
    run->min_offset_ns -= lag_ns;
    run->max_offset_ns -= lag_ns;
    clock->now_ns += lag_ns;
    clock->offset_since_ns += lag_ns;
    clock->offset_ns -= lag_ns;
}

/* The lowest offset of the last AGE_CLOCK_TRUST_NS of running, which may take in several short
 * runs. False if tracecar has not yet run for that long. */
static bool find_trusted_offset(const struct age_clock *clock, int64_t *offset_ns)
{
    *offset_ns = INT64_MAX;
    for (size_t i = clock->run_count; i-- > 0;) {
        *offset_ns = MIN(*offset_ns, clock->runs[i].min_offset_ns);
        if (clock->now_ns - clock->runs[i].start_ns >= AGE_CLOCK_TRUST_NS)
            return true;
    }
    return false;
}

/* The highest offsets of the runs that have been believed so far. */
struct highest_offsets {
    int64_t of_any_ns, of_settled_ns;
};

/* A run's wall clock was wrong if it was unset, ahead of the present one, or behind that of an
 * earlier run. A short run is not evidence against a settled one. */
static bool is_believable(const struct age_run *run, const struct age_run *present,
                          const struct highest_offsets *earlier)
{
    int64_t floor_ns = run->is_settled ? earlier->of_settled_ns : earlier->of_any_ns;
    return run->start_ns + run->max_offset_ns >= AGE_CLOCK_EARLIEST_UNIX_NS &&
           run->max_offset_ns - AGE_CLOCK_TOLERANCE_NS <= present->max_offset_ns &&
           run->max_offset_ns + AGE_CLOCK_TOLERANCE_NS >= floor_ns;
}

/* The latest reading in an earlier run that is known to have been taken by `unix_ns`, or INT64_MIN.
 * It uses each run's highest offset, which makes what the run stored as young as it can be. */
static int64_t last_reading_by(const struct age_clock *clock, int64_t unix_ns)
{
    const struct age_run *present = &clock->runs[clock->run_count - 1];
    struct highest_offsets earlier = {INT64_MIN, INT64_MIN};
    int64_t reading_ns = INT64_MIN;
    for (const struct age_run *run = clock->runs; run < present; run++) {
        if (!is_believable(run, present, &earlier))
            continue;
        earlier.of_any_ns = MAX(earlier.of_any_ns, run->max_offset_ns);
        if (run->is_settled)
            earlier.of_settled_ns = MAX(earlier.of_settled_ns, run->max_offset_ns);
        if (unix_ns - run->max_offset_ns >= run->start_ns)
            reading_ns = MIN(unix_ns - run->max_offset_ns, run[1].start_ns);
    }
    return reading_ns;
}

struct expiry age_clock_expiry(const struct age_clock *clock, int64_t retention_ns)
{
    struct expiry expiry = {.written_by_ns = INT64_MIN,
                            .unknown_until_ns = clock->runs[0].start_ns,
                            .dated_by_s = -INFINITY,
                            .now_s = -INFINITY};
    if (!retention_ns)
        return expiry;
    expiry.written_by_ns = clock->now_ns - retention_ns;

    int64_t offset_ns;
    if (find_trusted_offset(clock, &offset_ns)) {
        int64_t unix_ns = clock->now_ns + offset_ns;
        int64_t reading_ns = last_reading_by(clock, unix_ns - retention_ns);
        expiry.written_by_ns = MAX(expiry.written_by_ns, reading_ns);
        expiry.dated_by_s = seconds_of(unix_ns - retention_ns);
        expiry.now_s = seconds_of(unix_ns);
    }
    return expiry;
}

static uint64_t checksum(struct text bytes)
{
    return crc32(0, (const Bytef *)bytes.data, (uInt)bytes.len);
}

void age_clock_write(struct buf *out, const struct age_clock *clock)
{
    buf_clear(out);
    pack_number(out, (uint64_t)clock->now_ns);
    pack_number(out, clock->run_count);
    for (size_t i = 0; i < clock->run_count; i++) {
        pack_number(out, (uint64_t)clock->runs[i].start_ns);
        pack_number(out, (uint64_t)clock->runs[i].min_offset_ns);
        pack_number(out, (uint64_t)clock->runs[i].max_offset_ns);
        pack_number(out, clock->runs[i].is_settled);
    }
    pack_number(out, checksum((struct text){out->data, out->len}));
}

bool age_clock_read(struct age_clock *clock, struct text bytes)
{
    struct unpacker in = {bytes, false};
    *clock = (struct age_clock){.now_ns = (int64_t)unpack_number(&in)};
    uint64_t run_count = unpack_number(&in);
    clock->run_count = MIN(run_count, AGE_CLOCK_MAX_RUNS);
    for (size_t i = 0; i < clock->run_count; i++) {
        clock->runs[i].start_ns = (int64_t)unpack_number(&in);
        clock->runs[i].min_offset_ns = (int64_t)unpack_number(&in);
        clock->runs[i].max_offset_ns = (int64_t)unpack_number(&in);
        clock->runs[i].is_settled = unpack_number(&in);
    }
    uint64_t expected = checksum((struct text){bytes.data, bytes.len - in.rest.len});
    if (unpack_number(&in) == expected && !in.failed)
        return true;
    *clock = (struct age_clock){0};
    return false;
}

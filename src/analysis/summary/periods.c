#include "analysis/summary/periods.h"

#include <stdlib.h>

#include "base/quantity.h"

static const int64_t second_us = 1000000, hour_s = 3600;

bool periods_parse(struct periods *periods, struct text every, zone_offset *offset)
{
    double ns;
    if (!quantity_parse(text_trim(every), quantity_time_units, &ns) || ns < 1e8 ||
        ns > 366 * 86400e9)
        return false;
    *periods = (struct periods){llround(ns / 1e3), offset};
    return true;
}

bool period_can_hold(double unix_s)
{
    return fabs(unix_s) < 1e12;
}

/* Periods of up to an hour leave out its whole hours, so that the hour which repeats when summer
 * time ends is not folded into one. */
static int64_t offset_us(const struct periods *periods, int64_t unix_us)
{
    int64_t offset_s = periods->offset(unix_us / second_us);
    return (periods->every_us > hour_s * second_us ? offset_s : offset_s % hour_s) * second_us;
}

int64_t period_number(const struct periods *periods, double unix_s)
{
    int64_t unix_us = llround(unix_s * 1e6), local_us = unix_us + offset_us(periods, unix_us);
    return local_us / periods->every_us - (local_us % periods->every_us < 0);
}

/* Near a change of the clocks a local time may come twice or never: the period starts at the
 * first moment when the clock has reached it. */
double period_start_s(const struct periods *periods, int64_t number)
{
    const int64_t day_us = 24 * hour_s * second_us;
    int64_t local_us = number * periods->every_us;
    int64_t before_us = offset_us(periods, local_us - day_us);
    int64_t after_us = offset_us(periods, local_us + day_us);
    bool has_changed = offset_us(periods, local_us - before_us) != before_us &&
                       offset_us(periods, local_us - after_us) == after_us;
    return (double)(local_us - (has_changed ? after_us : before_us)) / 1e6;
}

static struct rows *slot_of(const struct period_rows *rows, int64_t number)
{
    int64_t remainder = number % (int64_t)rows->count;
    return &rows->slots[remainder < 0 ? remainder + (int64_t)rows->count : remainder];
}

bool period_rows_add(struct period_rows *rows, struct spill *spill, int64_t number,
                     const struct summary_row *row)
{
    if (!rows->slots)
        rows->slots = calloc(rows->count, sizeof(*rows->slots));
    if (!rows->slots)
        return false;
    rows->has_output_tokens |= !row->failed && !isnan(row->values[MEASURE_OUTPUT_TOKENS]);
    return rows_add(slot_of(rows, number), spill, row);
}

struct rows *period_rows_find(const struct period_rows *rows, int64_t number)
{
    struct rows *slot = rows->slots ? slot_of(rows, number) : NULL;
    return slot && rows_count(slot) ? slot : NULL;
}

void period_rows_fini(struct period_rows *rows)
{
    for (size_t i = 0; rows->slots && i < rows->count; i++) {
        if (rows_count(&rows->slots[i]))
            rows_fini(&rows->slots[i]);
    }
    free(rows->slots);
    rows->slots = NULL;
}

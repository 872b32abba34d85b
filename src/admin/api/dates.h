/* Requests that are dated in the future, because a clock was wrong when they arrived. They are kept
 * like any other, but must not pass for the latest, or stretch a range of time. */
#pragma once

#include "history/history.h"

/* Unix time after which an arrival counts as dated ahead. */
double dates_horizon_s(void);

static inline double dates_arrival_s(const struct record *record)
{
    return seconds_of(record->arrival_ns + record->unix_offset_ns);
}

/* history_extent, except that `last_s` leaves out the requests that are dated ahead, unless all
 * are. `*has_left_out` says whether there were any such. */
MUST_CHECK bool dates_extent(struct history *history, struct extent *extent, bool *has_left_out);

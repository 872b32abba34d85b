#include "dates.h"

#include "io/clock.h"

double dates_horizon_s(void)
{
    return filter_horizon_s(seconds_of(clock_unix_ns()));
}

static bool note_arrival(void *last_s, const struct summary_row *row)
{
    *(double *)last_s = fmax(*(double *)last_s, row->arrival_s);
    return true;
}

bool dates_extent(struct history *history, struct extent *extent, bool *has_left_out)
{
    struct filter filter = FILTER_ALL;
    filter.until_s = dates_horizon_s();
    if (!history_extent(history, extent))
        return false;
    *has_left_out =
        extent->has_times && extent->first_s < filter.until_s && extent->last_s >= filter.until_s;
    if (!*has_left_out)
        return true;

    /* The last to arrive did so no earlier than the last to end, so only a few rows are read. */
    struct queue last_to_end = {0};
    bool ok = history_records(history, &filter, 1, &last_to_end);
    filter.since_s = extent->first_s;
    if (last_to_end.count)
        filter.since_s = dates_arrival_s(queue_at(&last_to_end, 0));
    record_release_all(&last_to_end);
    extent->last_s = filter.since_s;
    return ok && history_rows(history, &filter, note_arrival, &extent->last_s);
}

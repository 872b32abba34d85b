#include "history/explaining.h"

enum {
    MAX_OTHERS = 10000
};

/* For the rounding of a Unix time to a double. */
static const double margin_s = 0.001;

const char *history_explain(struct history *history, const struct record *record,
                            const struct attempt_view *in_flight, size_t in_flight_count,
                            struct explained *explained)
{
    struct filter filter = FILTER_ALL;
    double offset_s = seconds_of(record->unix_offset_ns);
    filter.ended_since_s = offset_s + seconds_of(record->arrival_ns) - margin_s;
    filter.until_s = offset_s + seconds_of(record->end_ns);
    filter.labels[LABEL_INSTANCE] = record->instance;
    if (record_has_clock_time(record) &&
        !history_records(history, &filter, MAX_OTHERS, &explained->others))
        return history_problem(history);

    struct surroundings around = {.records = &explained->others,
                                  .is_partial = explained->others.count == MAX_OTHERS,
                                  .in_flight = in_flight,
                                  .in_flight_count = in_flight_count};
    explained->explanation = explanation_new(record, &around);
    return explained->explanation ? NULL : "out of memory";
}

void explained_fini(struct explained *explained)
{
    explanation_free(explained->explanation);
    record_release_all(&explained->others);
}

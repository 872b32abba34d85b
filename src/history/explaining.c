#include "history/explaining.h"

enum {
    MAX_OTHERS = 10000
};

/* For the rounding of a Unix time to a double. */
static const double margin_s = 0.001;

/* How far around it history must be read, to tell a runaway or why a model was loaded. */
static double survey_margin_s(const struct record *record, const struct queue *others)
{
    const double hour_s = 3600;
    struct summary_row row;
    summary_row_of_record(&row, record);
    if (survey_had_load(&row))
        return 24 * hour_s;
    /* A crash shows in the next requests, and a wait that was not timed in the usual pace. */
    bool is_untimed =
        isnan(row.values[MEASURE_QUEUE]) && row.concurrency > row.symptoms.of[SYMPTOM_SLOTS];
    if (row.symptoms.flags & SYMPTOM_DISCONNECTED || is_untimed)
        return hour_s;
    bool has_long_answer = survey_may_be_runaway(&row);
    bool has_queued = row.values[MEASURE_QUEUE] >= notable_s || isnan(row.values[MEASURE_QUEUE]);
    for (size_t i = 0; i < others->count && has_queued && !has_long_answer; i++) {
        summary_row_of_record(&row, queue_at(others, i));
        has_long_answer = survey_may_be_runaway(&row);
    }
    return has_long_answer ? hour_s : 0;
}

/* For most requests, those that overlap it are all that is needed. */
static const char *survey_around(struct history *history, const struct record *record,
                                 struct filter filter, struct explained *explained)
{
    struct surveyed *surveyed = &explained->surveyed;
    filter.since_s = filter.ended_since_s;
    filter.until_s += margin_s;
    const char *problem = history_survey_runs(history, &filter, surveyed);
    double wide_s = record_has_clock_time(record) ? survey_margin_s(record, &explained->others) : 0;
    if (!problem && wide_s > 0)
        problem = history_survey_requests(history, &filter, wide_s, surveyed);
    for (size_t i = 0; !problem && wide_s == 0 && i < explained->others.count; i++) {
        struct summary_row row;
        summary_row_of_record(&row, queue_at(&explained->others, i));
        if (!survey_add_row(surveyed->survey, &row))
            problem = "out of memory";
    }
    if (!problem)
        survey_finish(surveyed->survey);
    return problem;
}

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
    const char *problem = survey_around(history, record, filter, explained);
    if (problem)
        return problem;

    struct surroundings around = {.survey = explained->surveyed.survey,
                                  .records = &explained->others,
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
    surveyed_fini(&explained->surveyed);
}

#include "history/reporting.h"

#include <stdlib.h>

#include "io/clock.h"

enum {
    MAX_SURVEYED_RUNS = 1000
};

/* What is usual is also taken from this far outside the range, so that a bad spell is not its own
 * measure. */
static const double usual_margin_s = 24 * 3600;

static struct filter widened(const struct filter *filter, double margin_s)
{
    struct filter wide = FILTER_ALL;
    wide.since_s = filter->since_s - margin_s;
    wide.until_s = filter->until_s + margin_s;
    wide.labels[LABEL_INSTANCE] = filter->labels[LABEL_INSTANCE];
    wide.labels[LABEL_FILE] = filter->labels[LABEL_FILE];
    wide.wants_symptoms = true;
    return wide;
}

const char *history_survey_runs(struct history *history, const struct filter *filter,
                                struct surveyed *surveyed)
{
    surveyed->survey = survey_new();
    if (!surveyed->survey)
        return "out of memory";
    if (!engine_sources_runs(history_engines(history), filter, MAX_SURVEYED_RUNS, &surveyed->runs))
        return "out of memory";
    for (size_t i = 0; i < surveyed->runs.count; i++) {
        const struct kept_run *kept = queue_at(&surveyed->runs, i);
        if (!survey_add_run(surveyed->survey, &kept->run))
            return "out of memory";
    }
    return NULL;
}

const char *history_survey_requests(struct history *history, const struct filter *filter,
                                    double margin_s, struct surveyed *surveyed)
{
    struct filter wide = widened(filter, margin_s);
    if (!history_rows(history, &wide, survey_add_row, surveyed->survey))
        return history_problem(history);
    return NULL;
}

void surveyed_fini(struct surveyed *surveyed)
{
    survey_free(surveyed->survey);
    kept_runs_free(&surveyed->runs);
}

/* An engine that ends while it is idle harms no request that was recorded. */
static void add_exits(struct reported *reported, const struct filter *filter)
{
    const struct queue *runs = &reported->surveyed.runs;
    for (size_t i = 0; i < runs->count; i++) {
        const struct engine_run *run = &((const struct kept_run *)queue_at(runs, i))->run;
        double end_s = seconds_of(run->end_unix_ns);
        if (end_s >= filter->since_s && end_s < filter->until_s)
            report_add_exit(reported->report, run);
    }
}

static const char *begin_report(struct history *history, const struct filter *filter,
                                const struct slo *slo, struct reported *reported)
{
    const char *problem = history_survey_runs(history, filter, &reported->surveyed);
    if (!problem)
        problem = history_survey_requests(history, filter, usual_margin_s, &reported->surveyed);
    if (problem)
        return problem;
    survey_finish(reported->surveyed.survey);
    reported->report = report_new(reported->surveyed.survey, slo);
    return reported->report ? NULL : "out of memory";
}

struct context_reader {
    struct report *report;
    const struct filter *asked;
};

static bool add_context_row(void *context, const struct summary_row *row)
{
    const struct context_reader *reader = context;
    struct text file = reader->asked->labels[LABEL_FILE];
    bool is_asked_about = filter_passes_row(reader->asked, row) &&
                          (!file.data || text_equals(file, row->labels[LABEL_FILE]));
    return is_asked_about || report_add_context_row(reader->report, row);
}

/* Adds the requests before and after the range, and those of the other replicas, so that a slow
 * spell or replica is still named when the question is narrowed to it. */
static bool add_context(struct history *history, const struct filter *asked, struct report *report)
{
    const double min_margin_s = 3600;
    double length_s = fmin(asked->until_s, seconds_of(clock_unix_ns())) - asked->since_s;
    double margin_s = fmin(fmax(length_s, min_margin_s), usual_margin_s);
    const double edges[] = {asked->since_s - margin_s, asked->since_s, asked->until_s,
                            asked->until_s + margin_s};
    bool is_of_one_replica = asked->labels[LABEL_INSTANCE].data || asked->labels[LABEL_FILE].data;
    struct context_reader reader = {report, asked};
    struct filter around = *asked;
    around.labels[LABEL_INSTANCE] = around.labels[LABEL_FILE] = NO_TEXT;
    for (size_t i = 0; i + 1 < ARRAY_COUNT(edges); i++) {
        around.since_s = edges[i];
        around.until_s = edges[i + 1];
        bool is_range_itself = i == 1;
        if (around.since_s >= around.until_s || (is_range_itself && !is_of_one_replica))
            continue;
        if (!history_rows(history, &around, add_context_row, &reader))
            return false;
    }
    return true;
}

const char *history_report(struct history *history, const struct filter *filter,
                           const struct slo *slo, struct reported *reported)
{
    const char *problem = begin_report(history, filter, slo, reported);
    if (problem)
        return problem;
    struct filter chosen = *filter;
    chosen.wants_symptoms = true;
    if (!slo_is_set(slo) && !add_context(history, &chosen, reported->report))
        return history_problem(history);
    /* This comes last, so that history_gap is about the range itself. */
    if (!history_rows(history, &chosen, report_add_row, reported->report))
        return history_problem(history);
    add_exits(reported, filter);
    report_finish(reported->report);
    return NULL;
}

void reported_fini(struct reported *reported)
{
    report_free(reported->report);
    surveyed_fini(&reported->surveyed);
}

static bool has_cause(const struct symptom_test *test, const struct summary_row *row)
{
    const struct cause_filter *filter = (const struct cause_filter *)test;
    return report_would_count(filter->reported.report, row, filter->cause, filter->variant);
}

const char *history_filter_by_cause(struct history *history, struct filter *filter,
                                    const struct slo *slo, enum cause cause, struct text variant,
                                    struct cause_filter *storage)
{
    *storage = (struct cause_filter){.test.passes = has_cause, .cause = cause, .variant = variant};
    struct filter surveyed = *filter;
    if (filter->since_s == -INFINITY)
        surveyed.since_s = filter->ended_since_s;
    /* A slow spell or replica shows only once all the requests have been compared. */
    const char *problem = cause == CAUSE_UNEXPLAINED
                              ? history_report(history, &surveyed, slo, &storage->reported)
                              : begin_report(history, &surveyed, slo, &storage->reported);
    if (problem)
        return problem;
    filter->wants_symptoms = true;
    filter->symptom_test = &storage->test;
    return NULL;
}

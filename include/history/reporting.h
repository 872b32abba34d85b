/* Diagnoses kept requests, against those around them and their engines' runs. */
#pragma once

#include "analysis/report/report.h"
#include "history/history.h"

/* Zeroed, it is empty. */
struct surveyed {
    struct survey *survey;
    struct queue runs; /* which it borrows */
};

struct reported {
    struct report *report;
    struct surveyed surveyed;
};

/* Zeroed, it is not in use. */
struct cause_filter {
    struct symptom_test test;
    enum cause cause;
    struct text variant;      /* absent for any */
    struct reported reported; /* with no rows added */
};

/* Those that return a string return NULL, or why they failed. */

/* Starts a survey with the runs that overlap the filter's times, and does not finish it. */
MUST_CHECK const char *history_survey_runs(struct history *history, const struct filter *filter,
                                           struct surveyed *surveyed);
/* Adds the requests of the filter's engines, from `margin_s` before its times until that long
 * after. */
MUST_CHECK const char *history_survey_requests(struct history *history, const struct filter *filter,
                                               double margin_s, struct surveyed *surveyed);
void surveyed_fini(struct surveyed *surveyed);

MUST_CHECK const char *history_report(struct history *history, const struct filter *filter,
                                      const struct slo *slo, struct reported *reported);
void reported_fini(struct reported *reported);

/* Narrows `filter` to the requests that a report on it would count under `cause` and `variant`. The
 * filter then borrows `storage` and `variant`. Give its `reported` to reported_fini, whatever the
 * result. */
MUST_CHECK const char *history_filter_by_cause(struct history *history, struct filter *filter,
                                               const struct slo *slo, enum cause cause,
                                               struct text variant, struct cause_filter *storage);

/* What must be known of many requests before one can be diagnosed: what is usual, and when the
 * requests ran that may have held up others. Its memory is bounded, however many it is given. */
#pragma once

#include "analysis/summary/summary_row.h"
#include "record/engine_state.h"

/* Each is the median among the successful requests of the same engine and model. */
enum usual {
    USUAL_OUTPUT_TOKENS,
    USUAL_TPOT,       /* at a like load and length */
    USUAL_PACE_ALONE, /* seconds for each unit of survey_work, with the engine to itself */
};

struct reload {
    enum reload_reason reason;
    double idle_s;
    int64_t models; /* that were in use since this one last was, itself included */
};

/* NULL if memory ran out. */
struct survey *survey_new(void);
/* Accepts NULL. */
void survey_free(struct survey *survey);
/* A row_visitor. This and the next are false if memory ran out. */
MUST_CHECK bool survey_add_row(void *survey, const struct summary_row *row);
/* Borrows the run. */
MUST_CHECK bool survey_add_run(struct survey *survey, const struct engine_run *run);
/* After it, nothing can be added, and the questions below can be asked. */
void survey_finish(struct survey *survey);

/* NAN if too few are like it. */
double survey_usual(const struct survey *survey, const struct summary_row *row, enum usual what);
/* The highest load that it may have met while it ran: 1 for one request, 2 for up to three, 3 for
 * up to seven, and so on. */
unsigned survey_peak_band(const struct survey *survey, const struct summary_row *row);
/* Whether the load may have grown, while it ran, beyond that by which its usual pace is chosen. */
bool survey_load_rose(const struct survey *survey, const struct summary_row *row);
/* A rough size of the work that comes before the request's first output, or its whole reply. */
double survey_work(const struct summary_row *row);
/* Whether it was long and unfinished, which only the usual length can make a runaway. */
bool survey_may_be_runaway(const struct summary_row *row);
/* The seconds that it ran beyond an answer of the usual length; 0 unless it was a runaway. */
double survey_overrun_s(const struct survey *survey, const struct summary_row *row);
/* Whether its model was not in memory, or failing that knowledge, was slow to load. */
bool survey_had_load(const struct summary_row *row);
/* False if it had no load, or the model's first. */
bool survey_find_reload(const struct survey *survey, const struct summary_row *row,
                        struct reload *reload);
/* Whether several models were used on an engine that has slots for each. */
bool survey_has_other_models(const struct survey *survey, const struct summary_row *row);

/* What other requests to its engine did between two Unix times. */
struct overlap {
    double seconds; /* for which there was at least one */
    int64_t count;
    double figure; /* the largest: a runaway's usual length, or a prefill's tokens */
    bool is_limit_set_by_client;
};

struct overlap survey_runaways(const struct survey *survey, const struct summary_row *row,
                               double start_s, double end_s);
/* Only prefills that were completed, and of at least `min_tokens`. */
struct overlap survey_prefills(const struct survey *survey, const struct summary_row *row,
                               double start_s, double end_s, double min_tokens);
/* Whether its engine refused a connection just after the request ended. */
bool survey_was_refused_next(const struct survey *survey, const struct summary_row *row);
/* NULL if the run is not known. */
const struct engine_run *survey_run(const struct survey *survey, struct span_id id);

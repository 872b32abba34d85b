/* Adds up the troubles of many requests, and ranks them by their harm. */
#pragma once

#include "analysis/causes/diagnosis.h"
#include "analysis/report/slowdowns.h"
#include "analysis/summary/slo.h"

enum {
    MAX_REPORT_EXAMPLES = 5,
    MAX_REPORT_ENGINES = 64,
    /* Once there are this many, a cause's troubles on further engines join its first entry. */
    USUAL_REPORT_ENTRIES = 64,
    MAX_REPORT_ENTRIES = USUAL_REPORT_ENTRIES + CAUSE_COUNT + MAX_SLOWDOWNS,
    MAX_REPORT_NAME_BYTES = 96,
};

struct report_engine {
    char instance[MAX_REPORT_NAME_BYTES];
    const char *kind; /* or NULL */
    char version[MAX_VERSION_BYTES];
    struct span_id run_id; /* of its latest request */
    double latest_s;
    double peak_concurrency;
    int64_t requests;
};

/* Its row borrows nothing. */
struct report_case {
    struct trouble trouble;
    struct summary_row row;
};

struct report_example {
    struct span_id span_id;
    double harm;
};

/* One cause, on one engine. */
struct report_entry {
    const struct report_engine *engine;
    char error_type[MAX_REPORT_NAME_BYTES]; /* for CAUSE_ERRORS */
    int64_t requests;
    int64_t answers;  /* that were wrong or missing */
    int64_t queued;   /* the requests that it harmed by a wait */
    double seconds;   /* NAN if no request's are known */
    double touched_s; /* the whole time of its requests */
    double start_s, end_s;
    bool is_inferred;
    bool is_mixed; /* the report was full, so it took in other variants of its cause */
    int64_t wanted;
    struct report_case worst;  /* gives the evidence */
    struct report_case latest; /* gives the settings that the cure must fit */
    struct report_example examples[MAX_REPORT_EXAMPLES]; /* the worst first */
    size_t example_count;
    struct slowdown slowdown; /* the evidence instead, if it has any requests */
};

/* The requests for which some evidence is lacking. */
struct report_gaps {
    int64_t not_records;
    int64_t unknown_engine;
    int64_t unwatched; /* their engine's processes were not read meanwhile */
    int64_t untimed_loads;
    int64_t queued; /* at an unknown limit */
    double queued_s;
};

struct report {
    const struct survey *survey;
    struct slo slo;
    struct slowdowns *slowdowns;
    int64_t requests;
    double total_s;
    struct report_gaps gaps;
    struct report_engine engines[MAX_REPORT_ENGINES];
    size_t engine_count;
    struct report_entry entries[MAX_REPORT_ENTRIES];
    size_t entry_count;
};

/* Borrows the survey, which must be finished before a row is added. With an SLO, a request that met
 * it lost no time. NULL if memory ran out. */
struct report *report_new(const struct survey *survey, const struct slo *slo);
/* Accepts NULL. */
void report_free(struct report *report);
/* A row_visitor. False if memory ran out. */
bool report_add_row(void *report, const struct summary_row *row);
/* Takes a request that the report is not about, only to compare the pace of the others with it.
 * False if memory ran out. */
MUST_CHECK bool report_add_context_row(struct report *report, const struct summary_row *row);
/* Whether adding the row would count it under that cause, and under that variant unless it is
 * absent. Only a finished report knows the requests of a slow spell or replica. */
bool report_would_count(const struct report *report, const struct summary_row *row,
                        enum cause cause, struct text variant);
/* What tells an engine's entries of one cause apart: the type of an error, and else a number. */
void report_name_variant(char name[static MAX_REPORT_NAME_BYTES], const struct trouble *trouble,
                         struct text error_type);
/* Whether requests were lost or answered wrongly, and not only late. */
bool report_harms_answers(const struct report_entry *entry);
/* Adds a trouble that the engine itself showed, to any entry that requests have made for it. */
void report_add_engine_trouble(struct report *report, const struct engine_run *run,
                               enum cause cause, double start_s, double end_s);
/* The same for the run's end, if the engine exited by itself with a failure. */
void report_add_exit(struct report *report, const struct engine_run *run);
/* Notes a load that no row shows, for every engine that has a row. */
void report_raise_concurrency(struct report *report, double concurrency);
/* Removes the entries of a cause. */
void report_forget(struct report *report, enum cause cause);
/* Drops what did too little harm, and puts the worst first. */
void report_finish(struct report *report);
/* Whether that part of the traffic is large enough to be reported. */
bool report_is_notable(const struct report *report, int64_t requests, double seconds);

/* Sorts requests, which may come in any order, into groups and periods. */
#pragma once

#include "analysis/summary/periods.h"
#include "analysis/summary/summary.h"
#include "base/map.h"

#define GROUPING_NAMES "model, session, route, caller, instance, file, outcome or concurrency"

#define NO_GROUP_NAME "(none)"

/* Each label is a grouping too, under its own number. */
enum grouping {
    BY_OUTCOME = LABEL_COUNT,
    BY_CONCURRENCY,
    BY_NOTHING,
};

extern const char *const grouping_names[BY_NOTHING];

struct group {
    struct rows rows; /* empty if time is cut into periods */
    size_t requests;
    double rank; /* a band's lowest concurrency; infinite for other groups */
    UT_hash_handle hh;
    size_t name_len; /* 0 for the rows that have no name */
    char name[];
};

struct breakdown_options {
    enum grouping by;
    struct periods periods;
    size_t max_periods; /* of all groups together */
    struct slo slo;
};

/* Starts as {options}. */
struct breakdown {
    struct breakdown_options options;
    struct group *groups;      /* with BY_NOTHING, just the nameless one */
    struct period_rows *cells; /* a group's rows in one period */
    size_t requests;
    size_t undated;         /* those that are left out, since they can be put in no period */
    bool has_range;         /* which the rest describe */
    double first_s, last_s; /* arrivals */
    double end_s;
    int64_t first_period, last_period;
};

struct period {
    struct rows *rows; /* NULL if it is silent */
    double start_s;
    double seconds; /* less than its length where the range starts or ends in it */
    double mean_in_flight;
    double generated_tokens_per_s; /* made during it, whenever their requests arrived */
};

/* One group's periods, in order, with the silent ones. */
struct period_series {
    struct period *periods; /* the caller frees them */
    size_t count;
};

/* In any letter case. */
MUST_CHECK bool grouping_parse(enum grouping *by, struct text name);

/* A row_visitor. False if memory ran out. */
MUST_CHECK bool breakdown_add(void *breakdown, const struct summary_row *row);
/* Makes the periods run from `since_s` and to `until_s`, where these are finite. */
void breakdown_cover(struct breakdown *breakdown, double since_s, double until_s);
/* Then rows have been dropped, and only the range can be asked for. */
bool breakdown_has_too_many_periods(const struct breakdown *breakdown);
/* The busiest group first, or bands of concurrency from the lowest. */
void breakdown_sort(struct breakdown *breakdown);
void breakdown_fini(struct breakdown *breakdown);

/* Absent for the rows that have none. */
struct text group_name(const struct group *group);

/* These are false if memory ran out; finish a summary either way. A NULL group or `rows` is empty.
 */
MUST_CHECK bool breakdown_summarise_all(const struct breakdown *breakdown, struct summary *summary);
MUST_CHECK bool breakdown_summarise(const struct breakdown *breakdown, struct rows *rows,
                                    struct summary *summary);
MUST_CHECK bool breakdown_series(const struct breakdown *breakdown, const struct group *group,
                                 struct period_series *series);

/* Its summary as a JSON object. A failure is left in `out`. */
void period_write(struct buf *out, const struct breakdown *breakdown, const struct period *period);

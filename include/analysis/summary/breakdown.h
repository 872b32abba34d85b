/* Sorts requests, which may come in any order, into groups and periods. Their rows are kept in a
 * spill, so the memory is the same however many there are. After a false, spill_problem says why.
 */
#pragma once

#include "analysis/summary/filter.h"
#include "analysis/summary/groups.h"
#include "analysis/summary/kinds.h"
#include "analysis/summary/periods.h"
#include "analysis/summary/summary_builder.h"

#define GROUPING_NAMES \
    "model, session, route, caller, client, agent, instance, file, outcome or concurrency"

enum {
    BAND_NAME_BYTES = 32 /* of a group by concurrency */
};

/* Each label is a grouping too, under its own number. */
enum grouping {
    BY_OUTCOME = LABEL_COUNT,
    BY_CONCURRENCY,
    BY_NOTHING,
};

extern const char *const grouping_names[BY_NOTHING];

struct breakdown_options {
    enum grouping by;
    struct periods periods;
    size_t max_periods; /* of all groups together */
    double horizon_s;   /* of periods; from breakdown_horizon_s */
    struct slo slo;
    bool numbers_kinds; /* for trend.h; BY_CONCURRENCY implies it */
};

struct breakdown {
    struct breakdown_options options;
    struct spill *spill;
    /* With BY_NOTHING there is only the nameless group, or none if time is cut into periods. The
     * rows then go straight to `by_period`. */
    struct groups groups;
    struct period_rows by_period;
    struct kinds kinds;
    size_t requests;
    size_t undated;         /* those that are left out, since they can be put in no period */
    size_t dated_ahead;     /* those that are left out, since they arrived past the horizon */
    bool has_range;         /* which the rest describe */
    double first_s, last_s; /* arrivals */
    double end_s;
    int64_t first_period, last_period;
};

/* In any letter case. */
MUST_CHECK bool grouping_parse(enum grouping *by, struct text name);

/* A range that the filter leaves open is not stretched by a wrong date: requests that arrived from
 * this time on are left out of the periods, unless all did. */
double breakdown_horizon_s(const struct filter *filter, double now_s);

/* Borrows the spill. */
void breakdown_init(struct breakdown *breakdown, const struct breakdown_options *options,
                    struct spill *spill);
void breakdown_fini(struct breakdown *breakdown);

/* A row_visitor. After the last row, groups_sort puts the groups in order. */
MUST_CHECK bool breakdown_add(void *breakdown, const struct summary_row *row);
/* Makes the periods run from `since_s` and to `until_s`, where these are finite. */
void breakdown_cover(struct breakdown *breakdown, double since_s, double until_s);
/* Of one group. */
size_t breakdown_period_count(const struct breakdown *breakdown);
/* Then rows may have been dropped, and only the range can be asked for. Groups count once they are
 * sorted. */
bool breakdown_has_too_many_periods(const struct breakdown *breakdown);

/* NULL `rows` are none. Finish the summary whatever the result. */
MUST_CHECK bool breakdown_summarise(const struct breakdown *breakdown, struct rows *rows,
                                    struct summary *summary);

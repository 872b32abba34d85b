/* One group's periods, in order and with the silent ones. */
#pragma once

#include "analysis/summary/points.h"
#include "record/engine_state.h"

struct period {
    struct rows *rows; /* NULL if it is silent */
    double start_s;
    double seconds; /* less than its length where the range starts or ends in it */
    /* These two are known once it has been summarised. */
    double mean_in_flight;
    double generated_tokens_per_s; /* made during it, whenever their requests arrived */
};

/* What the requests contribute to each period, of something that each gives at a steady rate. */
struct period_shares {
    struct period_share *of; /* each period, and the end */
    double rate;             /* up to the period last summarised */
};

struct period_series {
    const struct breakdown *breakdown;
    struct period *periods;
    size_t count;
    size_t summarised_count;
    struct period_rows own_rows; /* of a group */
    bool has_output_tokens;
    struct period_shares load, tokens;
};

/* Of a breakdown that does not have too many periods. `group` is NULL with BY_NOTHING. After a
 * false, spill_problem says why. Finish the series either way. */
MUST_CHECK bool period_series_init(struct period_series *series, const struct breakdown *breakdown,
                                   struct group *group);
void period_series_fini(struct period_series *series);

/* Of each period in turn. False as above; finish the summary either way. */
MUST_CHECK bool period_series_summarise_next(struct period_series *series, struct summary *summary);
/* The same as a JSON object, with the engine's load unless that is NULL. It is also added to
 * `points`, unless that is NULL. */
MUST_CHECK bool period_series_write_next(struct period_series *series, struct buf *out,
                                         const struct engine_load *load, struct points *points);

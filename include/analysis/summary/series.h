/* One group's periods, in order and with the silent ones. */
#pragma once

#include "analysis/summary/breakdown.h"
#include "record/engine_state.h"

struct period {
    struct rows *rows; /* NULL if it is silent */
    double start_s;
    double seconds; /* less than its length where the range starts or ends in it */
    double mean_in_flight;
    double generated_tokens_per_s; /* made during it, whenever their requests arrived */
};

struct period_series {
    struct period *periods;
    size_t count;
    struct period_rows own_rows; /* of a group */
};

/* Of a breakdown that does not have too many periods. `group` is NULL with BY_NOTHING. After a
 * false, spill_problem says why. Finish the series either way. */
MUST_CHECK bool period_series_init(struct period_series *series, const struct breakdown *breakdown,
                                   struct group *group);
void period_series_fini(struct period_series *series);

/* Its summary as a JSON object, with the engine's load unless that is NULL. False as above. */
MUST_CHECK bool period_write(struct buf *out, const struct breakdown *breakdown,
                             const struct period *period, const struct engine_load *load);

/* The statements that read the tables of runs and samples. After a false, the database's `problem`
 * says why. */
#pragma once

#include "engine_tables.h"
#include "history/engine_sources.h"

struct kept_sample {
    struct span_id run; /* zero if it is not known */
    int64_t unix_ns;
    struct engine_load load; /* `preemptions` is the increase since the run's previous count */
};

typedef void kept_sample_visitor(void *context, const struct kept_sample *sample);

/* Appends a struct kept_run for each of the `limit` that started last. */
MUST_CHECK bool engine_queries_runs(struct database *database, const struct filter *filter,
                                    size_t limit, struct queue *runs);
/* Gives each sample of the state as a spell of no length, in the order in which they were taken.
 * It includes the samples next to the filter's times, since a long spell may have none within.
 * It leaves out the moment between the end of a child engine and that of its tracecar. */
MUST_CHECK bool engine_queries_states(struct database *database, const struct filter *filter,
                                      engine_spell_visitor *visit, void *context);
/* In the order of their times. */
MUST_CHECK bool engine_queries_samples(struct database *database, const struct filter *filter,
                                       kept_sample_visitor *visit, void *context);

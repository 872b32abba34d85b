/* Answers questions about engines' runs and samples, from any number of data directories or from a
 * running sidecar. For one thread at a time. A database that cannot be read costs only its part of
 * an answer.
 *
 * Of a filter, only `since_s`, `until_s`, LABEL_INSTANCE and LABEL_FILE apply. */
#pragma once

#include "analysis/summary/filter.h"
#include "analysis/summary/periods.h"
#include "base/queue.h"
#include "history/engine_history.h"

struct engine_sources;

/* It has `dir` or `live`, and borrows it. */
struct engine_source {
    const char *dir; /* also its LABEL_FILE */
    struct engine_history *live;
    /* Set if `dir` is a sidecar's URL. It adds the runs that pass, or else sets the gap. False if
     * memory ran out. */
    bool (*list_runs)(struct engine_sources *sources, const char *url, const struct filter *filter,
                      struct queue *runs);
};

/* Zeroed, it has none. */
struct engine_sources {
    struct engine_source *items;
    size_t count;
    char gap[512]; /* why the last answer may lack something, or empty */
};

/* One allocation, with all its texts. */
struct kept_run {
    struct engine_run run;
    struct text models; /* the last that were loaded, as loaded_models_write gives them */
    char texts[];
};

/* A time for which an engine was in one state. `instance` lives as long as the visit. */
struct engine_spell {
    struct span_id run;
    struct text instance;
    enum engine_state state;
    int64_t start_unix_ns, end_unix_ns;
};

typedef void engine_spell_visitor(void *context, const struct engine_spell *spell);

/* These four are false if memory ran out. */
MUST_CHECK bool engine_sources_add(struct engine_sources *sources, struct engine_source source);
/* Fills an empty `runs` with the `limit` that started last among those that overlap the filter's
 * times, newest first. The caller gives it to kept_runs_free, whatever the result. */
MUST_CHECK bool engine_sources_runs(struct engine_sources *sources, const struct filter *filter,
                                    size_t limit, struct queue *runs);
/* Fills in the load of each of `count` periods, from number `first`: the largest values in any one
 * sample, except that `preemptions` is the increase of all the runs together. */
MUST_CHECK bool engine_sources_series(struct engine_sources *sources, const struct filter *filter,
                                      const struct periods *periods, int64_t first, size_t count,
                                      struct engine_load *loads);
/* Visits the spells that overlap the filter's times in which an engine was silent, hung or down.
 * One that has not ended lasts until its latest sample. */
MUST_CHECK bool engine_sources_spells(struct engine_sources *sources, const struct filter *filter,
                                      engine_spell_visitor *visit, void *context);
void engine_sources_fini(struct engine_sources *sources);

/* Copies the texts, and `kind` into the run's. NULL if memory ran out; give it to free(). */
struct kept_run *kept_run_new(struct engine_run run, struct text kind, struct text models);
void kept_runs_free(struct queue *runs);

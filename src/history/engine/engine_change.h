/* A run, a sample or a list of models that is waiting to be written. */
#pragma once

#include "record/engine_state.h"

enum engine_change_type {
    ENGINE_CHANGE_RUN,
    ENGINE_CHANGE_SAMPLE,
    ENGINE_CHANGE_MODELS,
};

struct engine_change {
    enum engine_change_type type;
    struct span_id run_id;
    size_t bytes; /* of its one allocation */
    int64_t made_uptime_ns;
    union {
        struct engine_run run;
        struct {
            struct engine_sample sample;
            int64_t new_preemptions; /* since the run's previous count */
        };
        struct {
            int64_t unix_ns;
            struct text json;
        } models;
    };
    char texts[];
};

/* Each copies all that it is given. Release the result with free. NULL if memory ran out. */
struct engine_change *engine_change_of_run(const struct engine_run *run);
struct engine_change *engine_change_of_sample(struct span_id run,
                                              const struct engine_sample *sample);
struct engine_change *engine_change_of_models(struct span_id run, int64_t unix_ns,
                                              const struct loaded_models *models);

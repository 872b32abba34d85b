/* The counters and histograms of the requests that share an operation, a provider and a model. */
#pragma once

#include "analysis/summary/slo.h"
#include "histogram.h"

enum {
    MAX_MODEL_LABEL_BYTES = 200,
    MAX_LABELS_BYTES = 1024,
    MAX_ERROR_TYPES = 12,
    MAX_ERROR_TYPE_BYTES = 32,
};

/* The label for whatever is over a limit. */
#define OTHER "_OTHER"

struct failed_durations {
    char type[MAX_ERROR_TYPE_BYTES];
    struct histogram histogram;
};

/* It is never removed, and its labels never change. */
struct model_metrics {
    enum request_type type;
    const char *provider;
    char *labels;
    bool is_unaccepted; /* the engine has not yet accepted a request for this model */

    uint64_t requests[OUTCOME_COUNT][PHASE_COUNT];
    uint64_t causes[CAUSE_COUNT];
    uint64_t verdicts[SLO_VERDICT_COUNT];
    double cache_misses[MISS_REASON_COUNT], missed_tokens[MISS_REASON_COUNT];
    struct histogram figures[MEASURE_COUNT]; /* a counter uses only the sum and the first bucket */
    size_t failed_count;
    struct failed_durations failed[MAX_ERROR_TYPES];

    size_t model_len;
    char model[MAX_MODEL_LABEL_BYTES];
};

void model_metrics_count(struct model_metrics *model, const struct record *record,
                         const struct slo *slo);
/* Writes each family once, with the samples of all the models. */
void model_metrics_expose(struct exposition *exposition, const struct model_metrics *all,
                          size_t count, const struct slo *slo);

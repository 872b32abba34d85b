/* A Prometheus histogram of durations, with the latest exemplar of each bucket. */
#pragma once

#include "metrics/exposition.h"
#include "record/measures.h"

enum {
    MAX_BUCKETS = 24
};

struct histogram_buckets {
    size_t count;
    int64_t upper_us[MAX_BUCKETS - 1];
};

struct exemplar {
    struct span_link span;
    int64_t value_ns;
    int64_t unix_ns; /* 0 if there is none */
};

struct histogram {
    double sum;                   /* in seconds */
    uint64_t counts[MAX_BUCKETS]; /* not cumulative; the one after the last bound is +Inf */
    struct exemplar exemplars[MAX_BUCKETS];
};

/* NULL if the measure has no histogram. */
const struct histogram_buckets *histogram_buckets_of(enum measure measure);
void histogram_add(struct histogram *histogram, const struct histogram_buckets *buckets,
                   int64_t value_ns, const struct record *record);
void histogram_expose(const struct histogram *histogram, const struct histogram_buckets *buckets,
                      struct exposition *exposition, const char *name, const char *labels);

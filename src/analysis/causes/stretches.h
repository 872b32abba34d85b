/* A bounded list of stretches of time, which can be searched by overlap once it is sorted. */
#pragma once

#include "base/buf.h"
#include "record/trace_context.h"

enum {
    MAX_STRETCHES = 16384
};

struct stretch {
    double start_s, end_s; /* Unix time */
    double weight;         /* when the list is full, the lighter half is dropped */
    double latest_end_s;   /* of this one and those before it; set by stretches_sort */
    double figure;
    uint64_t engine, model; /* hashes */
    struct span_id span_id;
    bool has_limit;
};

struct stretches {
    struct stretch *all;
    size_t count, room;
    double dropped_weight; /* the greatest of any that was dropped, or 0 */
};

/* False if memory ran out. */
MUST_CHECK bool stretches_add(struct stretches *stretches, struct stretch stretch);
void stretches_sort(struct stretches *stretches);
/* How many start before that time. */
size_t stretches_count_before(const struct stretches *stretches, double time_s);
/* The index of the first that ends after that time. */
size_t stretches_first_after(const struct stretches *stretches, double time_s);
void stretches_fini(struct stretches *stretches);

/* When models were loaded, as the requests that waited for them show. */
#pragma once

#include "history/history.h"

enum {
    MAX_LISTED_LOADS = 1000
};

struct model_load {
    char model[MAX_LABEL_BYTES + 1];
    struct span_id run;
    double start_s; /* the arrival of the first request that needed it */
    double ready_s; /* its first output */
    double seconds; /* NAN if the engine did not time it */
};

/* Zeroed, it is empty. */
struct load_list {
    struct model_load items[2 * MAX_LISTED_LOADS];
    size_t count;
    bool is_cut; /* older ones were left out */
};

/* Fills an empty list with the latest loads, oldest first. After a false, history_problem says why.
 */
MUST_CHECK bool load_list_fill(struct load_list *list, struct history *history,
                               const struct filter *filter);

/* Explains a kept request by those that were kept around it. */
#pragma once

#include "analysis/causes/explain.h"
#include "history/reporting.h"

/* Zeroed, it is empty. */
struct explained {
    struct explanation *explanation;
    struct queue others; /* the records that it borrows from */
    struct surveyed surveyed;
};

/* Returns NULL, or why it failed. It borrows `record` and those in flight. */
MUST_CHECK const char *history_explain(struct history *history, const struct record *record,
                                       const struct attempt_view *in_flight, size_t in_flight_count,
                                       struct explained *explained);
void explained_fini(struct explained *explained);

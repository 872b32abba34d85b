/* The troubles that were reported for each of two runs. */
#pragma once

#include "analysis/report/report.h"

struct trouble_total {
    bool is_reported;
    int64_t requests;
    double seconds; /* NAN if no request's are known */
};

/* Zeroed, nothing is known. */
struct trouble_changes {
    bool is_known;
    struct trouble_total totals[CAUSE_COUNT][2];
};

/* Takes one side from its finished report. */
void trouble_changes_add(struct trouble_changes *changes, size_t side, const struct report *report);
/* Writes a JSON array, or null. */
void trouble_changes_write(struct buf *out, const struct trouble_changes *changes);

/* What the questions about many requests need to know of each. */
#pragma once

#include <math.h>

#include "analysis/causes/symptoms.h"
#include "cache/miss_summary.h"
#include "record/measures.h"

/* What requests are filtered and grouped by. */
enum label {
    LABEL_MODEL,
    LABEL_SESSION,
    LABEL_ROUTE,
    LABEL_CALLER,
    LABEL_INSTANCE,
    LABEL_CLIENT,
    LABEL_AGENT,
    LABEL_FILE, /* the path that it was read from; not in the record */
    LABEL_COUNT,
};

extern const char *const label_keys[LABEL_COUNT]; /* as in a record, and as filters */

/* Numbers are NAN where unknown. */
struct summary_row {
    double values[SUMMARISED_COUNT];
    double arrival_s;  /* Unix time */
    double duration_s; /* to its end, even if that is no sample of latency */
    double input_tokens;
    double concurrency;
    int status;    /* sent to the client, or 0 */
    uint32_t kind; /* as kinds.h has numbered it, or 0 */
    bool failed;
    bool cancelled;
    struct miss_row miss;
    struct text labels[LABEL_COUNT]; /* plain text, borrowed; absent if null */
    struct text packed_figures;  /* absent, or for row_bytes.h the bytes that it was read from */
    struct text packed_symptoms; /* likewise */
    /* A row that is read from bytes or from a line has them only if its filter wants them. */
    struct symptoms symptoms;
};

static inline enum outcome summary_row_outcome(const struct summary_row *row)
{
    if (row->cancelled)
        return OUTCOME_CANCELLED;
    return row->failed ? OUTCOME_ERROR : OUTCOME_OK;
}

/* Whether the line is meant as a request record, even if one of its figures is not valid. */
bool summary_row_is_record(struct text line);
/* Returns NULL, or why `line` is not a valid record; the thread's next call may overwrite that.
 * Labels point into the line or `scratch`, which must be able to hold the line. */
MUST_CHECK const char *summary_row_parse(struct summary_row *row, struct text line,
                                         struct buf *scratch);
/* Makes the times of a call that generated nothing unknown. */
void summary_row_leave_out_non_samples(struct summary_row *row, bool generated_nothing);
void summary_row_of_record(struct summary_row *row, const struct record *record);

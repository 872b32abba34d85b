/* Which requests a question is about. Every source of history applies the same one. */
#pragma once

#include "analysis/summary/summary_row.h"

/* One of a row's numbers, by its place in the row. */
#define ROW_FIGURE(member) offsetof(struct summary_row, member)

static inline double row_figure(const struct summary_row *row, size_t figure)
{
    return *(const double *)(const void *)((const char *)row + figure);
}

struct figure_range {
    bool is_set;
    size_t figure;
    double least, most; /* both included */
};

/* A condition that takes more than the row to judge, such as a diagnosis. */
struct symptom_test {
    bool (*passes)(const struct symptom_test *test, const struct summary_row *row);
};

/* Absent texts, zero ids and the values of FILTER_ALL allow anything. Texts are borrowed. */
struct filter {
    double since_s, until_s; /* it arrived in [since, until) */
    double ended_since_s;    /* with `until_s`, those that were in flight during a time */
    double min_latency_s;
    struct text labels[LABEL_COUNT];
    enum outcome outcome;
    enum miss_reason miss_reason;
    int status;
    struct figure_range range;

    bool allows_nothing;                     /* as for an id that no request can have */
    bool wants_symptoms;                     /* in the rows; it selects nothing */
    const struct symptom_test *symptom_test; /* or NULL; it needs `wants_symptoms` */

    /* A row does not hold what these are judged by. */
    struct text request_id;
    struct trace_id trace_id;
    struct span_id span_id; /* either of the request's two */
    struct text any_id;     /* its request id, or any of those ids in hex */
    /* Its status or outcome, or a part of an id, a label, the error or its type; in any case. */
    struct text search;
};

#define FILTER_ALL                               \
    ((struct filter){.since_s = -INFINITY,       \
                     .until_s = INFINITY,        \
                     .ended_since_s = -INFINITY, \
                     .outcome = OUTCOME_COUNT,   \
                     .miss_reason = MISS_UNKNOWN})

/* The time from which an arrival counts as dated in the future by a wrong clock. A request log may
 * come from a machine whose clock is a little ahead of ours. */
static inline double filter_horizon_s(double now_s)
{
    return now_s + 300;
}

/* Whether it allows everything that arrived in its times. */
bool filter_is_only_times(const struct filter *filter);
bool filter_needs_record(const struct filter *filter);
/* Leaves out the members that need the record, and the test of symptoms. */
bool filter_passes_row(const struct filter *filter, const struct summary_row *row);
/* Only that test. The row has its symptoms, unless it is not of a record. */
bool filter_passes_symptoms(const struct filter *filter, const struct summary_row *row);
/* Whether the text has what `search` asks for, which is not empty. */
bool filter_finds_in(const struct filter *filter, struct text text);
/* Whether `search` is some status or outcome, and whether it is one of these. */
bool filter_may_name_ending(const struct filter *filter);
bool filter_names_ending(const struct filter *filter, int status, enum outcome outcome);
/* False only if the record in this line of JSON cannot pass. Far cheaper than reading it. */
bool filter_may_pass_line(const struct filter *filter, struct text line);
/* Only the members that need the record. A line's figures are judged by its row alone, because its
 * record has them rounded to nanoseconds. */
bool filter_passes_ids(const struct filter *filter, const struct record *record);
/* All of it but LABEL_FILE, which is the source's to judge. */
bool filter_passes_record(const struct filter *filter, const struct record *record);

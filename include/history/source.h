/* The interface of one place where requests are kept: memory, a data directory or a log. */
#pragma once

#include "analysis/summary/filter.h"
#include "base/work_meter.h"
#include "record/span_group.h"

/* False stops the reading, as a failure to allocate. The row lives until it returns. */
typedef bool row_visitor(void *context, const struct summary_row *row);
/* The same; it retains the record to keep it. */
typedef bool record_visitor(void *context, struct record *record);

/* Zeroed, it is an unknown trace. Release it with span_groups_release. */
struct kept_trace {
    struct queue groups;
    bool lost_spans; /* some were turned away at a limit */
};

/* Zeroed, it is empty. The times are the first and the last arrival, where any is known. */
struct extent {
    int64_t requests;
    int64_t duplicates; /* left out of `requests`, because another file has them too */
    bool has_times;
    double first_s, last_s;
};

/* The first member of a source's own struct. Each call adds to what it is given, and returns false
 * after writing `problem`. One that could give only a part writes it too, and returns true. */
struct source {
    const struct source_methods *methods;
    const char *path; /* its LABEL_FILE, or NULL */
    char problem[512];
    char omitted[512]; /* what could not be read when a log was copied, or empty */
};

/* The filter that these get has no LABEL_FILE, and their rows need none. */
struct source_methods {
    /* Every request that passes, in any order. */
    bool (*rows)(struct source *source, const struct filter *filter, row_visitor *visit,
                 void *context);
    /* In any order, and at least the `limit` of them that ended last. */
    bool (*records)(struct source *source, const struct filter *filter, size_t limit,
                    record_visitor *visit, void *context);
    bool (*trace)(struct source *source, const struct trace_id *id, struct kept_trace *trace);
    bool (*extent)(struct source *source, struct extent *extent);
    /* See history_clone. NULL if memory ran out. A log that is read as it is has no such method. */
    struct source *(*clone)(struct source *source, struct work_meter *meter);
    void (*free)(struct source *source);
};

/* Widens the extent by one arrival, which may be NAN, without counting it. */
void extent_include(struct extent *extent, double arrival_s);
/* A row_visitor that counts the request, and widens the extent by it. */
bool extent_count_row(void *extent, const struct summary_row *row);
/* Adds the spans that a record read from its line stands for. False if memory ran out. */
MUST_CHECK bool kept_trace_add_record(struct kept_trace *trace, struct record *record);

/* Always false. */
bool source_fail(struct source *source, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

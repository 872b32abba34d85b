/* The span ids of the last requests in a request log, by which a line is not written twice. */
#pragma once

#include "record/record.h"

struct logged_spans {
    struct buf ids; /* an array of struct span_id */
};

/* It has none unless `path`, which may be NULL, is a regular file. */
struct logged_spans logged_spans_read(const char *path);
bool logged_spans_have(const struct logged_spans *logged, const struct span_id *id);
void logged_spans_fini(struct logged_spans *logged);

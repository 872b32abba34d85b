/* Writes the Prometheus text format, or OpenMetrics. */
#pragma once

#include "base/buf.h"

struct exposition {
    struct buf *out;
    bool openmetrics;
    bool is_for_stranger; /* who may not read records, and so must learn nothing about a prompt */
};

/* A counter's `name` ends in _total. */
void exposition_family(struct exposition *exposition, const char *name, const char *type,
                       const char *help);
/* `labels` is name="value" pairs joined by commas, or "". */
void exposition_sample(struct exposition *exposition, const char *name, const char *labels,
                       double value);
/* A family with one sample. */
void exposition_counter(struct exposition *exposition, const char *name, const char *help,
                        double value);
void exposition_gauge(struct exposition *exposition, const char *name, const char *help,
                      double value);
void exposition_end(struct exposition *exposition);

/* Appends name="value", escaped and as valid UTF-8, after a comma if need be. */
void exposition_add_label(struct buf *labels, const char *name, struct text value);

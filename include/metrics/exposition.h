/* Writes the Prometheus text format, or OpenMetrics. */
#pragma once

#include "base/buf.h"

struct exposition {
    struct buf *out;
    bool openmetrics;
};

/* A counter's `name` ends in _total. */
void expose_family(struct exposition *exposition, const char *name, const char *type,
                   const char *help);
/* `labels` is name="value" pairs joined by commas, or "". */
void expose_sample(struct exposition *exposition, const char *name, const char *labels,
                   double value);
/* A family with one sample. */
void expose_counter(struct exposition *exposition, const char *name, const char *help,
                    double value);
void expose_gauge(struct exposition *exposition, const char *name, const char *help, double value);
void expose_end(struct exposition *exposition);

/* Appends name="value", escaped and as valid UTF-8, after a comma if need be. */
void label_add(struct buf *labels, const char *name, struct text value);

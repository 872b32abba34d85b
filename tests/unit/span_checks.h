/* Spans as they leave. */
#pragma once

#include "record/span_group.h"

/* All the group's spans, as an export request. */
struct buf otlp_of(const struct span_group *group, enum encoding encoding);
/* The record, read back from its line or its bytes, gives the same line and the same spans. */
void check_read_back(struct record *record);

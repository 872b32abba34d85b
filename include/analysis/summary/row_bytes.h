/* A summary row as bytes for the disk, and back, exactly. A field is only ever added at the end. */
#pragma once

#include "analysis/summary/summary_row.h"

void row_bytes_write(struct buf *out, const struct summary_row *row);
/* The labels point into `bytes`. False if they are cut short. */
MUST_CHECK bool row_bytes_read(struct summary_row *row, struct text bytes);

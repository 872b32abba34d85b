/* A summary row as bytes, and back, exactly. Data directories hold these, so every later release
 * must read them, and a field is only ever added at the end. */
#pragma once

#include "analysis/summary/summary_row.h"

void row_bytes_write(struct buf *out, const struct summary_row *row);
/* The same, with no labels or symptoms. If the row came from row_bytes_read, its figures are copied
 * as they were read, which is far quicker than packing them. */
void row_bytes_write_unlabelled(struct buf *out, const struct summary_row *row);
/* The labels point into `bytes`. False if they are cut short. */
MUST_CHECK bool row_bytes_read(struct summary_row *row, struct text bytes);
/* Then reads its symptoms, which few questions need. A row may have none. */
MUST_CHECK bool row_bytes_read_symptoms(struct summary_row *row);

/* A summary row as bytes, and back, exactly. Data directories hold these, so every later release
 * must read them, and a field is only ever added at the end. */
#pragma once

#include "analysis/summary/summary_row.h"
#include "base/pack.h"

void row_bytes_write(struct buf *out, const struct summary_row *row);
/* Reads one row from the start of `in`, into which its labels point. False if it is cut short. */
MUST_CHECK bool row_bytes_read(struct summary_row *row, struct unpacker *in);

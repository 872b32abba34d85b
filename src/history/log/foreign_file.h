/* Says what a file is that is not a request log. Each description completes "it is ...". */
#pragma once

#include "base/buf.h"

/* For the formats that are known for certain by their first bytes, or else NULL. */
const char *foreign_file_by_magic(struct text start);
/* For a file that turned out to have no record, by its first line that is not blank. */
void foreign_file_describe(struct buf *out, struct text first_line);

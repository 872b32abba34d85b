/* Visits the rows of a command's FILE arguments that pass a filter. Both functions return false,
 * after printing the reason, if a file cannot be read or no row passes. `spill` is where the
 * visitor keeps the rows, and may have that reason. */
#pragma once

#include "base/spill.h"
#include "history/source.h"

/* Unless `extent` is NULL, it is set to all that the files cover. */
MUST_CHECK bool file_rows_read(char **paths, size_t count, const struct filter *filter,
                               row_visitor *visit, void *context, const struct spill *spill,
                               struct extent *extent);
/* Two files, each with its own visitor. A request that is in both counts only in the first. */
MUST_CHECK bool file_rows_read_pair(char **paths, const struct filter *filter,
                                    row_visitor *const visitors[2], void *context,
                                    const struct spill *spill);

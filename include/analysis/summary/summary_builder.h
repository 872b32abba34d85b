/* Makes the summary of any number of rows, in at most 16 MiB. A false means that memory ran out, or
 * that the rows could not be read. Finish a summary whatever the result. */
#pragma once

#include "analysis/summary/rows.h"
#include "analysis/summary/summary.h"

/* `slo` may be zeroed. */
MUST_CHECK bool summary_of_rows(struct summary *summary, struct row_set rows,
                                const struct slo *slo);

/* The same in steps, for a caller that reads the rows anyway. `max_rows` may be SIZE_MAX. NULL if
 * memory ran out. */
struct summary_builder *summary_builder_new(const struct slo *slo, size_t max_rows);
/* Accepts NULL. */
void summary_builder_free(struct summary_builder *builder);
MUST_CHECK bool summary_builder_add(struct summary_builder *builder, const struct summary_row *row);
/* Once. `rows` are those that were added, in any order, and may be read again for the percentiles.
 */
MUST_CHECK bool summary_builder_finish(struct summary_builder *builder, struct row_set rows,
                                       struct summary *summary);

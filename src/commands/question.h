/* What `summary` and `compare` share. Those that return false have said why. */
#pragma once

#include "analysis/summary/slo.h"
#include "history/source.h"

MUST_CHECK bool read_slo_flag(struct slo *slo, const char *value);
MUST_CHECK bool read_time_flag(double *unix_s, const char *flag, const char *value);
MUST_CHECK bool check_range(const struct filter *filter);

/* Visits the rows that pass. If there are none, it says what the files do cover. `extent`, unless
 * NULL, is given that. */
MUST_CHECK bool read_rows(char **paths, size_t count, const struct filter *filter,
                          row_visitor *visit, void *context, struct extent *extent);

/* Writes and empties `out`, but for the last byte, which tells emit.h whether a comma is due. */
void print_json_so_far(struct buf *out);
/* Prints the rest of `json`, which it frees. Returns the exit status. */
int finish_answer(struct buf *json, bool has_memory);

/* Flags that several commands take. Each function prints the reason before it returns false. */
#pragma once

#include "analysis/summary/filter.h"
#include "analysis/summary/slo.h"

MUST_CHECK bool flags_read_slo(struct slo *slo, const char *value);
MUST_CHECK bool flags_read_time(double *unix_s, const char *flag, const char *value);
/* For a `code` of getopt_long's that is not the command's own: 's' is --since, 'u' is --until and
 * 'o' is --slo. Any other is a bad flag, whose message points to `help_command`. */
MUST_CHECK bool flags_read_shared(struct filter *filter, struct slo *slo, int code, char **argv,
                                  const char *help_command);
/* Whether --since is before --until. */
MUST_CHECK bool flags_check_range(const struct filter *filter);

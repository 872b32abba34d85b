/* Flags that several commands take. Each function prints the reason before it returns false. */
#pragma once

#include "analysis/summary/filter.h"
#include "analysis/summary/slo.h"

MUST_CHECK bool flags_read_slo(struct slo *slo, const char *value);
MUST_CHECK bool flags_read_time(double *unix_s, const char *flag, const char *value);
/* Whether --since is before --until. */
MUST_CHECK bool flags_check_range(const struct filter *filter);

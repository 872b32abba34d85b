/* Numbers with units, as people type them. */
#pragma once

#include "base/text.h"

/* A list of units ends with a NULL name. */
struct quantity_unit {
    const char *name;
    double scale;
};

extern const struct quantity_unit quantity_time_units[]; /* to nanoseconds */

/* A number that is not negative, then one of the units in any letter case. Zero needs no unit. */
bool quantity_parse(struct text text, const struct quantity_unit *units, double *amount);

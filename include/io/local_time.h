/* Points in time as people type and read them, in the local time zone. */
#pragma once

#include "base/text.h"

#define LOCAL_TIME_EXAMPLES                                                                   \
    "a time such as \"2026-12-26 03:00\" or 2026-12-26T03:00:00Z, an age such as 2h, today, " \
    "yesterday, or Unix seconds"

enum {
    LOCAL_TIME_TEXT_BYTES = 40
};

/* Reads any of LOCAL_TIME_EXAMPLES as Unix seconds. A time of day alone is the last one before now.
 */
bool local_time_parse(struct text text, double now_s, double *unix_s);
/* Seconds that local time is ahead of UTC then. */
int64_t local_time_zone_offset(int64_t unix_s);
/* As 2026-12-26 03:00:00. Returns `out`. */
char *local_time_format(double unix_s, char out[LOCAL_TIME_TEXT_BYTES]);

/* The records of the requests that ended last, in memory. Any thread may call it. */
#pragma once

#include "record/record.h"

struct recent_stats {
    size_t added; /* since the start */
    size_t replaced;
};

/* `max_records` is at least 1. NULL if memory ran out. */
struct recent *recent_new(size_t max_records);
/* Accepts NULL. */
void recent_free(struct recent *recent);

/* Retains the record, and forgets the oldest if there are too many. */
void recent_add(struct recent *recent, struct record *record);
/* Puts `amended` in the place of `record`, if that is still there. */
void recent_replace(struct recent *recent, const struct record *record, struct record *amended);
/* Forgets the records that were added by that reading of clock_uptime_ns. */
void recent_expire(struct recent *recent, int64_t added_by_uptime_ns);
/* The latest `limit`, in the order they came. The caller releases each and frees the array; NULL if
 * memory ran out. */
struct record **recent_list(struct recent *recent, size_t limit, size_t *count);
struct recent_stats recent_stats(struct recent *recent);

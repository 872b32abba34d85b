/* The cache misses of many requests, by their cause. */
#pragma once

#include "base/buf.h"
#include "record/cache_miss.h"

enum {
    MAX_MISS_PLACES = 4
};

struct miss_row {
    enum miss_reason reason;
    char at[MAX_MISS_PATH_BYTES];
    int64_t offset;
    double missed_tokens; /* both NAN if unknown */
    double seconds;
    enum miss_detail detail;
    enum miss_subject subject;
    unsigned possible;
};

/* Where, and how, the misses of one reason happened. */
struct miss_place {
    enum miss_detail detail;
    enum miss_subject subject;
    unsigned possible; /* for any of them */
    char at[MAX_MISS_PATH_BYTES];
    int64_t offset; /* the earliest */
    int64_t count;  /* since it took this slot, so a lower bound */
    int64_t rank;   /* adds the counts of those that it replaced; the lowest is replaced next */
};

struct miss_cause {
    enum miss_reason reason;
    int64_t count;
    int64_t counted, timed; /* those that had tokens, and seconds */
    double missed_tokens, seconds;
    struct miss_place places[MAX_MISS_PLACES];
};

/* Zeroed, it is empty. */
struct miss_summary {
    int64_t diagnosed, missed; /* rows with a verdict, and those where it is an avoidable miss */
    int64_t counted;
    double missed_tokens;
    struct miss_cause *causes; /* by reason; NULL until there is a miss */
};

/* `at` is left out unless it looks like a path. */
void miss_row_set_path(struct miss_row *row, struct text at);
/* As much of a miss as its words need. It borrows the row's path. */
struct cache_miss miss_row_as_miss(const struct miss_row *row);
/* False if memory ran out. */
MUST_CHECK bool miss_summary_add(struct miss_summary *summary, const struct miss_row *row);
void miss_summary_fini(struct miss_summary *summary);

/* The share of the diagnosed rows that missed, or NAN. */
double miss_summary_ratio(const struct miss_summary *summary);
/* The causes that occurred, the costliest first. Returns their number. */
size_t miss_summary_rank(const struct miss_summary *summary,
                         struct miss_cause ranked[MISS_REASON_COUNT]);
/* The commonest place of the change. Its `at` may be empty. */
const struct miss_place *miss_cause_place(const struct miss_cause *cause);
/* As much of the misses at that place as their words need. It borrows the cause's path. */
struct cache_miss miss_cause_as_miss(const struct miss_cause *cause);
/* Writes members into a JSON object that the caller has opened. */
void miss_summary_write_members(struct buf *out, const struct miss_summary *summary);

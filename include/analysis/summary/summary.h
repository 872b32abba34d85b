/* Totals, rates and percentiles of many requests. */
#pragma once

#include "analysis/summary/slo.h"
#include "analysis/summary/stats.h"

/* Tokens and `stats` are of the successful requests. A double is NAN if no row had what it needs.
 */
struct summary {
    int64_t requests, errors, cancelled, cache_hits;
    int64_t untimed; /* successful, but with no time of arrival, so that rates are unknown */
    double input_tokens, cached_tokens, output_tokens;
    double mean_input_tokens;
    double hit_ratio; /* over the rows that have both counts */
    double first_arrival_s, last_arrival_s, last_end_s;
    double busy_s; /* the sum of the requests' durations */
    double mean_concurrency, max_concurrency;
    struct slo slo;
    int64_t verdicts[SLO_VERDICT_COUNT];
    int64_t over_bound[SLO_FIGURE_COUNT]; /* successful, but too slow in that figure */
    struct stats stats[SUMMARISED_COUNT];
    struct miss_summary misses;
};

struct rates {
    double requests_per_s, output_tokens_per_s, goodput_per_s;
};

void summary_fini(struct summary *summary);

/* From the first arrival to the last end. */
static inline double summary_duration_s(const struct summary *summary)
{
    return summary->last_end_s - summary->first_arrival_s;
}

/* Of the successful requests, over that many seconds. */
struct rates summary_rates(const struct summary *summary, double seconds);
/* Over its duration, by Little's law. */
double summary_mean_in_flight(const struct summary *summary);
/* Met ÷ (met + missed). */
double summary_met_ratio(const struct summary *summary);

/* Into a JSON object that the caller has opened. */
void summary_write_members(struct buf *out, const struct summary *summary);

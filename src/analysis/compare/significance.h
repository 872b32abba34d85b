/* Two-sided tests of whether two runs differ by more than chance. Each gives a p-value.
 *
 * Requests that wait in one queue are slow together, so a run holds less evidence than its count
 * suggests. Each run is therefore cut into slices of time, and where the slices differ more than
 * independent requests would make them, the tests count that many times fewer requests. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    SLICE_COUNT = 20
};

/* One number from each request of a run. Zeroed, there are none. */
struct scores {
    double counts[SLICE_COUNT], sums[SLICE_COUNT];
    double squares;
};

static inline void scores_add(struct scores *scores, size_t slice, double score)
{
    scores->counts[slice]++;
    scores->sums[slice] += score;
    scores->squares += score * score;
}

double scores_count(const struct scores *scores);
double scores_mean(const struct scores *scores);

/* The variance of the difference of the means, divided by what it would be if the requests were
 * independent. It is at least 1. */
double scores_clustering(const struct scores runs[2]);
/* A z-test of the means. Where the scores are ranks, it is the Mann-Whitney test. */
double significance_of_means(const struct scores runs[2], double clustering);
/* Fisher's exact test, of scores that are 0 or 1. */
double significance_of_shares(const struct scores runs[2], double clustering);
/* A t-test of the slices' sums per second. It is 1 if they moved the other way than `went_up`. */
double significance_of_rates(const struct scores runs[2], const double durations_s[2],
                             bool went_up);

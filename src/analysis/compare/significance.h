/* Two-sided tests of whether two runs differ by more than chance. Each gives a p-value.
 *
 * Requests that wait in one queue are slow together, so a run holds less evidence than its count
 * suggests. Each run is therefore cut into slices of time, and a change must stand out among the
 * slices as well as among the requests. */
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

/* A z-test of the means. Where the scores are ranks, it is the Mann-Whitney test. */
double significance_of_means(const struct scores runs[2]);
/* Fisher's exact test, of scores that are 0 or 1. */
double significance_of_shares(const struct scores runs[2]);
/* A t-test of the means that takes the slices as its samples. It is only a further condition for
 * one of those two, and does not hold by itself for a few requests. */
double significance_of_slices(const struct scores runs[2]);
/* The same for the logarithms of two runs that take one course, as bursts do. That course is no
 * matter of chance, so each slice is paired with the other run's. It is 1 unless pairing removes
 * most of the variance, and the times differ by half. */
double significance_of_pairs(const struct scores runs[2]);
/* A t-test of the slices' sums per second. It is 1 if they moved the other way than `went_up`. */
double significance_of_rates(const struct scores runs[2], const double durations_s[2],
                             bool went_up);

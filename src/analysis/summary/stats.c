#include "analysis/summary/stats.h"

const char *const statistic_names[] = {"mean", "p50", "p90", "p99"};
const double statistic_fractions[] = {NAN, 0.5, 0.9, 0.99};

/* Moves the values that are less than `limit` to the front, and returns their number. It has no
 * branch on a value, since half of those would be mispredicted. */
static ptrdiff_t partition(double *values, ptrdiff_t count, double limit, bool or_equal)
{
    ptrdiff_t front = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        double value = values[i];
        values[i] = values[front];
        values[front] = value;
        front += or_equal ? value <= limit : value < limit;
    }
    return front;
}

/* Quickselect: the value that sorting would put at `rank`, in expected linear time. */
static double select_rank(double *values, ptrdiff_t count, ptrdiff_t rank)
{
    for (uint64_t dice = 0; count > 1;) {
        dice = dice * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        double pivot = values[(dice >> 32) * (uint64_t)count >> 32];
        ptrdiff_t split = partition(values, count, pivot, false);
        if (!split && (split = partition(values, count, pivot, true)) > rank)
            break;
        if (rank < split) {
            count = split;
        } else {
            values += split;
            count -= split;
            rank -= split;
        }
    }
    return values[rank];
}

double sample_rank(struct sample *sample, size_t rank)
{
    return select_rank(sample->values, (ptrdiff_t)sample->count, (ptrdiff_t)rank);
}

/* No value before `*start` is above any from it on, so each search is shorter than the last. */
static double next_percentile(struct sample *sample, ptrdiff_t *start, double fraction)
{
    ptrdiff_t count = (ptrdiff_t)sample->count;
    double rank = fraction * (double)(count - 1);
    ptrdiff_t below = (ptrdiff_t)rank;
    double weight = rank - (double)below;
    double low = select_rank(sample->values + *start, count - *start, below - *start);
    *start = below;
    if (weight == 0)
        return low;
    double high = sample->values[below + 1];
    for (ptrdiff_t i = below + 2; i < count; i++)
        high = sample->values[i] < high ? sample->values[i] : high;
    if (isinf(high - low))
        return low * (1 - weight) + high * weight;
    /* From the nearer end, so that rounding cannot pass the other. */
    return weight < 0.5 ? low + (high - low) * weight : high - (high - low) * (1 - weight);
}

struct stats sample_stats(struct sample *sample)
{
    struct stats stats = {sample->count, {NAN, NAN, NAN, NAN}};
    if (!sample->count)
        return stats;
    long double sum = 0;
    for (size_t i = 0; i < sample->count; i++)
        sum += sample->values[i];
    stats.of[STAT_MEAN] = (double)(sum / sample->count);

    ptrdiff_t start = 0;
    for (enum statistic statistic = STAT_P50; statistic < STAT_COUNT; statistic++)
        stats.of[statistic] = next_percentile(sample, &start, statistic_fractions[statistic]);
    return stats;
}

struct median sample_median(struct sample *sample)
{
    /* The number of values below the true median is binomial; this is three deviations down. */
    double count = (double)sample->count, floor_rank = (count - 3 * sqrt(count)) / 2;
    struct median median = {NAN, NAN, NAN};
    ptrdiff_t start = floor_rank > 0 ? (ptrdiff_t)floor_rank : 0;
    ptrdiff_t ceiling_rank = (ptrdiff_t)sample->count - 1 - start;
    if (floor_rank > 0)
        median.floor = (float)sample_rank(sample, (size_t)start);
    if (sample->count)
        median.p50 = (float)next_percentile(sample, &start, 0.5);
    if (floor_rank > 0)
        median.ceiling = (float)select_rank(sample->values + start,
                                            (ptrdiff_t)sample->count - start, ceiling_rank - start);
    return median;
}

bool stats_has_enough(const struct stats *stats, enum statistic statistic)
{
    static const size_t needed[STAT_COUNT] = {1, 2, 10, 100};
    return stats->count >= needed[statistic];
}

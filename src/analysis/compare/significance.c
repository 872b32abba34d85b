#include "significance.h"

#include <math.h>

enum {
    MIN_PAIRS = 5
};

/* Limits on how little a run's slices can count for. Without them, false alarms would be rarer on a
 * nearly full queue, but not even a large change would show in a run that drifts. */
static const double max_correlation = 0.65, min_freedom = 8;

static double total(const double values[SLICE_COUNT])
{
    double sum = 0;
    for (size_t slice = 0; slice < SLICE_COUNT; slice++)
        sum += values[slice];
    return sum;
}

double scores_count(const struct scores *scores)
{
    return total(scores->counts);
}

double scores_mean(const struct scores *scores)
{
    return total(scores->sums) / scores_count(scores);
}

static double variance_of_mean(const struct scores *scores)
{
    double count = scores_count(scores), mean = scores_mean(scores);
    return fmax(scores->squares - count * mean * mean, 0) / (count - 1) / count;
}

static double p_of_z(double z)
{
    return isnan(z) ? 1 : erfc(fabs(z) / M_SQRT2);
}

/* By Wallace's approximation of the z that is as unlikely as this t. */
static double p_of_t(double t, double freedom)
{
    return p_of_z(sqrt((freedom - 0.5) * log1p(t * t / freedom)));
}

/* How far a run's sum may be off by chance, as its slices show. */
struct spread {
    double variance;
    double freedom; /* the degrees of freedom of that estimate */
};

/* The method of batch means. A queue can stay long for several slices, so the slices count as fewer
 * by how much each resembles the one before, as in an autoregression of the first order. */
static struct spread spread_of(const double *deviations, size_t count)
{
    double slices = (double)count, squares = 0, products = 0;
    for (size_t i = 0; i < count; i++) {
        squares += deviations[i] * deviations[i];
        products += i ? deviations[i] * deviations[i - 1] : 0;
    }
    if (count < 2 || squares == 0)
        return (struct spread){0, 1};
    double correlation = products / squares;
    correlation += (1 + 3 * correlation) / slices; /* a short series understates it */
    correlation = fmin(fmax(correlation, 0), max_correlation);
    double slices_per_sample = (1 + correlation) / (1 - correlation);
    return (struct spread){squares * slices / (slices - 1) * slices_per_sample,
                           fmax((slices - 1) / slices_per_sample, min_freedom)};
}

static struct spread spread_of_mean(const struct scores *scores)
{
    double count = scores_count(scores), mean = scores_mean(scores), deviations[SLICE_COUNT];
    size_t used = 0;
    for (size_t slice = 0; slice < SLICE_COUNT; slice++) {
        if (scores->counts[slice] > 0)
            deviations[used++] = (scores->sums[slice] - scores->counts[slice] * mean) / count;
    }
    return spread_of(deviations, used);
}

/* Welch's t-test. It is 0 if the slices do not differ at all, and so give no reason for doubt. */
static double p_of_slices(double difference, struct spread first, struct spread second)
{
    double variance = first.variance + second.variance;
    if (variance == 0)
        return 0;
    double freedom = 1 / (pow(first.variance / variance, 2) / first.freedom +
                          pow(second.variance / variance, 2) / second.freedom);
    return p_of_t(difference / sqrt(variance), freedom);
}

double significance_of_slices(const struct scores runs[2])
{
    return p_of_slices(scores_mean(&runs[1]) - scores_mean(&runs[0]), spread_of_mean(&runs[0]),
                       spread_of_mean(&runs[1]));
}

double significance_of_pairs(const struct scores runs[2])
{
    double differences[SLICE_COUNT], sum = 0;
    size_t used = 0;
    for (size_t slice = 0; slice < SLICE_COUNT; slice++) {
        double difference = runs[1].sums[slice] / runs[1].counts[slice] -
                            runs[0].sums[slice] / runs[0].counts[slice];
        if (!isnan(difference)) {
            differences[used++] = difference;
            sum += difference;
        }
    }
    if (used < MIN_PAIRS)
        return 1;
    double mean = sum / (double)used;
    for (size_t i = 0; i < used; i++)
        differences[i] = (differences[i] - mean) / (double)used;
    struct spread spread = spread_of(differences, used);
    double unpaired = spread_of_mean(&runs[0]).variance + spread_of_mean(&runs[1]).variance;
    if (spread.variance > unpaired / 4 || fabs(mean) < log(1.5))
        return 1;
    return p_of_slices(mean, spread, (struct spread){0, 1});
}

static double pooled_variance(const struct scores runs[2])
{
    double count = scores_count(&runs[0]) + scores_count(&runs[1]);
    double sum = total(runs[0].sums) + total(runs[1].sums);
    return (runs[0].squares + runs[1].squares - sum * sum / count) / (count - 1);
}

/* The variance is the larger of the pooled one and Welch's. With skewed scores and runs of unequal
 * size, either alone raises false alarms. */
double significance_of_means(const struct scores runs[2])
{
    double variance =
        fmax(pooled_variance(runs) * (1 / scores_count(&runs[0]) + 1 / scores_count(&runs[1])),
             variance_of_mean(&runs[0]) + variance_of_mean(&runs[1]));
    double difference = scores_mean(&runs[1]) - scores_mean(&runs[0]);
    return variance > 0 ? p_of_z(difference / sqrt(variance)) : 1;
}

static double log_choose(double all, double some)
{
    int sign;
    return lgamma_r(all + 1, &sign) - lgamma_r(some + 1, &sign) - lgamma_r(all - some + 1, &sign);
}

double significance_of_shares(const struct scores runs[2])
{
    /* From the side of the run with the larger share, so that the tail is the upper one. */
    const struct scores *more = &runs[scores_mean(&runs[1]) > scores_mean(&runs[0])];
    const struct scores *fewer = more == runs ? &runs[1] : &runs[0];
    double count = scores_count(more);
    double others = scores_count(fewer);
    double seen = total(more->sums);
    double ones = seen + total(fewer->sums);
    double term = exp(log_choose(count, seen) + log_choose(others, ones - seen) -
                      log_choose(count + others, ones));
    double tail = 0;
    while (term > 1e-12 * tail) {
        tail += term;
        term *= (count - seen) * (ones - seen) / (seen + 1) / (others - ones + seen + 1);
        seen++;
    }
    return fmin(2 * tail, 1);
}

double significance_of_rates(const struct scores runs[2], const double durations_s[2], bool went_up)
{
    double rates[2];
    struct spread spreads[2];
    for (size_t run = 0; run < 2; run++) {
        double sum = total(runs[run].sums), deviations[SLICE_COUNT];
        for (size_t slice = 0; slice < SLICE_COUNT; slice++)
            deviations[slice] = runs[run].sums[slice] - sum / SLICE_COUNT;
        spreads[run] = spread_of(deviations, SLICE_COUNT);
        /* However even the slices are, a run could have held one request more, or others. */
        double count = scores_count(&runs[run]);
        double least = runs[run].squares / count + count * pooled_variance(runs);
        if (spreads[run].variance < least)
            spreads[run] = (struct spread){least, SLICE_COUNT - 1};
        spreads[run].variance /= pow(durations_s[run], 2);
        rates[run] = sum / durations_s[run];
    }
    if (rates[1] == rates[0] || (rates[1] > rates[0]) != went_up)
        return 1;
    return p_of_slices(rates[1] - rates[0], spreads[0], spreads[1]);
}

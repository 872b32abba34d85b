#include "significance.h"

#include <math.h>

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

/* The method of batch means. */
static double variance_between_slices(const struct scores *scores)
{
    double count = scores_count(scores), mean = scores_mean(scores), squares = 0, slices = 0;
    for (size_t slice = 0; slice < SLICE_COUNT; slice++) {
        squares += pow(scores->sums[slice] - scores->counts[slice] * mean, 2);
        slices += scores->counts[slice] > 0;
    }
    return slices > 1 ? squares * slices / (slices - 1) / count / count : variance_of_mean(scores);
}

double scores_clustering(const struct scores runs[2])
{
    return fmax(1, (variance_between_slices(&runs[0]) + variance_between_slices(&runs[1])) /
                       (variance_of_mean(&runs[0]) + variance_of_mean(&runs[1])));
}

static double p_of_z(double z)
{
    return isnan(z) ? 1 : erfc(fabs(z) / M_SQRT2);
}

static double pooled_variance(const struct scores runs[2])
{
    double count = scores_count(&runs[0]) + scores_count(&runs[1]);
    double sum = total(runs[0].sums) + total(runs[1].sums);
    return (runs[0].squares + runs[1].squares - sum * sum / count) / (count - 1);
}

/* The variance is the larger of the pooled one and Welch's. With skewed scores and runs of unequal
 * size, either alone raises false alarms. */
double significance_of_means(const struct scores runs[2], double clustering)
{
    double variance =
        fmax(pooled_variance(runs) * (1 / scores_count(&runs[0]) + 1 / scores_count(&runs[1])),
             variance_of_mean(&runs[0]) + variance_of_mean(&runs[1]));
    double difference = scores_mean(&runs[1]) - scores_mean(&runs[0]);
    return variance > 0 ? p_of_z(difference / sqrt(variance * clustering)) : 1;
}

static double log_choose(double all, double some)
{
    int sign;
    return lgamma_r(all + 1, &sign) - lgamma_r(some + 1, &sign) - lgamma_r(all - some + 1, &sign);
}

double significance_of_shares(const struct scores runs[2], double clustering)
{
    /* From the side of the run with the larger share, so that the tail is the upper one. */
    const struct scores *more = &runs[scores_mean(&runs[1]) > scores_mean(&runs[0])];
    const struct scores *fewer = more == runs ? &runs[1] : &runs[0];
    double count = round(scores_count(more) / clustering);
    double others = round(scores_count(fewer) / clustering);
    double seen = round(total(more->sums) / clustering);
    double ones = seen + round(total(fewer->sums) / clustering);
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
    const double freedom = SLICE_COUNT - 1;
    double rates[2], variance = 0;
    for (size_t run = 0; run < 2; run++) {
        double sum = total(runs[run].sums), squares = 0;
        for (size_t slice = 0; slice < SLICE_COUNT; slice++)
            squares += pow(runs[run].sums[slice] - sum / SLICE_COUNT, 2);
        /* However even the slices are, a run could have held one request more, or others. */
        double count = scores_count(&runs[run]);
        double least = runs[run].squares / count + count * pooled_variance(runs);
        variance += fmax(squares * SLICE_COUNT / freedom, least) / pow(durations_s[run], 2);
        rates[run] = sum / durations_s[run];
    }
    if ((rates[1] > rates[0]) != went_up)
        return 1;
    /* Wallace's approximation of the z that is as unlikely as this t. */
    double t_squared = pow(rates[1] - rates[0], 2) / variance;
    return p_of_z(sqrt((freedom - 0.5) * log1p(t_squared / freedom)));
}

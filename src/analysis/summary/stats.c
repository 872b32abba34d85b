#include "analysis/summary/stats.h"

#include <math.h>

const char *const statistic_names[] = {"mean", "p50", "p90", "p99"};
const double statistic_fractions[] = {NAN, 0.5, 0.9, 0.99};

/* Each percentile lies between two ranks, which are at twice its number and the next place. The
 * mean needs none, so its two places hold the bounds of the median. */
enum {
    RANK_OF_FLOOR,
    RANK_OF_CEILING,
    RANK_COUNT = 2 * STAT_COUNT,
};

_Static_assert(STAT_MEAN == 0 && (int)RANK_COUNT <= SELECTION_MAX_RANKS, "the ranks must fit");

bool stats_builder_init(struct stats_builder *builder, size_t max_count)
{
    builder->sum = 0;
    builder->least = INFINITY;
    builder->most = -INFINITY;
    builder->is_first_pass = true;
    return selection_init(&builder->selection, max_count);
}

void stats_builder_fini(struct stats_builder *builder)
{
    selection_fini(&builder->selection);
}

void stats_builder_add(struct stats_builder *builder, const double *values, size_t count)
{
    selection_add(&builder->selection, values, count);
    if (!builder->is_first_pass)
        return;
    long double sum = builder->sum;
    double least = builder->least, most = builder->most;
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
        least = values[i] < least ? values[i] : least;
        most = values[i] > most ? values[i] : most;
    }
    builder->sum = sum;
    builder->least = least;
    builder->most = most;
}

static double percentile_rank(enum statistic statistic, size_t count)
{
    return statistic_fractions[statistic] * (double)(count - 1);
}

/* The number of values below the true median is binomial; this is three deviations down. */
static double median_floor_rank(size_t count)
{
    return ((double)count - 3 * sqrt((double)count)) / 2;
}

static void choose_ranks(size_t ranks[RANK_COUNT], size_t count)
{
    ranks[RANK_OF_FLOOR] = (size_t)fmax(median_floor_rank(count), 0);
    ranks[RANK_OF_CEILING] = count - 1 - ranks[RANK_OF_FLOOR];
    for (size_t statistic = STAT_P50; statistic < STAT_COUNT; statistic++) {
        ranks[2 * statistic] = (size_t)floor(percentile_rank(statistic, count));
        ranks[2 * statistic + 1] = (size_t)ceil(percentile_rank(statistic, count));
    }
}

static double interpolate(double low, double high, double weight)
{
    if (weight == 0)
        return low;
    if (isinf(high - low))
        return low * (1 - weight) + high * weight;
    /* From the nearer end, so that rounding cannot pass the other. */
    return weight < 0.5 ? low + (high - low) * weight : high - (high - low) * (1 - weight);
}

enum selection_state stats_builder_end_pass(struct stats_builder *builder, struct stats *stats)
{
    size_t count = builder->selection.count, ranks[RANK_COUNT];
    *stats = (struct stats){count, {NAN, NAN, NAN, NAN}, NAN, NAN, NAN, NAN};
    if (!count)
        return SELECTION_DONE;
    builder->is_first_pass = false;
    choose_ranks(ranks, count);
    enum selection_state state = selection_end_pass(&builder->selection, ranks, RANK_COUNT);
    if (state != SELECTION_DONE)
        return state;

    const double *found = builder->selection.found;
    stats->least = builder->least;
    stats->most = builder->most;
    stats->of[STAT_MEAN] = (double)(builder->sum / count);
    for (size_t statistic = STAT_P50; statistic < STAT_COUNT; statistic++) {
        double weight = percentile_rank(statistic, count) - (double)ranks[2 * statistic];
        stats->of[statistic] = interpolate(found[2 * statistic], found[2 * statistic + 1], weight);
    }
    if (median_floor_rank(count) > 0) {
        stats->median_floor = found[RANK_OF_FLOOR];
        stats->median_ceiling = found[RANK_OF_CEILING];
    }
    return SELECTION_DONE;
}

bool stats_has_enough(const struct stats *stats, enum statistic statistic)
{
    static const size_t needed[STAT_COUNT] = {1, 2, 10, 100};
    return stats->count >= needed[statistic];
}

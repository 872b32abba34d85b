#include "workload.h"

#include "significance.h"

/* A smaller difference in the workload does not spoil a comparison, even if it is real. */
static const double workload_tolerance = 0.1, hit_ratio_tolerance = 0.05;

static bool differ(double before, double after)
{
    return fabs(after - before) > workload_tolerance * fmin(before, after);
}

/* The aggregate's change, or NULL unless it is more than noise. */
static struct figure_change *significant_change(struct comparison *comparison,
                                                enum aggregate aggregate)
{
    for (size_t i = 0; i < comparison->count; i++) {
        struct figure_change *change = &comparison->changes[i];
        if (change->aggregate == aggregate && figure_change_is_significant(change))
            return change;
    }
    return NULL;
}

/* A benchmark holds either the concurrency or the rate of arrival, and the engine's speed sets the
 * other. A rate that changed at one concurrency is therefore a result. Otherwise it is the load. */
static void warn_of_load(struct comparison *comparison)
{
    const struct summary *before = &comparison->runs[BEFORE], *after = &comparison->runs[AFTER];
    struct figure_change *concurrency = significant_change(comparison, AGGREGATE_CONCURRENCY);
    bool has_concurrency = !isnan(before->mean_concurrency + after->mean_concurrency);
    bool is_held = has_concurrency
                       ? !differ(before->mean_concurrency, after->mean_concurrency)
                       : !differ(summary_mean_in_flight(before), summary_mean_in_flight(after));
    bool rate_differs = differ((double)before->requests / summary_duration_s(before),
                               (double)after->requests / summary_duration_s(after));
    if (concurrency && !is_held) {
        concurrency->may_be_a_result =
            !rate_differs && !isnan(summary_duration_s(before) + summary_duration_s(after));
        concurrency->warning = concurrency->may_be_a_result
                                   ? "the load differs, though requests came at the same rate"
                                   : "the load differs";
    }
    struct figure_change *rate = significant_change(comparison, AGGREGATE_REQUEST_RATE);
    if (rate && rate_differs && !is_held) {
        rate->warning = concurrency ? NULL : "the load differs";
        for (enum aggregate aggregate = AGGREGATE_REQUEST_RATE; aggregate <= AGGREGATE_GOODPUT;
             aggregate++) {
            struct figure_change *change = significant_change(comparison, aggregate);
            if (change)
                change->verdict = CHANGE_DIFFERS;
        }
    }
}

static double rise_of(const struct figure_change *change)
{
    return change->values[AFTER] - change->values[BEFORE];
}

/* Hits that rose as the misses fell, or fell as they rose, are a result and not the workload. */
static bool follows_misses(struct comparison *comparison, const struct figure_change *hits)
{
    const struct figure_change *misses = significant_change(comparison, AGGREGATE_MISSES);
    return misses && rise_of(misses) * rise_of(hits) < 0;
}

void workload_add_warnings(struct comparison *comparison)
{
    struct figure_change *input = significant_change(comparison, AGGREGATE_INPUT);
    struct figure_change *output = significant_change(comparison, AGGREGATE_OUTPUT);
    struct figure_change *hits = significant_change(comparison, AGGREGATE_HIT_RATIO);
    if (input && differ(input->values[BEFORE], input->values[AFTER]))
        input->warning = "the prompt lengths differ";
    if (output && differ(output->values[BEFORE], output->values[AFTER]))
        output->warning = "the output lengths differ";
    if (hits && fabs(rise_of(hits)) > hit_ratio_tolerance && !follows_misses(comparison, hits))
        hits->warning = "the cache hits differ";
    warn_of_load(comparison);
}

bool workload_mixes_differ(const struct mix mixes[2])
{
    const double chance = 0.001;
    struct scores shares[2] = {0};
    for (size_t kind = 1; kind <= MAX_KINDS; kind++) {
        for (size_t side = BEFORE; side <= AFTER; side++)
            shares[side].counts[0] += mixes[side].requests[kind];
    }
    for (size_t kind = 1; kind <= MAX_KINDS; kind++) {
        for (size_t side = BEFORE; side <= AFTER; side++)
            shares[side].sums[0] = mixes[side].requests[kind];
        double change = scores_mean(&shares[AFTER]) - scores_mean(&shares[BEFORE]);
        if (fabs(change) > workload_tolerance && significance_of_shares(shares) < chance)
            return true;
    }
    return false;
}

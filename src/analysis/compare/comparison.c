#include "analysis/compare/comparison.h"

#include <stdlib.h>

#include "significance.h"
#include "workload.h"

enum {
    MIN_SAMPLES = 5,
    MAX_POOLED_VALUES = 1024,
};

/* The chance of a false alarm, which the figures of each kind share equally. */
static const double headline_chance = 0.025, other_chance = 0.015;

static const struct compared_figure aggregate_figures[AGGREGATE_COUNT] = {
    {"requests_per_s", "Throughput", UNIT_PER_SECOND, CHANGE_BETTER, true},
    {"output_tokens_per_s", "Output tokens", UNIT_PER_SECOND, CHANGE_BETTER, false},
    {"slo.goodput_per_s", "Goodput", UNIT_PER_SECOND, CHANGE_BETTER, false},
    {"slo.met_ratio", "SLO met", UNIT_SHARE, CHANGE_BETTER, false},
    {"error_ratio", "Failed", UNIT_SHARE, CHANGE_WORSE, false},
    {"mean_input_tokens", "Prompt length", UNIT_NUMBER, CHANGE_DIFFERS, false},
    {"actual_output_tokens_stats.mean", "Output length", UNIT_NUMBER, CHANGE_DIFFERS, false},
    {"mean_concurrency", "Concurrency", UNIT_NUMBER, CHANGE_DIFFERS, false},
    {"prefix_cache_hit_ratio", "Cache hit ratio", UNIT_SHARE, CHANGE_DIFFERS, false},
};

struct run {
    struct row_set rows;
    const struct summary *summary;
    uint8_t *slices;                /* the slice of time in which each row arrived */
    double steady_from_s, steady_s; /* the time in which all but the first and last tenth ended */
};

/* Rates are tested over the steady time only, because a run is slow to start, and one late request
 * can stretch its end. */
static bool find_steady_time(struct run *run)
{
    struct sample ends = {calloc((size_t)run->summary->requests + 1, sizeof(double)), 0};
    if (!ends.values)
        return false;
    for (struct row_cursor cursor = {.left = run->rows}; row_next(&cursor);) {
        double end_s = cursor.row.arrival_s + cursor.row.duration_s;
        if (!isnan(end_s))
            ends.values[ends.count++] = end_s;
    }
    if (ends.count) {
        run->steady_from_s = sample_rank(&ends, ends.count / 10);
        run->steady_s = sample_rank(&ends, ends.count * 9 / 10) - run->steady_from_s;
    }
    free(ends.values);
    return true;
}

static size_t slice_at(double share)
{
    if (share >= 1)
        return SLICE_COUNT - 1;
    return share > 0 ? (size_t)(share * SLICE_COUNT) : 0;
}

/* Rates are sliced by when requests end, since a benchmark may send them all at once. The order of
 * the rows stands in for times that are missing. */
static void score_aggregates(const struct run *run, size_t side, double hit_ratio,
                             struct scores scores[AGGREGATE_COUNT][2])
{
    const struct summary *summary = run->summary;
    double span_s = summary->last_arrival_s - summary->first_arrival_s;
    size_t index = 0;
    for (struct row_cursor cursor = {.left = run->rows}; row_next(&cursor); index++) {
        const struct summary_row row = cursor.row;
        double share = (row.arrival_s - summary->first_arrival_s) / span_s;
        size_t slice = slice_at(isnan(share) ? (double)index / (double)summary->requests : share);
        double end_share = (row.arrival_s + row.duration_s - run->steady_from_s) / run->steady_s;
        enum slo_verdict verdict = slo_judge_row(&summary->slo, &row);
        double score[AGGREGATE_COUNT] = {
            [AGGREGATE_REQUEST_RATE] = !row.failed,
            [AGGREGATE_TOKEN_RATE] = row.values[MEASURE_OUTPUT_TOKENS],
            [AGGREGATE_GOODPUT] = verdict == SLO_MET,
            [AGGREGATE_MET] = verdict == SLO_UNKNOWN ? NAN : (double)(verdict == SLO_MET),
            [AGGREGATE_ERRORS] = row.failed,
            [AGGREGATE_INPUT] = row.input_tokens,
            [AGGREGATE_OUTPUT] = row.values[MEASURE_OUTPUT_TOKENS],
            [AGGREGATE_CONCURRENCY] = row.concurrency,
            [AGGREGATE_HIT_RATIO] =
                row.values[MEASURE_CACHED_TOKENS] - hit_ratio * row.input_tokens,
        };
        for (enum aggregate aggregate = 0; aggregate < AGGREGATE_COUNT; aggregate++) {
            bool is_rate = aggregate <= AGGREGATE_GOODPUT;
            if (!isnan(score[aggregate]) && (!is_rate || (end_share > 0 && end_share <= 1)))
                scores_add(&scores[aggregate][side], is_rate ? slice_at(end_share) : slice,
                           score[aggregate]);
        }
        run->slices[index] = (uint8_t)slice;
    }
}

static double aggregate_value(const struct summary *summary, enum aggregate aggregate)
{
    struct rates rates = summary_rates(summary, summary_duration_s(summary));
    return (double[AGGREGATE_COUNT]){
        rates.requests_per_s,
        rates.output_tokens_per_s,
        rates.goodput_per_s,
        summary_met_ratio(summary),
        (double)summary->errors / (double)summary->requests,
        summary->mean_input_tokens,
        summary->stats[MEASURE_OUTPUT_TOKENS].of[STAT_MEAN],
        summary->mean_concurrency,
        summary->hit_ratio,
    }[aggregate];
}

static double test_aggregate(const struct run runs[2], enum aggregate aggregate,
                             const struct scores scores[2])
{
    double fewest = fmin(scores_count(&scores[BEFORE]), scores_count(&scores[AFTER]));
    double durations_s[] = {runs[BEFORE].steady_s, runs[AFTER].steady_s};
    double change = aggregate_value(runs[AFTER].summary, aggregate) -
                    aggregate_value(runs[BEFORE].summary, aggregate);
    if (aggregate <= AGGREGATE_GOODPUT)
        return fewest < SLICE_COUNT ? NAN : significance_of_rates(scores, durations_s, change > 0);
    if (fewest < MIN_SAMPLES)
        return NAN;
    if (aggregate == AGGREGATE_ERRORS)
        return significance_of_shares(scores, 1); /* failures that come together are no less real */
    if (aggregate == AGGREGATE_MET)
        return significance_of_shares(scores, scores_clustering(scores));
    return significance_of_means(scores, scores_clustering(scores));
}

static void add_change(struct comparison *comparison, struct figure_change change)
{
    if (isnan(change.values[BEFORE]) || isnan(change.values[AFTER]))
        change.p_value = NAN;
    if (!isnan(change.values[BEFORE]) || !isnan(change.values[AFTER]))
        comparison->changes[comparison->count++] = change;
}

static void compare_aggregates(struct comparison *comparison, const struct run runs[2],
                               struct scores scores[AGGREGATE_COUNT][2], enum aggregate first,
                               enum aggregate end)
{
    for (enum aggregate aggregate = first; aggregate < end; aggregate++)
        add_change(comparison, (struct figure_change){
                                   .figure = aggregate_figures[aggregate],
                                   .aggregate = aggregate,
                                   .values = {aggregate_value(&comparison->runs[BEFORE], aggregate),
                                              aggregate_value(&comparison->runs[AFTER], aggregate)},
                                   .p_value = test_aggregate(runs, aggregate, scores[aggregate])});
}

/* The values of both runs together, sorted. Of more than MAX_POOLED_VALUES, only that many evenly
 * spaced ones are taken, which saves sorting millions. */
struct pooled_values {
    double values[MAX_POOLED_VALUES];
    size_t count;
};

static int ascending(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static void pool_values(struct pooled_values *pooled, const struct sample samples[2])
{
    size_t split = samples[BEFORE].count, all = split + samples[AFTER].count;
    pooled->count = all < MAX_POOLED_VALUES ? all : MAX_POOLED_VALUES;
    for (size_t i = 0; i < pooled->count; i++) {
        size_t at = i * all / pooled->count;
        pooled->values[i] =
            at < split ? samples[BEFORE].values[at] : samples[AFTER].values[at - split];
    }
    qsort(pooled->values, pooled->count, sizeof(double), ascending);
}

static double pooled_percentile(const struct pooled_values *pooled, double fraction)
{
    return pooled->values[(size_t)(fraction * (double)(pooled->count - 1))];
}

static double rank_of(const struct pooled_values *pooled, double value)
{
    const double *low = pooled->values;
    for (size_t left = pooled->count; left > 1; left -= left / 2)
        low += low[left / 2] < value ? left / 2 : 0;
    return (double)(low - pooled->values) + (*low < value);
}

/* A mean is tested by the values, a median by their ranks, and a tail by how many lie beyond that
 * percentile of both runs together. */
static void score_measure(const struct run *run, size_t side, enum measure measure,
                          const struct pooled_values *pooled, struct scores scores[STAT_COUNT][2])
{
    double middle = pooled_percentile(pooled, 0.5), p90 = pooled_percentile(pooled, 0.9),
           p99 = pooled_percentile(pooled, 0.99);
    const uint8_t *slice = run->slices;
    for (struct row_cursor cursor = {.left = run->rows}; row_next(&cursor); slice++) {
        double value = cursor.row.values[measure];
        if (isnan(value))
            continue;
        scores_add(&scores[STAT_MEAN][side], *slice, value - middle);
        scores_add(&scores[STAT_P50][side], *slice, rank_of(pooled, value));
        scores_add(&scores[STAT_P90][side], *slice, value > p90);
        scores_add(&scores[STAT_P99][side], *slice, value > p99);
    }
}

static double test_statistic(const struct stats *stats[2], enum statistic statistic,
                             const struct scores scores[2])
{
    /* With under ten requests in each tail, not even the largest change could stand out. */
    static const size_t needed[STAT_COUNT] = {MIN_SAMPLES, MIN_SAMPLES, 100, 1000};
    for (size_t side = BEFORE; side <= AFTER; side++) {
        if (stats[side]->count < needed[statistic])
            return NAN;
    }
    /* Scores that moved the other way than the statistic are no evidence for its change. */
    double statistic_change = stats[AFTER]->of[statistic] - stats[BEFORE]->of[statistic];
    double score_change = scores_mean(&scores[AFTER]) - scores_mean(&scores[BEFORE]);
    if (statistic_change * score_change <= 0)
        return 1;
    if (statistic <= STAT_P50)
        return significance_of_means(scores, scores_clustering(scores));
    return significance_of_shares(scores, scores_clustering(scores));
}

static bool compare_measure(struct comparison *comparison, const struct run runs[2],
                            enum measure measure)
{
    const struct stats *stats[] = {&runs[BEFORE].summary->stats[measure],
                                   &runs[AFTER].summary->stats[measure]};
    struct scores scores[STAT_COUNT][2] = {0};
    struct sample samples[2] = {0};
    struct pooled_values pooled = {0};
    bool ok = row_set_sample(runs[BEFORE].rows, measure, &samples[BEFORE]) &&
              row_set_sample(runs[AFTER].rows, measure, &samples[AFTER]);
    if (ok)
        pool_values(&pooled, samples);
    for (size_t side = BEFORE; side <= AFTER; side++) {
        free(samples[side].values);
        if (pooled.count)
            score_measure(&runs[side], side, measure, &pooled, scores);
    }
    bool is_bounded = false;
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        is_bounded |= slo_measures[figure] == measure;
    for (enum statistic statistic = 0; ok && statistic < STAT_COUNT; statistic++)
        add_change(comparison,
                   (struct figure_change){
                       .figure = {measures[measure].summary_key, measures[measure].title,
                                  UNIT_SECONDS, CHANGE_WORSE, is_bounded && statistic == STAT_P50},
                       .aggregate = AGGREGATE_COUNT,
                       .statistic = statistic_names[statistic],
                       .values = {stats[BEFORE]->of[statistic], stats[AFTER]->of[statistic]},
                       .p_value = test_statistic(stats, statistic, scores[statistic])});
    return ok;
}

static void judge(struct comparison *comparison)
{
    struct figure_change *changes = comparison->changes, *end = changes + comparison->count;
    double tested[2] = {0};
    for (const struct figure_change *change = changes; change < end; change++)
        tested[change->figure.is_headline] += !isnan(change->p_value);
    for (struct figure_change *change = changes; change < end; change++) {
        const struct compared_figure *figure = &change->figure;
        double chance = figure->is_headline ? headline_chance : other_chance;
        if (isnan(change->p_value))
            change->verdict = CHANGE_UNTESTED;
        else if (change->p_value > chance / tested[figure->is_headline])
            change->verdict = CHANGE_NOISE;
        else if (change->values[AFTER] > change->values[BEFORE] || figure->if_up == CHANGE_DIFFERS)
            change->verdict = figure->if_up;
        else
            change->verdict = figure->if_up == CHANGE_BETTER ? CHANGE_WORSE : CHANGE_BETTER;
    }
}

static bool compare_runs(struct comparison *comparison, const struct run runs[2])
{
    struct scores scores[AGGREGATE_COUNT][2] = {0};
    double hit_ratio = (runs[BEFORE].summary->hit_ratio + runs[AFTER].summary->hit_ratio) / 2;
    for (size_t side = BEFORE; side <= AFTER; side++)
        score_aggregates(&runs[side], side, hit_ratio, scores);
    compare_aggregates(comparison, runs, scores, 0, AGGREGATE_INPUT);
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        if (measure_is_time(measure) && !compare_measure(comparison, runs, measure))
            return false;
    }
    compare_aggregates(comparison, runs, scores, AGGREGATE_INPUT, AGGREGATE_COUNT);
    judge(comparison);
    workload_add_warnings(comparison);
    return true;
}

/* `rows` must outlive the run, whose slices the caller frees whatever the result. */
static bool run_init(struct run *run, struct summary *summary, struct rows *const *rows,
                     const struct slo *slo)
{
    *run = (struct run){{rows, 1}, summary, calloc((*rows)->count + 1, 1), NAN, NAN};
    if (!run->slices)
        return false;
    if (!summary_init(summary, run->rows, slo))
        return false;
    return find_steady_time(run);
}

bool comparison_init(struct comparison *comparison, struct rows rows[2], const struct slo *slo)
{
    struct rows *parts[] = {&rows[BEFORE], &rows[AFTER]};
    struct run runs[2] = {0};
    bool ok = true;
    *comparison = (struct comparison){0};
    for (size_t side = BEFORE; ok && side <= AFTER; side++)
        ok = run_init(&runs[side], &comparison->runs[side], &parts[side], slo);
    if (ok)
        ok = compare_runs(comparison, runs);
    free(runs[BEFORE].slices);
    free(runs[AFTER].slices);
    return ok;
}

void comparison_fini(struct comparison *comparison)
{
    summary_fini(&comparison->runs[BEFORE]);
    summary_fini(&comparison->runs[AFTER]);
}

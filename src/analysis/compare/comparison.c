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

/* Is added to a time before its logarithm is taken, since a wait may be zero. */
static const double least_time_s = 1e-4;

static const struct compared_figure aggregate_figures[AGGREGATE_COUNT] = {
    {"requests_per_s", "Throughput", UNIT_PER_SECOND, CHANGE_BETTER, true},
    {"output_tokens_per_s", "Output tokens", UNIT_PER_SECOND, CHANGE_BETTER, false},
    {"slo.goodput_per_s", "Goodput", UNIT_PER_SECOND, CHANGE_BETTER, false},
    {"slo.met_ratio", "SLO met", UNIT_SHARE, CHANGE_BETTER, true},
    {"error_ratio", "Failed", UNIT_SHARE, CHANGE_WORSE, false},
    {"cache_miss_ratio", "Cache misses", UNIT_SHARE, CHANGE_WORSE, false},
    {"mean_input_tokens", "Prompt length", UNIT_NUMBER, CHANGE_DIFFERS, false},
    {"actual_output_tokens_stats.mean", "Output length", UNIT_NUMBER, CHANGE_DIFFERS, false},
    {"mean_concurrency", "Concurrency", UNIT_NUMBER, CHANGE_DIFFERS, false},
    {"prefix_cache_hit_ratio", "Cache hit ratio", UNIT_SHARE, CHANGE_DIFFERS, false},
};

struct run {
    struct row_set rows;
    const struct summary *summary;
    double steady_from_s, steady_s; /* the time in which all but the first and last tenth ended */
};

static bool read_ends(const struct run *run, struct selection *ends)
{
    struct row_cursor cursor = {.left = run->rows};
    while (row_cursor_next(&cursor)) {
        /* Counted from the first arrival, they lie where a selection is quickest. */
        double end_s = cursor.row.arrival_s + cursor.row.duration_s - run->summary->first_arrival_s;
        if (!isnan(end_s))
            selection_add(ends, &end_s, 1);
    }
    return row_cursor_end(&cursor);
}

/* Rates are tested over the steady time only, because a run is slow to start, and one late request
 * can stretch its end. */
static bool find_steady_time(struct run *run)
{
    struct selection ends;
    enum selection_state state = SELECTION_NEEDS_PASS;
    bool ok = selection_init(&ends, (size_t)run->summary->requests);
    while (ok && state == SELECTION_NEEDS_PASS) {
        ok = read_ends(run, &ends);
        if (!ok || !ends.count)
            break;
        state = selection_end_pass(&ends, (size_t[]){ends.count / 10, ends.count * 9 / 10}, 2);
    }
    if (state == SELECTION_DONE) {
        run->steady_from_s = run->summary->first_arrival_s + ends.found[0];
        run->steady_s = ends.found[1] - ends.found[0];
    }
    selection_fini(&ends);
    return ok && state != SELECTION_NO_MEMORY;
}

static size_t slice_at(double share)
{
    if (share >= 1)
        return SLICE_COUNT - 1;
    return share > 0 ? (size_t)(share * SLICE_COUNT) : 0;
}

/* The slice of time in which a row arrived. Its index stands in for a time that is missing. */
static size_t slice_of(const struct run *run, const struct summary_row *row, size_t index)
{
    const struct summary *summary = run->summary;
    double span_s = summary->last_arrival_s - summary->first_arrival_s;
    double share = (row->arrival_s - summary->first_arrival_s) / span_s;
    return slice_at(isnan(share) ? (double)index / (double)summary->requests : share);
}

static double miss_score(const struct summary_row *row)
{
    if (row->failed || row->miss.reason == MISS_UNKNOWN)
        return NAN;
    return miss_is_avoidable(row->miss.reason, row->miss.detail);
}

/* Rates are sliced by when requests end, since a benchmark may send them all at once. */
static bool score_aggregates(const struct run *run, size_t side, double hit_ratio, struct mix *mix,
                             struct scores scores[AGGREGATE_COUNT][2])
{
    const struct summary *summary = run->summary;
    struct row_cursor cursor = {.left = run->rows};
    for (size_t index = 0; row_cursor_next(&cursor); index++) {
        const struct summary_row row = cursor.row;
        size_t slice = slice_of(run, &row, index);
        mix->requests[row.kind]++;
        double end_share = (row.arrival_s + row.duration_s - run->steady_from_s) / run->steady_s;
        enum slo_verdict verdict = slo_judge_row(&summary->slo, &row);
        double score[AGGREGATE_COUNT] = {
            [AGGREGATE_REQUEST_RATE] = !row.failed,
            [AGGREGATE_TOKEN_RATE] = row.values[MEASURE_OUTPUT_TOKENS],
            [AGGREGATE_GOODPUT] = verdict == SLO_MET,
            [AGGREGATE_MET] = verdict == SLO_UNKNOWN ? NAN : (double)(verdict == SLO_MET),
            [AGGREGATE_ERRORS] = row.failed,
            [AGGREGATE_MISSES] = miss_score(&row),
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
    }
    return row_cursor_end(&cursor);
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
        miss_summary_ratio(&summary->misses),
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
    /* Failures and misses that come together are no less real. */
    if (aggregate == AGGREGATE_ERRORS || aggregate == AGGREGATE_MISSES)
        return significance_of_shares(scores);
    if (aggregate == AGGREGATE_MET)
        return fmax(significance_of_shares(scores), significance_of_slices(scores));
    return fmax(significance_of_means(scores), significance_of_slices(scores));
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
    size_t offered; /* how many values have been read so far */
};

/* What is gathered to test one measure. */
struct measure_test {
    struct pooled_values pooled;
    struct scores scores[STAT_COUNT][2];
    struct scores logarithms[2];
};

static int ascending(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* `all` is the number of values that will be offered. */
static void offer_value(struct pooled_values *pooled, double value, size_t all)
{
    size_t wanted = all < MAX_POOLED_VALUES ? all : MAX_POOLED_VALUES;
    if (pooled->count < wanted && pooled->offered == pooled->count * all / wanted)
        pooled->values[pooled->count++] = value;
    pooled->offered++;
}

static bool pool_values(struct measure_test tests[SUMMARISED_COUNT], const struct run runs[2])
{
    for (size_t side = BEFORE; side <= AFTER; side++) {
        struct row_cursor cursor = {.left = runs[side].rows};
        while (row_cursor_next(&cursor)) {
            for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
                size_t all = runs[BEFORE].summary->stats[measure].count +
                             runs[AFTER].summary->stats[measure].count;
                if (measure_is_time(measure) && !isnan(cursor.row.values[measure]))
                    offer_value(&tests[measure].pooled, cursor.row.values[measure], all);
            }
        }
        if (!row_cursor_end(&cursor))
            return false;
    }
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        qsort(tests[measure].pooled.values, tests[measure].pooled.count, sizeof(double), ascending);
    return true;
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
static void score_value(struct measure_test *test, size_t side, size_t slice, double value)
{
    const struct pooled_values *pooled = &test->pooled;
    scores_add(&test->scores[STAT_MEAN][side], slice, value - pooled_percentile(pooled, 0.5));
    scores_add(&test->scores[STAT_P50][side], slice, rank_of(pooled, value));
    scores_add(&test->scores[STAT_P90][side], slice, value > pooled_percentile(pooled, 0.9));
    scores_add(&test->scores[STAT_P99][side], slice, value > pooled_percentile(pooled, 0.99));
    scores_add(&test->logarithms[side], slice, log(value + least_time_s));
}

static bool score_measures(const struct run *run, size_t side,
                           struct measure_test tests[SUMMARISED_COUNT])
{
    struct row_cursor cursor = {.left = run->rows};
    for (size_t index = 0; row_cursor_next(&cursor); index++) {
        size_t slice = slice_of(run, &cursor.row, index);
        for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
            if (tests[measure].pooled.count && !isnan(cursor.row.values[measure]))
                score_value(&tests[measure], side, slice, cursor.row.values[measure]);
        }
    }
    return row_cursor_end(&cursor);
}

static double test_statistic(const struct stats *stats[2], enum statistic statistic,
                             const struct measure_test *test)
{
    const struct scores *scores = test->scores[statistic];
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
    /* A queue that grows without end makes its run's slices differ so much that nothing stands out
     * among them. Their logarithms still show times that are many times longer. */
    double of_slices = significance_of_slices(scores);
    double log_change =
        scores_mean(&test->logarithms[AFTER]) - scores_mean(&test->logarithms[BEFORE]);
    if (statistic_change * log_change > 0) {
        of_slices = fmin(of_slices, significance_of_slices(test->logarithms));
        of_slices = fmin(of_slices, significance_of_pairs(test->logarithms));
    }
    if (statistic <= STAT_P50)
        return fmax(significance_of_means(scores), of_slices);
    return fmax(significance_of_shares(scores), of_slices);
}

static void compare_measure(struct comparison *comparison, const struct run runs[2],
                            enum measure measure, const struct measure_test *test)
{
    const struct stats *stats[] = {&runs[BEFORE].summary->stats[measure],
                                   &runs[AFTER].summary->stats[measure]};
    bool is_bounded = false;
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        is_bounded |= slo_measures[figure] == measure;
    for (enum statistic statistic = 0; statistic < STAT_COUNT; statistic++)
        add_change(comparison,
                   (struct figure_change){
                       .figure = {measures[measure].summary_key, measures[measure].title,
                                  UNIT_SECONDS, CHANGE_WORSE, is_bounded && statistic == STAT_P50},
                       .aggregate = AGGREGATE_COUNT,
                       .statistic = statistic_names[statistic],
                       .values = {stats[BEFORE]->of[statistic], stats[AFTER]->of[statistic]},
                       .p_value = test_statistic(stats, statistic, test)});
}

static bool compare_measures(struct comparison *comparison, const struct run runs[2])
{
    struct measure_test *tests = calloc(SUMMARISED_COUNT, sizeof(*tests));
    if (!tests)
        return false;
    bool ok = pool_values(tests, runs);
    for (size_t side = BEFORE; ok && side <= AFTER; side++)
        ok = score_measures(&runs[side], side, tests);
    for (enum measure measure = 0; ok && measure < SUMMARISED_COUNT; measure++) {
        if (measure_is_time(measure))
            compare_measure(comparison, runs, measure, &tests[measure]);
    }
    free(tests);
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
    struct mix mixes[2] = {0};
    double hit_ratio = (runs[BEFORE].summary->hit_ratio + runs[AFTER].summary->hit_ratio) / 2;
    for (size_t side = BEFORE; side <= AFTER; side++) {
        if (!score_aggregates(&runs[side], side, hit_ratio, &mixes[side], scores))
            return false;
    }
    compare_aggregates(comparison, runs, scores, 0, AGGREGATE_INPUT);
    if (!compare_measures(comparison, runs))
        return false;
    compare_aggregates(comparison, runs, scores, AGGREGATE_INPUT, AGGREGATE_COUNT);
    judge(comparison);
    workload_add_warnings(comparison);
    comparison->mix_differs = workload_mixes_differ(mixes);
    return true;
}

bool comparison_init(struct comparison *comparison, struct rows rows[2], const struct slo *slo)
{
    struct run runs[2];
    *comparison = (struct comparison){0};
    for (size_t side = BEFORE; side <= AFTER; side++) {
        runs[side] = (struct run){row_set_of(&rows[side]), &comparison->runs[side], NAN, NAN};
        if (!summary_of_rows(&comparison->runs[side], runs[side].rows, slo))
            return false;
        if (!find_steady_time(&runs[side]))
            return false;
    }
    return compare_runs(comparison, runs);
}

void comparison_fini(struct comparison *comparison)
{
    summary_fini(&comparison->runs[BEFORE]);
    summary_fini(&comparison->runs[AFTER]);
}

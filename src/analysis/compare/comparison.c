#include "analysis/compare/comparison.h"

#include <stdlib.h>

#include "base/emit.h"
#include "significance.h"

enum {
    MIN_SAMPLES = 5,
    MARK_COUNT = 1024,
};

/* The chance of a false alarm, which the figures of each kind share equally. */
static const double headline_chance = 0.025, other_chance = 0.015;
/* A smaller difference of workload, though it be real, does not spoil a comparison. */
static const double workload_tolerance = 0.1, hit_ratio_tolerance = 0.05;

/* The figures that are not percentiles of a measure. */
enum tally {
    TALLY_REQUEST_RATE,
    TALLY_TOKEN_RATE,
    TALLY_GOODPUT,
    TALLY_MET,
    TALLY_ERRORS,
    TALLY_INPUT, /* the first of the workload */
    TALLY_OUTPUT,
    TALLY_CONCURRENCY,
    TALLY_HIT_RATIO,
    TALLY_COUNT,
};

static const struct figure tally_figures[TALLY_COUNT] = {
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
    uint8_t *slices;            /* of each row, by its arrival */
    double bulk_from_s, bulk_s; /* the time in which all but the first and last tenth ended */
};

/* Rates are tested over this time, since a run is slow to start, and one straggler can stretch it.
 */
static bool measure_bulk(struct run *run)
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
        run->bulk_from_s = sample_rank(&ends, ends.count / 10);
        run->bulk_s = sample_rank(&ends, ends.count * 9 / 10) - run->bulk_from_s;
    }
    free(ends.values);
    return true;
}

static size_t slice_at(double share)
{
    return share >= 1 ? SLICE_COUNT - 1 : share > 0 ? (size_t)(share * SLICE_COUNT) : 0;
}

/* Rates are sliced by when requests end, since a benchmark may send them all at once. The order of
 * the rows stands in for times that are missing. */
static void score_tallies(const struct run *run, size_t side, double hit_ratio,
                          struct scores scores[TALLY_COUNT][2])
{
    const struct summary *summary = run->summary;
    double span_s = summary->last_arrival_s - summary->first_arrival_s;
    size_t index = 0;
    for (struct row_cursor cursor = {.left = run->rows}; row_next(&cursor); index++) {
        const struct summary_row row = cursor.row;
        double share = (row.arrival_s - summary->first_arrival_s) / span_s;
        size_t slice = slice_at(isnan(share) ? (double)index / (double)summary->requests : share);
        double end_share = (row.arrival_s + row.duration_s - run->bulk_from_s) / run->bulk_s;
        enum slo_verdict verdict = slo_judge_row(&summary->slo, &row);
        double score[TALLY_COUNT] = {
            [TALLY_REQUEST_RATE] = !row.failed,
            [TALLY_TOKEN_RATE] = row.values[MEASURE_OUTPUT_TOKENS],
            [TALLY_GOODPUT] = verdict == SLO_MET,
            [TALLY_MET] = verdict == SLO_UNKNOWN ? NAN : (double)(verdict == SLO_MET),
            [TALLY_ERRORS] = row.failed,
            [TALLY_INPUT] = row.input_tokens,
            [TALLY_OUTPUT] = row.values[MEASURE_OUTPUT_TOKENS],
            [TALLY_CONCURRENCY] = row.concurrency,
            [TALLY_HIT_RATIO] = row.values[MEASURE_CACHED_TOKENS] - hit_ratio * row.input_tokens,
        };
        for (enum tally tally = 0; tally < TALLY_COUNT; tally++) {
            bool is_rate = tally <= TALLY_GOODPUT;
            if (!isnan(score[tally]) && (!is_rate || (end_share > 0 && end_share <= 1)))
                scores_add(&scores[tally][side], is_rate ? slice_at(end_share) : slice,
                           score[tally]);
        }
        run->slices[index] = (uint8_t)slice;
    }
}

static double tally_value(const struct summary *summary, enum tally tally)
{
    struct rates rates = summary_rates(summary, summary_duration_s(summary));
    return (double[TALLY_COUNT]){
        rates.requests_per_s,
        rates.output_tokens_per_s,
        rates.goodput_per_s,
        summary_met_ratio(summary),
        (double)summary->errors / (double)summary->requests,
        summary->mean_input_tokens,
        summary->stats[MEASURE_OUTPUT_TOKENS].of[STAT_MEAN],
        summary->mean_concurrency,
        summary->hit_ratio,
    }[tally];
}

static double test_tally(const struct run runs[2], enum tally tally, const struct scores scores[2])
{
    double fewest = fmin(scores_count(&scores[BEFORE]), scores_count(&scores[AFTER]));
    double durations_s[] = {runs[BEFORE].bulk_s, runs[AFTER].bulk_s};
    double change =
        tally_value(runs[AFTER].summary, tally) - tally_value(runs[BEFORE].summary, tally);
    if (tally <= TALLY_GOODPUT)
        return fewest < SLICE_COUNT ? NAN : test_rates(scores, durations_s, change > 0);
    if (fewest < MIN_SAMPLES)
        return NAN;
    if (tally == TALLY_ERRORS)
        return test_shares(scores, 1); /* failures that come together are no less real */
    return (tally == TALLY_MET ? test_shares : test_means)(scores, scores_clustering(scores));
}

static void add_change(struct comparison *comparison, struct change change)
{
    if (isnan(change.values[BEFORE]) || isnan(change.values[AFTER]))
        change.p_value = NAN;
    if (!isnan(change.values[BEFORE]) || !isnan(change.values[AFTER]))
        comparison->changes[comparison->count++] = change;
}

static void compare_tallies(struct comparison *comparison, const struct run runs[2],
                            struct scores scores[TALLY_COUNT][2], enum tally first, enum tally end)
{
    for (enum tally tally = first; tally < end; tally++)
        add_change(comparison,
                   (struct change){.figure = tally_figures[tally],
                                   .values = {tally_value(&comparison->runs[BEFORE], tally),
                                              tally_value(&comparison->runs[AFTER], tally)},
                                   .p_value = test_tally(runs, tally, scores[tally])});
}

/* The values of both runs in order or, to save sorting millions, an even pick of them. */
struct marks {
    double values[MARK_COUNT];
    size_t count;
};

static int ascending(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static void pick_marks(struct marks *marks, const struct sample samples[2])
{
    size_t split = samples[BEFORE].count, all = split + samples[AFTER].count;
    marks->count = all < MARK_COUNT ? all : MARK_COUNT;
    for (size_t i = 0; i < marks->count; i++) {
        size_t at = i * all / marks->count;
        marks->values[i] =
            at < split ? samples[BEFORE].values[at] : samples[AFTER].values[at - split];
    }
    qsort(marks->values, marks->count, sizeof(double), ascending);
}

static double mark_at(const struct marks *marks, double fraction)
{
    return marks->values[(size_t)(fraction * (double)(marks->count - 1))];
}

static double rank_of(const struct marks *marks, double value)
{
    const double *low = marks->values;
    for (size_t left = marks->count; left > 1; left -= left / 2)
        low += low[left / 2] < value ? left / 2 : 0;
    return (double)(low - marks->values) + (*low < value);
}

/* A mean is tested by the values, a median by their ranks, and a tail by how many lie beyond that
 * percentile of both runs together. */
static void score_measure(const struct run *run, size_t side, enum measure measure,
                          const struct marks *marks, struct scores scores[STAT_COUNT][2])
{
    double middle = mark_at(marks, 0.5), p90 = mark_at(marks, 0.9), p99 = mark_at(marks, 0.99);
    const uint8_t *slice = run->slices;
    for (struct row_cursor cursor = {.left = run->rows}; row_next(&cursor); slice++) {
        double value = cursor.row.values[measure];
        if (isnan(value))
            continue;
        scores_add(&scores[STAT_MEAN][side], *slice, value - middle);
        scores_add(&scores[STAT_P50][side], *slice, rank_of(marks, value));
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
    /* Evidence that points the other way is none for this change. */
    if ((stats[AFTER]->of[statistic] - stats[BEFORE]->of[statistic]) *
            (scores_mean(&scores[AFTER]) - scores_mean(&scores[BEFORE])) <=
        0)
        return 1;
    return (statistic <= STAT_P50 ? test_means : test_shares)(scores, scores_clustering(scores));
}

static bool compare_measure(struct comparison *comparison, const struct run runs[2],
                            enum measure measure)
{
    const struct stats *stats[] = {&runs[BEFORE].summary->stats[measure],
                                   &runs[AFTER].summary->stats[measure]};
    struct scores scores[STAT_COUNT][2] = {0};
    struct sample samples[2] = {0};
    struct marks marks = {0};
    bool ok = row_set_sample(runs[BEFORE].rows, measure, &samples[BEFORE]) &&
              row_set_sample(runs[AFTER].rows, measure, &samples[AFTER]);
    if (ok)
        pick_marks(&marks, samples);
    for (size_t side = BEFORE; side <= AFTER; side++) {
        free(samples[side].values);
        if (marks.count)
            score_measure(&runs[side], side, measure, &marks, scores);
    }
    bool is_bounded = false;
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        is_bounded |= slo_measures[figure] == measure;
    for (enum statistic statistic = 0; ok && statistic < STAT_COUNT; statistic++)
        add_change(comparison,
                   (struct change){
                       .figure = {measures[measure].summary_key, measures[measure].title,
                                  UNIT_SECONDS, CHANGE_WORSE, is_bounded && statistic == STAT_P50},
                       .statistic = statistic_names[statistic],
                       .values = {stats[BEFORE]->of[statistic], stats[AFTER]->of[statistic]},
                       .p_value = test_statistic(stats, statistic, scores[statistic])});
    return ok;
}

static void judge(struct comparison *comparison)
{
    struct change *changes = comparison->changes, *end = changes + comparison->count;
    double tested[2] = {0};
    for (const struct change *change = changes; change < end; change++)
        tested[change->figure.is_headline] += !isnan(change->p_value);
    for (struct change *change = changes; change < end; change++) {
        const struct figure *figure = &change->figure;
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

static bool differ(double before, double after)
{
    return fabs(after - before) > workload_tolerance * fmin(before, after);
}

/* NULL unless it is more than noise. */
static struct change *significant(struct comparison *comparison, enum tally tally)
{
    for (size_t i = 0; i < comparison->count; i++) {
        struct change *change = &comparison->changes[i];
        if (change->figure.key == tally_figures[tally].key && change_is_significant(change))
            return change;
    }
    return NULL;
}

/* A benchmark holds either the concurrency or the rate of arrival, and the engine's speed sets the
 * other. A rate that changed at one concurrency is therefore a result. Otherwise it is the load. */
static void warn_of_load(struct comparison *comparison)
{
    const struct summary *before = &comparison->runs[BEFORE], *after = &comparison->runs[AFTER];
    struct change *concurrency = significant(comparison, TALLY_CONCURRENCY);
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
    struct change *rate = significant(comparison, TALLY_REQUEST_RATE);
    if (rate && rate_differs && !is_held) {
        rate->warning = concurrency ? NULL : "the load differs";
        for (enum tally tally = TALLY_REQUEST_RATE; tally <= TALLY_GOODPUT; tally++) {
            if ((rate = significant(comparison, tally)))
                rate->verdict = CHANGE_DIFFERS;
        }
    }
}

static void warn(struct comparison *comparison)
{
    struct change *input = significant(comparison, TALLY_INPUT);
    struct change *output = significant(comparison, TALLY_OUTPUT);
    struct change *hits = significant(comparison, TALLY_HIT_RATIO);
    if (input && differ(input->values[BEFORE], input->values[AFTER]))
        input->warning = "the prompt lengths differ";
    if (output && differ(output->values[BEFORE], output->values[AFTER]))
        output->warning = "the output lengths differ";
    if (hits && fabs(hits->values[AFTER] - hits->values[BEFORE]) > hit_ratio_tolerance)
        hits->warning = "the cache hits differ";
    warn_of_load(comparison);
}

static bool compare_runs(struct comparison *comparison, const struct run runs[2])
{
    struct scores scores[TALLY_COUNT][2] = {0};
    double hit_ratio = (runs[BEFORE].summary->hit_ratio + runs[AFTER].summary->hit_ratio) / 2;
    for (size_t side = BEFORE; side <= AFTER; side++)
        score_tallies(&runs[side], side, hit_ratio, scores);
    compare_tallies(comparison, runs, scores, 0, TALLY_INPUT);
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        if (measure_is_time(measure) && !compare_measure(comparison, runs, measure))
            return false;
    }
    compare_tallies(comparison, runs, scores, TALLY_INPUT, TALLY_COUNT);
    judge(comparison);
    warn(comparison);
    return true;
}

bool comparison_init(struct comparison *comparison, struct rows rows[2], const struct slo *slo)
{
    struct rows *parts[] = {&rows[BEFORE], &rows[AFTER]};
    struct run runs[2];
    bool ok = true;
    *comparison = (struct comparison){0};
    for (size_t side = BEFORE; side <= AFTER; side++) {
        runs[side] = (struct run){
            {&parts[side], 1}, &comparison->runs[side], calloc(rows[side].count + 1, 1), NAN, NAN};
        ok = ok && runs[side].slices &&
             summary_init(&comparison->runs[side], runs[side].rows, slo) &&
             measure_bulk(&runs[side]);
    }
    ok = ok && compare_runs(comparison, runs);
    free(runs[BEFORE].slices);
    free(runs[AFTER].slices);
    return ok;
}

void comparison_fini(struct comparison *comparison)
{
    summary_fini(&comparison->runs[BEFORE]);
    summary_fini(&comparison->runs[AFTER]);
}

static void write_change(struct buf *out, const struct change *change)
{
    static const char *const verdicts[] = {"untested", "noise", "better", "worse", "differs"};
    double before = change->values[BEFORE], after = change->values[AFTER];
    buf_printf(emit_item(out), "\"%s%s%s\":{", change->figure.key, change->statistic ? "." : "",
               change->statistic ? change->statistic : "");
    emit_double(emit_key(out, "before"), before);
    emit_double(emit_key(out, "after"), after);
    emit_double(emit_key(out, "change"), after - before);
    emit_double(emit_key(out, "relative_change"), (after - before) / before);
    emit_double(emit_key(out, "p_value"), change->p_value);
    emit_bool(emit_key(out, "significant"), change_is_significant(change));
    emit_string(emit_key(out, "verdict"), text_of(verdicts[change->verdict]));
    buf_putc(out, '}');
}

void comparison_write(struct buf *out, const struct comparison *comparison)
{
    buf_putc(out, '{');
    for (size_t side = BEFORE; side <= AFTER; side++) {
        buf_putc(emit_key(out, side == BEFORE ? "before" : "after"), '{');
        summary_write_members(out, &comparison->runs[side]);
        buf_putc(out, '}');
    }
    buf_putc(emit_key(out, "changes"), '{');
    for (size_t i = 0; i < comparison->count; i++)
        write_change(out, &comparison->changes[i]);
    buf_putc(out, '}');
    buf_putc(emit_key(out, "warnings"), '[');
    for (size_t i = 0; i < comparison->count; i++) {
        if (comparison->changes[i].warning)
            emit_string(emit_item(out), text_of(comparison->changes[i].warning));
    }
    buf_putc(out, ']');
    emit_string(emit_key(out, "method"), TEXT(COMPARISON_METHOD));
    buf_putc(out, '}');
}

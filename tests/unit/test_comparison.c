/* How often `compare` raises a false alarm, and how often it finds a real shift. */
#include "analysis/compare/comparison.h"
#include "analysis/compare/significance.h"
#include "unit.h"

enum {
    TRIALS = 200,
    QUEUE_SLOTS = 4,
    MAX_QUEUED_REQUESTS = 500,
};

struct workload {
    size_t requests;
    double spread;      /* the deviation of the times' logarithms */
    double persistence; /* the correlation of each request's times with the last one's */
    bool is_paced;      /* or else arrivals are Poisson */
    double slowdown;
    /* If set, the times are instead those of an engine with QUEUE_SLOTS that is busy for this share
     * of the time, and `spread` is that of the outputs' lengths. */
    double utilisation;
};

static double uniform(struct dice *dice)
{
    return ((double)(dice_bits(dice) >> 11) + 0.5) / 0x1p53;
}

static double normal(struct dice *dice)
{
    return sqrt(-2 * log(uniform(dice))) * cos(2 * M_PI * uniform(dice));
}

static double *first_free(double free_at_s[QUEUE_SLOTS])
{
    double *first = free_at_s;
    for (size_t slot = 1; slot < QUEUE_SLOTS; slot++)
        first = free_at_s[slot] < *first ? &free_at_s[slot] : first;
    return first;
}

/* Requests arrive at random, and wait in turn for a slot. */
static void draw_queue(struct rows *rows, struct spill *spill, struct dice *dice,
                       struct workload workload)
{
    static double ends_s[MAX_QUEUED_REQUESTS];
    double free_at_s[QUEUE_SLOTS] = {0}, mean_s = 1.1 * exp(pow(workload.spread, 2) / 2);
    struct summary_row row = {.arrival_s = 1767225600};
    double *values = row.values;
    size_t oldest = 0;
    assert_true(workload.requests <= MAX_QUEUED_REQUESTS);
    for (size_t i = 0; i < workload.requests; i++) {
        double *slot_s = first_free(free_at_s);
        row.arrival_s -= log(uniform(dice)) * mean_s / QUEUE_SLOTS / workload.utilisation;
        row.input_tokens = round(1000 * exp(workload.spread * normal(dice)));
        values[MEASURE_OUTPUT_TOKENS] = ceil(100 * exp(workload.spread * normal(dice)));
        values[MEASURE_QUEUE] = fmax(*slot_s - row.arrival_s, 0);
        values[MEASURE_PREFILL] = row.input_tokens * 1e-4;
        values[MEASURE_TPOT] = 0.01 * (1 + workload.slowdown) * exp(0.05 * normal(dice));
        values[MEASURE_DECODE] = values[MEASURE_TPOT] * values[MEASURE_OUTPUT_TOKENS];
        values[MEASURE_TTFT] = values[MEASURE_QUEUE] + values[MEASURE_PREFILL];
        row.duration_s = values[MEASURE_LATENCY] = values[MEASURE_TTFT] + values[MEASURE_DECODE];
        ends_s[i] = *slot_s = row.arrival_s + row.duration_s;
        while (ends_s[oldest] <= row.arrival_s)
            oldest++;
        row.concurrency = 0;
        for (size_t other = oldest; other <= i; other++)
            row.concurrency += ends_s[other] > row.arrival_s;
        assert_true(rows_add(rows, spill, &row));
    }
}

static void draw_run(struct rows *rows, struct spill *spill, struct dice *dice,
                     struct workload workload)
{
    if (workload.utilisation) {
        draw_queue(rows, spill, dice, workload);
        return;
    }
    struct summary_row row = {.arrival_s = 1767225600};
    double levels[SUMMARISED_COUNT], fresh = sqrt(1 - pow(workload.persistence, 2));
    for (size_t i = 0; i < workload.requests; i++) {
        /* Every figure is drawn apart, which gives chance the most tries. */
        for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
            levels[measure] =
                i ? workload.persistence * levels[measure] + fresh * normal(dice) : normal(dice);
            row.values[measure] = exp(workload.spread * levels[measure]);
        }
        row.values[MEASURE_TTFT] *= 1 + workload.slowdown;
        row.arrival_s += workload.is_paced ? 1 : -log(uniform(dice));
        row.duration_s = row.values[MEASURE_LATENCY];
        row.input_tokens = round(1000 * exp(normal(dice)));
        row.values[MEASURE_CACHED_TOKENS] = floor(row.input_tokens * uniform(dice));
        row.concurrency = (double)(1 + dice_below(dice, 8));
        row.failed = dice_below(dice, 50) == 0;
        assert_true(rows_add(rows, spill, &row));
    }
}

/* The share of trials in which any figure is significant, or if one is named, it is worse. */
static double alarm_rate(struct workload before, struct workload after, const char *key)
{
    struct dice dice = {18};
    double alarms = 0;
    for (size_t trial = 0; trial < TRIALS; trial++) {
        struct spill spill = SPILL(NULL, NULL);
        struct rows runs[2] = {0};
        draw_run(&runs[BEFORE], &spill, &dice, before);
        draw_run(&runs[AFTER], &spill, &dice, after);
        struct comparison comparison;
        bool alarm = false;
        assert_true(comparison_init(&comparison, runs, &(struct slo){{2, 2, 0}}));
        for (const struct figure_change *change = comparison.changes;
             change < comparison.changes + comparison.count; change++)
            alarm |= key ? change->verdict == CHANGE_WORSE && strcmp(change->figure.key, key) == 0
                         : figure_change_is_significant(change);
        alarms += alarm;
        comparison_fini(&comparison);
        rows_fini(&runs[BEFORE]);
        rows_fini(&runs[AFTER]);
        spill_fini(&spill);
    }
    print_message(
        "%zu and %zu requests, spread %g, persistence %g, utilisation %g, slowdown %g: %.1f%%\n",
        before.requests, after.requests, after.spread, after.persistence, after.utilisation,
        after.slowdown, 100 * alarms / TRIALS);
    return alarms / TRIALS;
}

TEST(runs_of_one_distribution_raise_an_alarm_at_most_one_time_in_twenty)
{
    static const struct workload workloads[] = {
        {.requests = 500, .spread = 0.5},
        {.requests = 500, .spread = 2, .is_paced = true},
        {.requests = 25, .spread = 0.5},
    };
    for (size_t i = 0; i < ARRAY_COUNT(workloads); i++)
        assert_true(alarm_rate(workloads[i], workloads[i], NULL) <= 0.05);
}

TEST(so_do_runs_of_unequal_size)
{
    assert_true(alarm_rate((struct workload){.requests = 1200, .spread = 1.5},
                           (struct workload){.requests = 40, .spread = 1.5}, NULL) <= 0.05);
}

TEST(requests_that_are_slow_together_count_as_fewer)
{
    struct workload queued = {.requests = 500, .spread = 0.5, .persistence = 0.7};
    assert_true(alarm_rate(queued, queued, NULL) <= 0.05);
}

/* The rate that is stated, and as much more as two standard errors of its measurement. */
static double allowed_rate(double stated)
{
    return stated + 2 * sqrt(stated * (1 - stated) / TRIALS);
}

TEST(runs_of_one_queue_raise_no_more_alarms_than_is_stated)
{
    static const double utilisations[] = {0.7, 0.9, 0.99, 1.5};
    static const size_t sizes[] = {30, 100, 500};
    assert_non_null(strstr(COMPARISON_METHOD, "up to 5%"));
    assert_non_null(strstr(COMPARISON_METHOD, "up to 15%"));
    for (size_t i = 0; i < ARRAY_COUNT(utilisations); i++) {
        for (size_t j = 0; j < ARRAY_COUNT(sizes); j++) {
            struct workload queue = {sizes[j], .spread = 0.5, .utilisation = utilisations[i]};
            double stated = queue.utilisation < 0.9 ? 0.05 : 0.15;
            assert_true(alarm_rate(queue, queue, NULL) <= allowed_rate(stated));
        }
    }
}

TEST(slower_engine_is_found_in_a_burst)
{
    struct workload before = {.requests = 24, .spread = 0.5, .utilisation = 100}, after = before;
    after.slowdown = 3;
    assert_true(alarm_rate(before, after, "latency_stats_s") >= 0.9);
}

TEST(slower_engine_is_found_through_its_queue)
{
    struct workload before = {.requests = 500, .spread = 0.5, .utilisation = 0.7}, after = before;
    after.slowdown = 0.05;
    assert_true(alarm_rate(before, after, "tpot_stats_s") >= 0.97);
    after.slowdown = 1;
    assert_true(alarm_rate(before, after, "ttft_stats_s") >= 0.97);
}

TEST(shift_of_a_fifth_in_500_requests_is_found)
{
    struct workload before = {.requests = 500, .spread = 0.5}, after = before;
    after.slowdown = 0.2;
    assert_true(alarm_rate(before, after, "ttft_stats_s") >= 0.95);
}

/* Fisher's tea tasting: of 70 ways to choose four cups of eight, 17 get three or more right. */
TEST(shares_are_tested_exactly)
{
    struct scores runs[2] = {0};
    for (size_t cup = 0; cup < 4; cup++) {
        scores_add(&runs[BEFORE], 0, cup < 1);
        scores_add(&runs[AFTER], 0, cup < 3);
    }
    assert_true(fabs(significance_of_shares(runs) - 2 * 17.0 / 70) < 1e-12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_of_one_distribution_raise_an_alarm_at_most_one_time_in_twenty),
        cmocka_unit_test(so_do_runs_of_unequal_size),
        cmocka_unit_test(requests_that_are_slow_together_count_as_fewer),
        cmocka_unit_test(runs_of_one_queue_raise_no_more_alarms_than_is_stated),
        cmocka_unit_test(slower_engine_is_found_in_a_burst),
        cmocka_unit_test(slower_engine_is_found_through_its_queue),
        cmocka_unit_test(shift_of_a_fifth_in_500_requests_is_found),
        cmocka_unit_test(shares_are_tested_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

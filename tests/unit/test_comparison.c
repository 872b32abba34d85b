/* How often `compare` raises a false alarm, and how often it finds a real shift. */
#include "analysis/compare/comparison.h"
#include "analysis/compare/significance.h"
#include "unit.h"

enum {
    TRIALS = 200
};

struct workload {
    size_t requests;
    double spread;      /* the deviation of the times' logarithms */
    double persistence; /* the correlation of each request's times with the last one's */
    bool is_paced;      /* or else arrivals are Poisson */
    double slowdown;
};

static double uniform(struct dice *dice)
{
    return ((double)(dice_bits(dice) >> 11) + 0.5) / 0x1p53;
}

static double normal(struct dice *dice)
{
    return sqrt(-2 * log(uniform(dice))) * cos(2 * M_PI * uniform(dice));
}

static void draw_run(struct rows *rows, struct spill *spill, struct dice *dice,
                     struct workload workload)
{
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
    print_message("%zu and %zu requests, spread %g, persistence %g, slowdown %g: %.1f%%\n",
                  before.requests, after.requests, after.spread, after.persistence, after.slowdown,
                  100 * alarms / TRIALS);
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
    assert_true(alarm_rate(queued, queued, NULL) <= 0.1);
}

TEST(shift_of_a_fifth_in_500_requests_is_found)
{
    struct workload before = {.requests = 500, .spread = 0.5}, after = before;
    after.slowdown = 0.2;
    assert_true(alarm_rate(before, after, "ttft_stats_s") >= 0.97);
}

/* Fisher's tea tasting: of 70 ways to choose four cups of eight, 17 get three or more right. */
TEST(shares_are_tested_exactly)
{
    struct scores runs[2] = {0};
    for (size_t cup = 0; cup < 4; cup++) {
        scores_add(&runs[BEFORE], 0, cup < 1);
        scores_add(&runs[AFTER], 0, cup < 3);
    }
    assert_true(fabs(significance_of_shares(runs, 1) - 2 * 17.0 / 70) < 1e-12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_of_one_distribution_raise_an_alarm_at_most_one_time_in_twenty),
        cmocka_unit_test(so_do_runs_of_unequal_size),
        cmocka_unit_test(requests_that_are_slow_together_count_as_fewer),
        cmocka_unit_test(shift_of_a_fifth_in_500_requests_is_found),
        cmocka_unit_test(shares_are_tested_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <float.h>
#include <math.h>

#include "analysis/summary/summary.h"
#include "unit.h"

static struct stats stats_of(double *values, size_t count)
{
    return sample_stats(&(struct sample){values, count});
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void assert_percentile(double found, const double *sorted, size_t count, double fraction)
{
    double rank = fraction * (double)(count - 1);
    double low = sorted[(size_t)floor(rank)], high = sorted[(size_t)ceil(rank)];
    assert_true(fabs(found - (low + (high - low) * (rank - floor(rank)))) < 1e-9);
}

TEST(percentiles_agree_with_sorting)
{
    struct dice dice = {1};
    double values[200];
    for (size_t count = 1; count <= ARRAY_COUNT(values); count++) {
        for (size_t i = 0; i < count; i++)
            values[i] = (double)dice_below(&dice, count % 2 ? 4 : 1000);
        struct stats stats = stats_of(values, count);
        qsort(values, count, sizeof(*values), ascending);
        assert_percentile(stats.of[STAT_P50], values, count, 0.5);
        assert_percentile(stats.of[STAT_P90], values, count, 0.9);
        assert_percentile(stats.of[STAT_P99], values, count, 0.99);
    }
}

TEST(extreme_values_do_not_overflow)
{
    assert_true(stats_of((double[]){DBL_MAX, DBL_MAX}, 2).of[STAT_MEAN] == DBL_MAX);
    assert_true(stats_of((double[]){-DBL_MAX, DBL_MAX}, 2).of[STAT_P50] == 0);
}

TEST(totals_cover_successful_rows_and_the_ratio_those_with_both_counts)
{
    static const char *const lines[] = {
        "{\"input_length\":10,\"cached_tokens\":5,\"error\":null}",
        "{\"input_length\":30,\"ttft_s\":NaN}",
        "{\"input_length\":99,\"error\":\"HTTP 500\"}",
        "{\"error\":\"cancelled\"}",
    };
    struct summary summary;
    struct rows rows = {0}, *parts = &rows;
    for (size_t i = 0; i < ARRAY_COUNT(lines); i++) {
        struct summary_row row;
        assert_null(summary_row_parse(&row, text_of(lines[i]), &BUF(0)));
        assert_true(rows_add(&rows, &row));
    }
    assert_true(summary_init(&summary, (struct row_set){&parts, 1}, &(struct slo){0}));
    assert_true(summary.requests == 4 && summary.errors == 2 && summary.cancelled == 1);
    assert_true(summary.input_tokens == 40 && summary.hit_ratio == 0.5);
    assert_int_equal(summary.stats[MEASURE_TTFT].count, 0);
    summary_fini(&summary);
    rows_fini(&rows);
}

static double any_number(struct dice *dice)
{
    double whole = (double)(dice_bits(dice) >> dice_below(dice, 64)), any;
    memcpy(&any, &(uint64_t){dice_bits(dice)}, sizeof(any));
    const double choices[] = {NAN, 0, whole, -whole, whole / 1e9, whole / 1e6, 0x1p53 - 1, any};
    return DICE_PICK(dice, choices);
}

static void assert_same(double found, double expected)
{
    assert_true(found == expected || (isnan(found) && isnan(expected)));
}

TEST(packed_rows_give_back_every_number_exactly)
{
    static struct summary_row given[2000];
    struct dice dice = {2};
    struct rows thirds[3] = {0}, *parts[] = {&thirds[0], &thirds[1], &thirds[2]};
    for (size_t i = 0; i < ARRAY_COUNT(given); i++) {
        struct summary_row *row = &given[i];
        for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
            row->values[measure] = any_number(&dice);
        row->arrival_s = any_number(&dice);
        row->duration_s = any_number(&dice);
        row->miss = (struct miss_row){MISS_TOOLS_CHANGED, "", (int64_t)i - 1, 0, any_number(&dice)};
        memset(row->miss.at, 'a', i % MAX_MISS_PATH_BYTES);
        assert_true(rows_add(&thirds[i < 700 ? 0 : 2], row));
    }
    const struct summary_row *expected = given;
    for (struct row_cursor cursor = {.left = {parts, 3}}; row_next(&cursor); expected++) {
        const struct summary_row row = cursor.row;
        for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
            assert_same(row.values[measure], expected->values[measure]);
        assert_same(row.arrival_s, expected->arrival_s);
        assert_same(row.duration_s, expected->duration_s);
        assert_same(row.miss.seconds, expected->miss.seconds);
        assert_true(row.miss.offset == expected->miss.offset);
        assert_string_equal(row.miss.at, expected->miss.at);
    }
    assert_ptr_equal(expected, given + ARRAY_COUNT(given));
    rows_fini(&thirds[0]);
    rows_fini(&thirds[2]);
}

TEST(line_that_is_no_record_is_refused)
{
    static const char *const lines[] = {"", "[]", "{\"latency_s\":1", "{\"level\":\"info\"}",
                                        "{\"latency_s\":\"1\"}"};
    struct summary_row row;
    for (size_t i = 0; i < ARRAY_COUNT(lines); i++)
        assert_non_null(summary_row_parse(&row, text_of(lines[i]), &BUF(0)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_agree_with_sorting),
        cmocka_unit_test(extreme_values_do_not_overflow),
        cmocka_unit_test(totals_cover_successful_rows_and_the_ratio_those_with_both_counts),
        cmocka_unit_test(packed_rows_give_back_every_number_exactly),
        cmocka_unit_test(line_that_is_no_record_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <float.h>
#include <math.h>

#include "analysis/summary/summary_builder.h"
#include "unit.h"

static struct stats stats_of(double *values, size_t count)
{
    struct stats_builder builder;
    struct stats stats;
    enum selection_state state;
    assert_true(stats_builder_init(&builder, count));
    do {
        stats_builder_add(&builder, values, count);
        state = stats_builder_end_pass(&builder, &stats);
    } while (state == SELECTION_NEEDS_PASS);
    assert_int_equal(state, SELECTION_DONE);
    stats_builder_fini(&builder);
    return stats;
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
    struct spill spill = SPILL(NULL, NULL);
    struct rows rows = {0};
    for (size_t i = 0; i < ARRAY_COUNT(lines); i++) {
        struct summary_row row;
        assert_null(summary_row_parse(&row, text_of(lines[i]), &BUF(0)));
        assert_true(rows_add(&rows, &spill, &row));
    }
    assert_true(summary_of_rows(&summary, row_set_of(&rows), &(struct slo){0}));
    assert_true(summary.requests == 4 && summary.errors == 2 && summary.cancelled == 1);
    assert_true(summary.input_tokens == 40 && summary.hit_ratio == 0.5);
    assert_int_equal(summary.stats[MEASURE_TTFT].count, 0);
    summary_fini(&summary);
    rows_fini(&rows);
    spill_fini(&spill);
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

static double one_of_few(struct dice *dice)
{
    return (double)dice_below(dice, 3) * 16;
}

static double spread_widely(struct dice *dice)
{
    return exp((double)dice_below(dice, 1000000) / 1e5 - 5);
}

/* So close together that each pass leaves them all in one bucket. */
static double nearly_constant(struct dice *dice)
{
    return dice_below(dice, 1000) ? 0.02 + (double)dice_below(dice, 1000) * 1e-17 : 0.02001;
}

static double any_but_nan(struct dice *dice)
{
    double value = any_number(dice);
    return isnan(value) ? -1e-300 : value;
}

TEST(ranks_are_exact_among_more_values_than_are_held)
{
    static double (*const draws[])(struct dice *) = {one_of_few, spread_widely, nearly_constant,
                                                     any_but_nan};
    static double values[300000];
    const size_t count = ARRAY_COUNT(values);
    struct dice dice = {3};
    for (size_t draw = 0; draw < ARRAY_COUNT(draws); draw++) {
        size_t ranks[SELECTION_MAX_RANKS] = {0, count - 1, count / 2, count / 2 + 1};
        for (size_t i = 4; i < ARRAY_COUNT(ranks); i++)
            ranks[i] = dice_below(&dice, count);
        for (size_t i = 0; i < count; i++)
            values[i] = draws[draw](&dice);
        struct selection selection;
        assert_true(selection_init(&selection, count));
        assert_null(selection.ranges[0].held);
        enum selection_state result = SELECTION_NEEDS_PASS;
        for (int pass = 0; pass < 8 && result == SELECTION_NEEDS_PASS; pass++) {
            selection_add(&selection, values, count);
            result = selection_end_pass(&selection, ranks, ARRAY_COUNT(ranks));
        }
        assert_int_equal(result, SELECTION_DONE);
        qsort(values, count, sizeof(*values), ascending);
        for (size_t i = 0; i < ARRAY_COUNT(ranks); i++)
            assert_same(selection.found[i], values[ranks[i]]);
        selection_fini(&selection);
    }
}

TEST(packed_rows_give_back_every_number_exactly)
{
    static struct summary_row given[2000];
    struct dice dice = {2};
    struct spill spill = SPILL(NULL, NULL);
    struct rows thirds[3] = {0};
    for (size_t i = 0; i < ARRAY_COUNT(given); i++) {
        struct summary_row *row = &given[i];
        for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
            row->values[measure] = any_number(&dice);
        row->arrival_s = any_number(&dice);
        row->duration_s = any_number(&dice);
        row->miss = (struct miss_row){
            MISS_TOOLS_CHANGED, "", (int64_t)i - 1, 0, any_number(&dice), DETAIL_UNKNOWN,
            SUBJECT_UNKNOWN,    0};
        memset(row->miss.at, 'a', i % MAX_MISS_PATH_BYTES);
        assert_true(rows_add(&thirds[i < 700 ? 0 : 2], &spill, row));
    }
    const struct summary_row *expected = given;
    struct row_cursor cursor = {.left = {thirds, 3}};
    for (; row_cursor_next(&cursor); expected++) {
        const struct summary_row row = cursor.row;
        for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
            assert_same(row.values[measure], expected->values[measure]);
        assert_same(row.arrival_s, expected->arrival_s);
        assert_same(row.duration_s, expected->duration_s);
        assert_same(row.miss.seconds, expected->miss.seconds);
        assert_true(row.miss.offset == expected->miss.offset);
        assert_string_equal(row.miss.at, expected->miss.at);
    }
    assert_true(row_cursor_end(&cursor));
    assert_ptr_equal(expected, given + ARRAY_COUNT(given));
    rows_fini(&thirds[0]);
    rows_fini(&thirds[2]);
    spill_fini(&spill);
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
        cmocka_unit_test(ranks_are_exact_among_more_values_than_are_held),
        cmocka_unit_test(packed_rows_give_back_every_number_exactly),
        cmocka_unit_test(line_that_is_no_record_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

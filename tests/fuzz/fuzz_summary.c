/* A request log: rows read as jansson reads them, statistics that fit their samples, and records
 * that give a valid line, valid spans and an explanation. */
#include <math.h>

#include "../unit/json_checks.h"
#include "../unit/span_checks.h"
#include "analysis/causes/explain.h"
#include "analysis/compare/comparison.h"
#include "analysis/report/report_words.h"
#include "analysis/summary/series.h"
#include "record/record_json.h"
#include "record/spans.h"
#include "target.h"

static void compare_measure(double found, const json_t *row, const char *key)
{
    const json_t *expected = json_object_get(row, key);
    if (json_is_real(expected))
        REQUIRE(found == json_real_value(expected));
    else
        REQUIRE(isnan(found) && (!expected || json_is_null(expected)));
}

static void compare_row(const struct summary_row *row, const json_t *expected)
{
    static const char *const keys[SUMMARISED_COUNT] = {
        "latency_s", "ttft_s",   "tpot_s",        "queue_s",
        "prefill_s", "decode_s", "cached_tokens", "actual_output_tokens",
    };
    bool is_timed = !json_is_true(json_object_get(expected, "generated_nothing"));
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        bool counts = is_timed || !text_ends_with(text_of(keys[measure]), TEXT("_s"));
        bool has_twin = measure == MEASURE_OUTPUT_TOKENS &&
                        !json_is_real(json_object_get(expected, keys[measure]));
        compare_measure(row->values[measure], counts ? expected : NULL,
                        has_twin ? "output_length" : keys[measure]);
    }
    compare_measure(row->input_tokens, expected, "input_length");
    const json_t *error = json_object_get(expected, "error");
    const json_t *outcome = json_object_get(expected, "outcome");
    struct text ending = {json_string_value(outcome), json_string_length(outcome)};
    bool failed =
        (error && !json_is_null(error)) || text_is(ending, "error") || text_is(ending, "cancelled");
    REQUIRE(json_is_object(expected) && row->failed == failed);

    for (enum label label = 0; label < LABEL_FILE; label++) {
        const json_t *value = json_object_get(expected, label_keys[label]);
        struct text wanted = {json_string_value(value), json_string_length(value)};
        REQUIRE(!row->labels[label].data == (!value || json_is_null(value)));
        REQUIRE(!wanted.data || text_equals(row->labels[label], wanted));
    }
}

static void check_stats(struct stats stats, struct rows *rows, enum measure measure)
{
    struct row_cursor cursor = {.left = row_set_of(rows)};
    double least = INFINITY, most = -INFINITY;
    while (row_cursor_next(&cursor)) {
        least = fmin(least, cursor.row.values[measure]);
        most = fmax(most, cursor.row.values[measure]);
    }
    REQUIRE(row_cursor_end(&cursor) && least == stats.least && most == stats.most);
    REQUIRE(least <= stats.of[STAT_P50] && stats.of[STAT_P50] <= stats.of[STAT_P90]);
    REQUIRE(stats.of[STAT_P90] <= stats.of[STAT_P99] && stats.of[STAT_P99] <= most);
    REQUIRE(least <= stats.of[STAT_MEAN] && stats.of[STAT_MEAN] <= most);
}

static void check_is_json(struct buf out)
{
    json_t *parsed = parse_json(buf_text(&out));
    REQUIRE(parsed && !out.error);
    json_decref(parsed);
    buf_fini(&out);
}

static void visit_rows(const struct queue *records,
                       bool (*visit)(void *, const struct summary_row *), void *context)
{
    for (size_t i = 0; i < records->count; i++) {
        struct summary_row row;
        summary_row_of_record(&row, queue_at(records, i));
        REQUIRE(visit(context, &row));
    }
}

static void check_report(const struct queue *records, const struct survey *survey)
{
    struct buf out = BUF(GIB);
    struct report *report = report_new(survey, &(struct slo){0});
    REQUIRE(report);
    visit_rows(records, report_add_row, report);
    report_finish(report);
    buf_putc(&out, '{');
    report_write_members(&out, report);
    buf_putc(&out, '}');
    check_is_json(out);
    report_free(report);
}

static void check_explanations(struct queue *records)
{
    struct survey *survey = survey_new();
    REQUIRE(survey);
    visit_rows(records, survey_add_row, survey);
    survey_finish(survey);
    check_report(records, survey);
    for (size_t i = 0; i < records->count && i < 8; i++) {
        struct buf out = BUF(GIB);
        struct explanation *explanation = explanation_new(
            queue_at(records, i), &(struct surroundings){.records = records, .survey = survey});
        REQUIRE(explanation);
        explanation_write(&out, explanation);
        check_is_json(out);
        explanation_free(explanation);
    }
    survey_free(survey);
    while (records->count)
        record_release(queue_pop(records));
    queue_fini(records);
}

static void check_record(struct text line, struct queue *records)
{
    struct record *record = record_new();
    if (!record_json_read(record, line)) {
        struct span_group group = {.record = record, .span_count = spans_count(record)};
        struct buf again = BUF(MAX_RECORD_JSON_BYTES);
        record_json_write(&again, record);
        check_is_json(again);
        check_is_json(otlp_of(&group, ENCODING_JSON));
        REQUIRE(queue_push(records, record_retain(record)));
    }
    record_release(record);
}

static void check_summary(struct rows *rows, const struct slo *slo)
{
    struct summary summary;
    REQUIRE(summary_of_rows(&summary, row_set_of(rows), slo));
    REQUIRE(summary.requests == (int64_t)rows_count(rows));
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        if (summary.stats[measure].count)
            check_stats(summary.stats[measure], rows, measure);
    }
    REQUIRE(summary.cancelled <= summary.errors && summary.errors <= summary.verdicts[SLO_MISSED]);
    summary_fini(&summary);
}

static void check_comparison(struct rows runs[2], const struct slo *slo)
{
    struct comparison comparison;
    struct buf out = BUF(GIB);
    REQUIRE(comparison_init(&comparison, runs, slo));
    for (size_t i = 0; i < comparison.count; i++)
        REQUIRE(!(comparison.changes[i].p_value < 0 || comparison.changes[i].p_value > 1));
    comparison_write(&out, &comparison, &(struct run_changes){0}, &(struct trouble_changes){0});
    check_is_json(out);
    comparison_fini(&comparison);
}

static void check_periods(struct breakdown *breakdown)
{
    size_t requests = breakdown->undated;
    struct group_cursor cursor = group_cursor_begin(&breakdown->groups);
    while (group_cursor_next(&cursor)) {
        struct period_series series;
        REQUIRE(period_series_init(&series, breakdown, &cursor.group));
        for (size_t i = 0; i < series.count; i++) {
            struct buf out = BUF(GIB);
            REQUIRE(period_series_write_next(&series, &out, NULL, NULL));
            check_is_json(out);
            requests += row_set_count(row_set_of(series.periods[i].rows));
        }
        period_series_fini(&series);
    }
    REQUIRE(group_cursor_end(&cursor));
    REQUIRE(requests == breakdown->requests);
}

static int64_t utc(int64_t unix_s)
{
    (void)unix_s;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slo slo = {{0.5, 0.05, 0}};
    struct spill spill = SPILL(NULL, NULL);
    struct breakdown breakdown;
    breakdown_init(&breakdown,
                   &(struct breakdown_options){.by = BY_CONCURRENCY,
                                               .periods = {1000000, utc},
                                               .max_periods = 20,
                                               .horizon_s = INFINITY,
                                               .slo = slo},
                   &spill);
    struct rows runs[2] = {0};
    struct queue records = {0};
    struct buf scratch = BUF(GIB);
    for (struct text rest = input_of(data, size); rest.len;) {
        struct text line = text_split(&rest, '\n');
        struct summary_row row;
        check_record(line, &records);
        if (summary_row_parse(&row, line, &scratch))
            continue;
        json_t *expected = parse_json(line);
        if (expected)
            compare_row(&row, expected);
        json_decref(expected);
        REQUIRE(rows_add(&runs[rest.len < size / 2], &spill, &row) &&
                breakdown_add(&breakdown, &row));
    }
    check_summary(&runs[BEFORE], &slo);
    check_comparison(runs, &slo);
    REQUIRE(groups_sort(&breakdown.groups, SIZE_MAX));
    if (!breakdown_has_too_many_periods(&breakdown))
        check_periods(&breakdown);
    breakdown_fini(&breakdown);
    rows_fini(&runs[BEFORE]);
    rows_fini(&runs[AFTER]);
    spill_fini(&spill);
    check_explanations(&records);
    buf_fini(&scratch);
    return 0;
}

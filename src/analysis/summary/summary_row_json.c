/* Reads a summary row from a line of a request log, and decides which lines are valid records. */
#include <stdio.h>

#include "analysis/summary/summary_row.h"
#include "base/skim.h"
#include "cache/verdict.h"
#include "record/record_json.h"

/* A record keeps its times as nanoseconds in 62 bits, and its counts in 63. */
static const double max_seconds = 0x1p62 / 1e9, max_count = 0x1p63;
/* A part may exceed the latency by this much, since another program may have rounded them. */
static const double rounding_s = 0.01;

/* Keys such as `model`, `status` and `error` are in many tools' rows. These are not. */
static bool is_distinctive_key(struct text key)
{
    return text_ends_with(key, TEXT("_s\"")) || skim_string_is(key, "actual_output_tokens");
}

/* A row may lack any key, and have others that its owner added. But a row with other keys and no
 * distinctive one belongs to another tool, and the keys that it shares may mean something else. */
bool summary_row_is_record(struct text line)
{
    bool has_ours = false, has_distinctive = false, has_other = false;
    struct skim_cursor cursor = skim_object(line);
    for (struct text key, value; skim_next_member(&cursor, &key, &value);) {
        bool is_ours = record_json_has_key(key);
        has_ours |= is_ours;
        has_distinctive |= is_ours && is_distinctive_key(key);
        has_other |= !is_ours;
    }
    return !cursor.failed && (has_distinctive || (has_ours && !has_other));
}

static const char *invalid(enum measure measure, const char *why)
{
    static _Thread_local char problem[96];
    snprintf(problem, sizeof(problem), "its %s %s", measures[measure].member.key, why);
    return problem;
}

/* Returns NULL, or what is wrong. An absent value, NaN and the infinities are unknown. */
static const char *read_figure(enum measure measure, struct text value, double *number)
{
    *number = NAN;
    if (!value.data)
        return NULL;
    if (!skim_number(value, number))
        return skim_is_nonfinite(value) ? NULL : invalid(measure, "is not a number");
    if (*number < 0)
        return invalid(measure, "is negative");
    if (*number > (measure_is_time(measure) ? max_seconds : max_count))
        return invalid(measure, "is too large");
    return NULL;
}

/* Returns NULL, or which part is larger than its whole. TPOT is not checked, because early releases
 * wrote whatever the engine reported for it, and their logs must open whole. */
static const char *check_parts(const struct summary_row *row)
{
    static const enum measure parts[] = {MEASURE_TTFT, MEASURE_QUEUE, MEASURE_PREFILL,
                                         MEASURE_DECODE};
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++) {
        if (row->values[parts[i]] > row->values[MEASURE_LATENCY] + rounding_s)
            return invalid(parts[i], "is longer than its latency_s");
    }
    if (row->values[MEASURE_CACHED_TOKENS] > row->input_tokens)
        return invalid(MEASURE_CACHED_TOKENS, "is more than its input_length");
    return NULL;
}

/* The JSON values of a line's figures. */
struct row_figures {
    struct text summarised[SUMMARISED_COUNT];
    struct text input_length, output_length, missed_tokens, concurrency;
};

static const char *read_figures(struct summary_row *row, const struct row_figures *figures)
{
    const char *problem = NULL;
    for (enum measure measure = 0; !problem && measure < SUMMARISED_COUNT; measure++)
        problem = read_figure(measure, figures->summarised[measure], &row->values[measure]);
    if (!problem && !figures->summarised[MEASURE_OUTPUT_TOKENS].data) /* the two keys are equal */
        problem = read_figure(MEASURE_OUTPUT_LENGTH, figures->output_length,
                              &row->values[MEASURE_OUTPUT_TOKENS]);
    if (!problem)
        problem = read_figure(MEASURE_INPUT_TOKENS, figures->input_length, &row->input_tokens);
    if (!problem)
        problem =
            read_figure(MEASURE_MISSED_TOKENS, figures->missed_tokens, &row->miss.missed_tokens);
    if (!problem)
        problem = read_figure(MEASURE_CONCURRENCY, figures->concurrency, &row->concurrency);
    return problem ? problem : check_parts(row);
}

static void read_ending(struct summary_row *row, struct text outcome, struct text error)
{
    row->cancelled = skim_string_is(outcome.data ? outcome : error, "cancelled");
    row->failed = error.data || row->cancelled || skim_string_is(outcome, "error");
}

/* The position of the name that `value` has, or 0. */
static unsigned position_among(struct text value, const char *const *names, unsigned count)
{
    for (unsigned i = 1; value.data && i < count; i++) {
        if (skim_string_is(value, names[i]))
            return i;
    }
    return 0;
}

struct miss_values {
    struct text reason, detail, at, offset;
};

static void read_miss(struct summary_row *row, const struct miss_values *values, struct text line)
{
    char path[MAX_MISS_PATH_BYTES];
    struct miss_row *miss = &row->miss;
    miss->reason = position_among(values->reason, miss_reason_names, MISS_REASON_COUNT);
    miss->detail = DETAIL_UNKNOWN;
    miss->subject = SUBJECT_UNKNOWN;
    miss->possible = 0;
    if (!miss_reason_is_miss(miss->reason))
        return;
    miss_row_set_path(miss, (struct text){path, skim_decode(values->at, path, sizeof(path))});
    miss->offset = skim_count(values->offset);
    miss->detail = position_among(values->detail, miss_detail_names, DETAIL_COUNT);
    if (miss->detail || miss->reason == MISS_NOT_REUSED || miss->reason == MISS_REPLY_CHANGED ||
        miss->reason == MISS_SYSTEM_CHANGED) {
        struct text evidence = skim_member(skim_member(line, "detail"), "cache_miss");
        miss->subject =
            position_among(skim_member(evidence, "subject"), miss_subject_names, SUBJECT_COUNT);
        miss->possible = cache_miss_read_possible(skim_member(evidence, "possible"));
    }
    miss->seconds =
        cache_miss_seconds(miss->missed_tokens, row->input_tokens,
                           row->values[MEASURE_CACHED_TOKENS], row->values[MEASURE_PREFILL]);
}

/* Load generators number their sessions, so a value that is no string stands as it is spelled. */
static struct text label_of(struct text value, struct text line, struct buf *scratch)
{
    if (!skim_is_string(value))
        return value;
    if (!memchr(value.data, '\\', value.len))
        return (struct text){value.data + 1, value.len - 2};
    /* Room for all the labels at once, so that the earlier ones do not move. */
    if (!scratch->len && !buf_reserve(scratch, line.len))
        return NO_TEXT;
    char *decoded = scratch->data + scratch->len;
    size_t len = skim_decode(value, decoded, line.len - scratch->len);
    scratch->len += len;
    return (struct text){decoded, len};
}

const char *summary_row_parse(struct summary_row *row, struct text line, struct buf *scratch)
{
    struct row_figures figures;
    struct text error, outcome, generated_nothing, trace_timestamp_s, status;
    struct miss_values miss;
    struct skim_field fields[] = {
        [SUMMARISED_COUNT] = SKIM_AS("input_length", figures.input_length),
        SKIM_AS("output_length", figures.output_length),
        SKIM_AS("missed_tokens", figures.missed_tokens),
        SKIM_AS("concurrency", figures.concurrency),
        SKIM(error),
        SKIM(outcome),
        SKIM(generated_nothing),
        SKIM_AS("cache_miss_reason", miss.reason),
        SKIM_AS("cache_miss_detail", miss.detail),
        SKIM_AS("cache_miss_at", miss.at),
        SKIM_AS("cache_miss_offset", miss.offset),
        SKIM(trace_timestamp_s),
        SKIM(status),
        SKIM_AS("model", row->labels[LABEL_MODEL]),
        SKIM_AS("session_id", row->labels[LABEL_SESSION]),
        SKIM_AS("route", row->labels[LABEL_ROUTE]),
        SKIM_AS("caller", row->labels[LABEL_CALLER]),
        SKIM_AS("instance", row->labels[LABEL_INSTANCE]),
        SKIM_AS("client", row->labels[LABEL_CLIENT]),
        SKIM_AS("agent_id", row->labels[LABEL_AGENT]),
    };
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        fields[measure] = (struct skim_field){text_of(measures[measure].member.key),
                                              &figures.summarised[measure]};
    static _Thread_local struct skim_order order;
    if (!skim_fields_in_order(line, fields, ARRAY_COUNT(fields), &order))
        return "not a whole JSON object";
    /* Nearly every record has a latency, which saves looking at each of its keys. */
    if (!figures.summarised[MEASURE_LATENCY].data && !summary_row_is_record(line))
        return "its keys are not those of a request record";
    const char *problem = read_figures(row, &figures);
    if (problem)
        return problem;

    read_ending(row, outcome, error);
    read_miss(row, &miss, line);
    row->duration_s = row->values[MEASURE_LATENCY];
    summary_row_leave_out_non_samples(row, skim_is_true(generated_nothing));
    int64_t arrival_ns = skim_nanoseconds(trace_timestamp_s), code = skim_count(status);
    row->arrival_s = arrival_ns == UNKNOWN ? NAN : seconds_of(arrival_ns);
    row->status = code > 0 && code <= UINT16_MAX ? (int)code : 0;
    buf_clear(scratch);
    for (enum label label = 0; label < LABEL_FILE; label++)
        row->labels[label] = label_of(row->labels[label], line, scratch);
    row->labels[LABEL_FILE] = NO_TEXT;
    row->kind = 0;
    row->packed_figures = row->packed_symptoms = NO_TEXT;
    symptoms_forget(&row->symptoms);
    return scratch->error ? "out of memory" : NULL;
}

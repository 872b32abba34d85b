#include "analysis/summary/summary_row.h"

#include "base/skim.h"
#include "cache/verdict.h"

const char *const label_keys[LABEL_COUNT] = {
    [LABEL_MODEL] = "model",   [LABEL_SESSION] = "session_id", [LABEL_ROUTE] = "route",
    [LABEL_CALLER] = "caller", [LABEL_INSTANCE] = "instance",  [LABEL_FILE] = "file",
};

static bool read_measure(struct text value, double *number)
{
    *number = NAN;
    return !value.data || skim_number(value, number) || skim_is_nonfinite(value);
}

/* Load generators write rows with only some of the keys, but a row has at least one. */
static bool has_record_key(struct text line)
{
    static const char *const keys[] = {
        "schema",  "request_id", "trace_id",      "session_id",    "model",
        "route",   "error",      "outcome",       "latency_s",     "ttft_s",
        "tpot_s",  "queue_s",    "prefill_s",     "decode_s",      "input_length",
        "turn_id", "status",     "cached_tokens", "output_length", "actual_output_tokens",
    };
    struct text key, value;
    for (struct skim_cursor cursor = skim_object(line); skim_next_member(&cursor, &key, &value);) {
        for (size_t i = 0; i < ARRAY_COUNT(keys); i++) {
            if (skim_string_is(key, keys[i]))
                return true;
        }
    }
    return false;
}

static void leave_out_non_samples(struct summary_row *row, bool generated_nothing)
{
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        if (!measure_is_sampled(measure, generated_nothing))
            row->values[measure] = NAN;
    }
}

static void read_miss(struct summary_row *row, struct text reason, struct text at,
                      struct text offset)
{
    char path[MAX_MISS_PATH_BYTES];
    struct miss_row *miss = &row->miss;
    miss->reason = MISS_UNKNOWN;
    for (enum miss_reason known = MISS_NONE;
         reason.data && !miss->reason && known < MISS_REASON_COUNT; known++)
        miss->reason = skim_string_is(reason, miss_reason_names[known]) ? known : MISS_UNKNOWN;
    if (!reason_is_miss(miss->reason))
        return;
    miss_row_set_path(miss, (struct text){path, skim_decode(at, path, sizeof(path))});
    miss->offset = skim_count(offset);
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
    struct text values[SUMMARISED_COUNT], input_length, error, outcome, generated_nothing;
    struct text missed_tokens, cache_miss_reason, cache_miss_at, cache_miss_offset;
    struct text trace_timestamp_s, concurrency, status;
    struct skim_field fields[] = {
        [SUMMARISED_COUNT] = SKIM(input_length),
        SKIM(error),
        SKIM(outcome),
        SKIM(generated_nothing),
        SKIM(missed_tokens),
        SKIM(cache_miss_reason),
        SKIM(cache_miss_at),
        SKIM(cache_miss_offset),
        SKIM(trace_timestamp_s),
        SKIM(concurrency),
        SKIM(status),
        SKIM_AS("model", row->labels[LABEL_MODEL]),
        SKIM_AS("session_id", row->labels[LABEL_SESSION]),
        SKIM_AS("route", row->labels[LABEL_ROUTE]),
        SKIM_AS("caller", row->labels[LABEL_CALLER]),
        SKIM_AS("instance", row->labels[LABEL_INSTANCE]),
    };
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        fields[measure] =
            (struct skim_field){text_of(measures[measure].member.key), &values[measure]};
    static _Thread_local struct skim_order order;
    if (!skim_fields_in_order(line, fields, ARRAY_COUNT(fields), &order))
        return "not a whole JSON object";
    if (!values[MEASURE_LATENCY].data && !has_record_key(line))
        return "none of a request record's keys";

    bool numeric = read_measure(input_length, &row->input_tokens);
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        numeric &= read_measure(values[measure], &row->values[measure]);
    numeric &= read_measure(missed_tokens, &row->miss.missed_tokens);
    read_miss(row, cache_miss_reason, cache_miss_at, cache_miss_offset);
    row->duration_s = row->values[MEASURE_LATENCY];
    leave_out_non_samples(row, skim_is_true(generated_nothing));
    int64_t arrival_ns = skim_nanoseconds(trace_timestamp_s), count = skim_count(concurrency);
    row->arrival_s = arrival_ns == UNKNOWN ? NAN : seconds_of(arrival_ns);
    row->concurrency = count == UNKNOWN ? NAN : (double)count;
    count = skim_count(status);
    row->status = count > 0 && count <= UINT16_MAX ? (int)count : 0;
    buf_clear(scratch);
    for (enum label label = 0; label < LABEL_FILE; label++)
        row->labels[label] = label_of(row->labels[label], line, scratch);
    row->labels[LABEL_FILE] = NO_TEXT;
    row->failed = error.data != NULL;
    row->cancelled = row->failed && skim_string_is(outcome.data ? outcome : error, "cancelled");
    if (scratch->error)
        return "out of memory";
    return numeric ? NULL : "a time or token count is not a number";
}

static double value_of(const struct record *record, enum measure measure)
{
    int64_t value = measure_of(record, measure);
    return value == UNKNOWN ? NAN : measure_is_time(measure) ? seconds_of(value) : (double)value;
}

void summary_row_of_record(struct summary_row *row, const struct record *record)
{
    *row = (struct summary_row){
        .arrival_s = seconds_of(record->arrival_ns + record->unix_offset_ns),
        .duration_s = value_of(record, MEASURE_LATENCY),
        .input_tokens = value_of(record, MEASURE_INPUT_TOKENS),
        .concurrency = value_of(record, MEASURE_CONCURRENCY),
        .status = record->status,
        .labels = {[LABEL_MODEL] = record_model(record),
                   [LABEL_SESSION] = record->session_id,
                   [LABEL_ROUTE] = text_of(record->route),
                   [LABEL_CALLER] = record->caller,
                   [LABEL_INSTANCE] = record->instance},
        .failed = record->outcome != OUTCOME_OK,
        .cancelled = record->outcome == OUTCOME_CANCELLED,
        .miss = {.reason = record->cache_miss.reason,
                 .offset = record->cache_miss.offset,
                 .missed_tokens = value_of(record, MEASURE_MISSED_TOKENS),
                 .seconds = cache_miss_record_seconds(record)},
    };
    miss_row_set_path(&row->miss, record->cache_miss.at);
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        row->values[measure] = value_of(record, measure);
    leave_out_non_samples(row, record->generated_nothing);
}

#include "analysis/summary/summary_row.h"

#include "cache/verdict.h"

const char *const label_keys[LABEL_COUNT] = {
    [LABEL_MODEL] = "model",    [LABEL_SESSION] = "session_id", [LABEL_ROUTE] = "route",
    [LABEL_CALLER] = "caller",  [LABEL_INSTANCE] = "instance",  [LABEL_CLIENT] = "client",
    [LABEL_AGENT] = "agent_id", [LABEL_FILE] = "file",
};

void summary_row_leave_out_non_samples(struct summary_row *row, bool generated_nothing)
{
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++) {
        if (!measure_is_sampled(measure, generated_nothing))
            row->values[measure] = NAN;
    }
}

static double value_of(const struct record *record, enum measure measure)
{
    int64_t value = measure_of(record, measure);
    if (value == UNKNOWN)
        return NAN;
    return measure_is_time(measure) ? seconds_of(value) : (double)value;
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
                   [LABEL_INSTANCE] = record->instance,
                   [LABEL_CLIENT] = record->client,
                   [LABEL_AGENT] = record->agent_id},
        .failed = record->outcome != OUTCOME_OK,
        .cancelled = record->outcome == OUTCOME_CANCELLED,
        .miss = {.reason = record->cache_miss.reason,
                 .detail = record->cache_miss.detail,
                 .subject = record->cache_miss.subject,
                 .possible = record->cache_miss.possible,
                 .offset = record->cache_miss.offset,
                 .missed_tokens = value_of(record, MEASURE_MISSED_TOKENS),
                 .seconds = cache_miss_record_seconds(record)},
    };
    miss_row_set_path(&row->miss, record->cache_miss.at);
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        row->values[measure] = value_of(record, measure);
    summary_row_leave_out_non_samples(row, record->generated_nothing);
    symptoms_of_record(&row->symptoms, record);
}

#include "record/measures.h"

static int64_t load_ns(const struct record *record)
{
    return timeline_duration_ns(&record->timeline, STAGE_LOAD);
}

static int64_t queue_ns(const struct record *record)
{
    return timeline_duration_ns(&record->timeline, STAGE_QUEUE);
}

static int64_t prefill_ns(const struct record *record)
{
    return timeline_duration_ns(&record->timeline, STAGE_PREFILL);
}

static int64_t decode_ns(const struct record *record)
{
    return timeline_duration_ns(&record->timeline, STAGE_DECODE);
}

static int64_t ratio_input_tokens(const struct record *record)
{
    return record->tokens.cached == UNKNOWN ? UNKNOWN : record->tokens.input;
}

static int64_t ratio_cached_tokens(const struct record *record)
{
    return record->tokens.input == UNKNOWN ? UNKNOWN : record->tokens.cached;
}

static int64_t computed_tokens(const struct record *record)
{
    int64_t input = ratio_input_tokens(record);
    return input == UNKNOWN ? UNKNOWN : input - record->tokens.cached;
}

const struct measure_spec measures[MEASURE_COUNT] = {
#define MEASURE(name, ...) [MEASURE_##name] = {.member = __VA_ARGS__},
#define SUMMARISED MEASURE
#include "record/measure_table.h"
};

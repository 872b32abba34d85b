#include "record/record_json.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/emit.h"
#include "base/skim.h"
#include "record/measures.h"
#include "record_detail.h"

static int64_t schema(const struct record *record)
{
    (void)record;
    return 1;
}

static int64_t arrival_unix_ns(const struct record *record)
{
    return record->arrival_ns + record->unix_offset_ns;
}

static void write_model(struct buf *out, const char *key, const struct record *record)
{
    emit_string(emit_key(out, key), record_model(record));
}

static void write_finish_reason(struct buf *out, const char *key, const struct record *record)
{
    emit_string(emit_key(out, key), record_finish_reason(record));
}

static void write_session(struct buf *out, const char *key, const struct record *record)
{
    emit_string(emit_key(out, key), record->session_id);
}

/* Load generators number their sessions. As in a summary, a number stands as it is spelled. */
static enum error read_session(struct record *record, struct text value)
{
    static const struct member as_string = {"session_id", STORED(TEXT, session_id)};
    double number;
    if (!skim_number(value, &number))
        return member_read(&as_string, value, record, record);
    record->session_id = record_keep(record, value);
    return record->session_id.data ? NO_ERROR : ERROR_NO_MEMORY;
}

#define SOURCE_OF(kind) ENUM_OF(record, timeline.stages[kind].source, timing_source_names)

/* The keys that are not measures. They are read in this order. */
static const struct member facts[] = {
    {"schema", COMPUTED(COUNT, schema)},
    {"trace_timestamp_s", COMPUTED(SECONDS, arrival_unix_ns)},
    {"request_id", STORED(TEXT, request_id)},
    {"trace_id", STORED(ID, trace_id)},
    {"span_id", STORED(ID, engine_span_id)},
    {"sampled", STORED(BOOL, kept)},
    {"kept", ENUM_OF(record, kept_for, keep_reason_names)},
    {"instance", STORED(TEXT, instance)},
    {"engine", STORED(STRING, engine.kind)},
    {"context_tokens", STORED(COUNT, context_tokens)},
    {"prompt_truncated", STORED(TRISTATE, prompt_truncated)},
    {"session_id", MEMBER_CUSTOM, .write = write_session, .read = read_session},
    {"turn_id", STORED(COUNT, turn_id)},
    {"caller", STORED(TEXT, caller)},
    {"client", STORED(TEXT, client)},
    {"agent_id", STORED(TEXT, agent_id)},
    {"user_agent", STORED(TEXT, user_agent)},
    {"request_type", ENUM_OF(record, type, request_type_names)},
    {"route", STORED(STRING, route)},
    {"model", MEMBER_CUSTOM, .write = write_model},
    {"stream", STORED(BOOL, stream)},
    {"status", STORED(CODE, status)},
    {"finish_reason", MEMBER_CUSTOM, .write = write_finish_reason},
    {"generated_nothing", STORED(BOOL, generated_nothing)},
    {"outcome", ENUM_OF(record, outcome, outcome_names)},
    {"phase", ENUM_OF(record, phase, phase_names)},
    {"error", STORED(TEXT, error)},
    {"error_type", STORED(TEXT, error_type)},
    {"previous_request_id", STORED(TEXT, cache_miss.previous_request_id)},
    {"cache_miss_reason", ENUM_OF(record, cache_miss.reason, miss_reason_names)},
    {"cache_miss_detail", ENUM_OF(record, cache_miss.detail, miss_detail_names)},
    {"cache_miss_at", STORED(TEXT, cache_miss.at)},
    {"queue_source", SOURCE_OF(STAGE_QUEUE)},
    {"prefill_source", SOURCE_OF(STAGE_PREFILL)},
    {"decode_source", SOURCE_OF(STAGE_DECODE)},
    {"timeline", MEMBER_CUSTOM, .write = record_timeline_write, .read = record_timeline_read},
    {"detail", MEMBER_CUSTOM, .write = record_detail_write, .read = record_detail_read},
};

static struct member all[ARRAY_COUNT(facts) + MEASURE_COUNT], sorted[ARRAY_COUNT(all)];
static size_t key_count;
static pthread_once_t listed = PTHREAD_ONCE_INIT;

static int by_key(const void *a, const void *b)
{
    return strcmp(((const struct member *)a)->key, ((const struct member *)b)->key);
}

static void list_keys(void)
{
    memcpy(all, facts, sizeof(facts));
    key_count = ARRAY_COUNT(facts);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        if (measures[measure].member.key)
            all[key_count++] = measures[measure].member;
    }
    qsort(memcpy(sorted, all, sizeof(all)), key_count, sizeof(*sorted), by_key);
}

bool record_json_has_key(struct text key)
{
    pthread_once(&listed, list_keys);
    for (size_t i = 0; i < key_count; i++) {
        if (skim_string_is(key, all[i].key))
            return true;
    }
    return false;
}

void record_json_write(struct buf *out, const struct record *record)
{
    pthread_once(&listed, list_keys);
    buf_putc(out, '{');
    for (size_t i = 0; i < key_count; i++)
        member_write(out, &sorted[i], record, record, false);
    buf_putc(out, '}');
}

/* The value of each of `all` in one line. */
struct line_values {
    struct text of[ARRAY_COUNT(all)];
};

static bool find_values(struct line_values *values, struct text line)
{
    static _Thread_local struct skim_order order;
    struct skim_field fields[ARRAY_COUNT(all)];
    pthread_once(&listed, list_keys);
    for (size_t i = 0; i < key_count; i++)
        fields[i] = (struct skim_field){text_of(all[i].key), &values->of[i]};
    return skim_fields_in_order(line, fields, key_count, &order);
}

static struct text value_of(const struct line_values *values, const char *key)
{
    for (size_t i = 0; i < key_count; i++) {
        if (all[i].key[0] == key[0] && strcmp(all[i].key, key) == 0)
            return values->of[i];
    }
    return NO_TEXT;
}

/* Decode starts at the first output, or earlier if it would not fit before the end. */
static int64_t decode_start_ns(const struct record *record, int64_t earliest_ns, int64_t length_ns)
{
    int64_t start_ns = record->first_output_ns ? record->first_output_ns : record->end_ns;
    if (start_ns > record->end_ns - length_ns)
        start_ns = record->end_ns - length_ns;
    return start_ns > earliest_ns ? start_ns : earliest_ns;
}

/* A line with no timeline has the stages' lengths, but neither their places nor their sources. */
static void lay_out_lengths(struct record *record, const struct line_values *values)
{
    static const enum stage_kind kinds[] = {STAGE_LOAD, STAGE_QUEUE, STAGE_PREFILL, STAGE_DECODE};
    static const char *const keys[] = {"load_s", "queue_s", "prefill_s", "decode_s"};
    int64_t at_ns = record->arrival_ns;
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++) {
        int64_t length_ns = skim_nanoseconds(value_of(values, keys[i]));
        if (kinds[i] == STAGE_DECODE)
            at_ns = decode_start_ns(record, at_ns, length_ns);
        bool is_known = length_ns != UNKNOWN && length_ns < INT64_MAX / 2 - at_ns;
        record->timeline.stages[kinds[i]] = (struct stage){
            is_known ? TIMING_UNSTATED : TIMING_ABSENT, at_ns, at_ns + length_ns, UNKNOWN};
        at_ns += is_known ? length_ns : 0;
    }
}

/* Logs of the first release, and load generators' rows, lack keys that the others imply. */
static void fill_in_missing_keys(struct record *record, const struct line_values *values)
{
    if (!value_of(values, "timeline").data)
        lay_out_lengths(record, values);
    if (!value_of(values, "outcome").data && record->error.data)
        record->outcome = text_is(record->error, "cancelled") ? OUTCOME_CANCELLED : OUTCOME_ERROR;
    if (!value_of(values, "sampled").data)
        record->kept = true;
}

/* On a failure, `*failed_key` is the key that was being read, or NULL if the line is no object. */
static enum error read_line(struct record *record, struct text line, const char **failed_key)
{
    /* These keys are written from several members, but each is read into one. */
    static const struct member read_first[] = {
        {"trace_timestamp_s", STORED(SECONDS, unix_offset_ns)},
        {"model", STORED(TEXT, model)},
        {"finish_reason", STORED(TEXT, only_choice.finish_reason)},
    };
    struct line_values values = {0};
    *failed_key = NULL;
    if (!find_values(&values, line))
        return ERROR_CORRUPT;
    /* Instants count from 1, because 0 means that one never came. */
    record->timeline.start_ns = record->end_ns = record->arrival_ns = 1;
    record->choices = &record->only_choice;
    record->choices->seen = true;
    record->tracked_choices = 1;

    enum error error = NO_ERROR;
    for (size_t i = 0; i < ARRAY_COUNT(read_first) && !error; i++) {
        *failed_key = read_first[i].key;
        error = member_read(&read_first[i], value_of(&values, read_first[i].key), record, record);
    }
    record->unix_offset_ns -= record->arrival_ns;
    for (size_t i = 0; i < key_count && !error; i++) {
        *failed_key = all[i].key;
        error = member_read(&all[i], values.of[i], record, record);
    }
    if (!error)
        fill_in_missing_keys(record, &values);
    return error;
}

enum error record_json_read(struct record *record, struct text line)
{
    const char *failed_key;
    return read_line(record, line, &failed_key);
}

const char *record_json_corrupt_key(struct text line)
{
    struct record *record = record_new();
    const char *key = NULL;
    if (record && read_line(record, line, &key) != ERROR_CORRUPT)
        key = NULL;
    record_release(record);
    return key;
}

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
    {"session_id", STORED(TEXT, session_id)},
    {"turn_id", STORED(COUNT, turn_id)},
    {"caller", STORED(TEXT, caller)},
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

/* A line with no timeline has the stages' lengths, but neither their places nor their sources. */
static void lay_out_lengths(struct record *record, struct text line)
{
    static const enum stage_kind kinds[] = {STAGE_LOAD, STAGE_QUEUE, STAGE_PREFILL, STAGE_DECODE};
    struct text lengths[ARRAY_COUNT(kinds)];
    SKIM_FIELDS(line, SKIM_AS("load_s", lengths[0]), SKIM_AS("queue_s", lengths[1]),
                SKIM_AS("prefill_s", lengths[2]), SKIM_AS("decode_s", lengths[3]));
    int64_t at_ns = record->arrival_ns;
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++) {
        int64_t length_ns = skim_nanoseconds(lengths[i]);
        int64_t shown_ns = record->first_output_ns ? record->first_output_ns : record->end_ns;
        if (kinds[i] == STAGE_DECODE && shown_ns > record->end_ns - length_ns)
            shown_ns = record->end_ns - length_ns;
        if (kinds[i] == STAGE_DECODE && shown_ns > at_ns)
            at_ns = shown_ns;
        bool is_known = length_ns != UNKNOWN && length_ns < INT64_MAX / 2 - at_ns;
        record->timeline.stages[kinds[i]] = (struct stage){
            is_known ? TIMING_UNSTATED : TIMING_ABSENT, at_ns, at_ns + length_ns, UNKNOWN};
        at_ns += is_known ? length_ns : 0;
    }
}

/* What logs of the first release, and load generators' rows, imply by the keys that they have. */
static void fill_in_older_line(struct record *record, struct text line)
{
    struct text timeline, outcome, sampled;
    SKIM_FIELDS(line, SKIM(timeline), SKIM(outcome), SKIM(sampled));
    if (!timeline.data)
        lay_out_lengths(record, line);
    if (!outcome.data && record->error.data)
        record->outcome = text_is(record->error, "cancelled") ? OUTCOME_CANCELLED : OUTCOME_ERROR;
    record->kept |= !sampled.data;
}

enum error record_json_read(struct record *record, struct text line)
{
    static const struct member firsts[] = {
        {"trace_timestamp_s", STORED(SECONDS, unix_offset_ns)},
        {"model", STORED(TEXT, model)},
        {"finish_reason", STORED(TEXT, only_choice.finish_reason)},
    };
    pthread_once(&listed, list_keys);
    record->timeline.start_ns = record->end_ns = record->arrival_ns = 1;
    record->choices = &record->only_choice;
    record->choices->seen = true;
    record->tracked_choices = 1;
    enum error error = members_read(line, firsts, ARRAY_COUNT(firsts), record, record);
    record->unix_offset_ns -= record->arrival_ns;
    if (!error)
        error = members_read(line, all, key_count, record, record);
    if (!error)
        fill_in_older_line(record, line);
    return error;
}

const char *record_json_corrupt_key(struct text line)
{
    struct record *record = record_new();
    const char *key = NULL;
    pthread_once(&listed, list_keys);
    for (size_t i = 0; record && !key && i < key_count; i++) {
        struct member member = all[i];
        if (member.compute)
            member = (struct member){member.key, STORED(SECONDS, unix_offset_ns)};
        record->arrival_ns = 1;
        if (members_read(line, &member, 1, record, record) == ERROR_CORRUPT)
            key = member.key;
    }
    record_release(record);
    return key;
}

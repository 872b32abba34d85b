/* A record's line holds all of the record. */
#include <glob.h>
#include <math.h>
#include <stdio.h>

#include "json_checks.h"
#include "record/record_json.h"
#include "record/stages.h"
#include "span_checks.h"
#include "unit.h"

static struct dice dice = {12};

static bool coin(void)
{
    return dice_below(&dice, 2);
}

static int64_t any_count(void)
{
    return coin() ? UNKNOWN : (int64_t)(dice_bits(&dice) >> (30 + dice_below(&dice, 34)));
}

static int64_t instant_between(int64_t from_ns, int64_t to_ns)
{
    return from_ns + (int64_t)dice_below(&dice, (size_t)(to_ns - from_ns + 1));
}

/* Any bytes, UTF-8 or not. */
static struct text any_text(struct record *record)
{
    char bytes[MAX_LABEL_BYTES];
    size_t len = dice_below(&dice, 16) ? dice_below(&dice, 12) : sizeof(bytes);
    for (size_t i = 0; i < len; i++)
        bytes[i] = (char)(coin() ? dice_bits(&dice) : 'a');
    return dice_below(&dice, 4) ? record_keep(record, (struct text){bytes, len}) : NO_TEXT;
}

static void fill_id(void *id, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)id)[i] = (uint8_t)(dice_bits(&dice) | !i);
}

static const struct eviction *any_eviction(struct record *record)
{
    struct eviction *eviction = record_alloc(record, sizeof(*eviction));
    *eviction = (struct eviction){any_count(), any_count(), any_count(),
                                  .evictor_count = dice_below(&dice, MAX_EVICTORS + 1)};
    for (size_t i = 0; i < eviction->evictor_count; i++) {
        eviction->evictors[i].request_id = any_text(record);
        fill_id(&eviction->evictors[i].span, coin() ? sizeof(struct span_link) : 0);
    }
    return eviction;
}

static void fill_request(struct record *record)
{
    struct text *texts[] = {
        &record->tracestate,     &record->request_id, &record->engine_request_id,
        &record->session_id,     &record->caller,     &record->method,
        &record->path,           &record->query,      &record->user_agent,
        &record->client_address, &record->model,      &record->response_id,
        &record->response_model, &record->error,      &record->error_type,
        &record->client,         &record->agent_id,
    };
    int64_t *counts[] = {
        &record->turn_id,
        &record->max_tokens,
        &record->concurrency,
        &record->queued_behind,
        &record->tokens.cached,
        &record->tokens.output,
        &record->tokens.cache_written,
        &record->tokens.reasoning,
        &record->output_chunks,
        &record->client_blocked_ns,
        &record->reported.load_ns,
        &record->reported.queue_ns,
        &record->reported.prefill_ns,
        &record->reported.decode_ns,
        &record->reported.compute_ns,
    };
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        *texts[i] = any_text(record);
    for (size_t i = 0; i < ARRAY_COUNT(counts); i++)
        *counts[i] = any_count();
    record->tokens.input = coin() ? UNKNOWN : record->tokens.cached + 1;
    fill_id(&record->trace_id, sizeof(record->trace_id));
    fill_id(&record->caller_span_id, coin() ? sizeof(struct span_id) : 0);
    fill_id(&record->server_span_id, sizeof(struct span_id));
    fill_id(&record->engine_span_id, sizeof(struct span_id));
    record->trace_flags = dice_below(&dice, 4);
    record->kept = coin();
    record->kept_for = dice_below(&dice, KEEP_REASON_COUNT);
    record->stream = coin();
    record->stream_mismatch = coin();
    record->waited_for_slot = coin();
    record->http_version = coin() ? "1.0" : "1.1";
    record->route = "/v1/route";
    record->provider = "provider";
    record->engine = (struct engine_identity){
        .url = "http://engine:1/a", .host = "engine", .port = coin() ? 0 : 65535};
    record->type = 1 + dice_below(&dice, REQUEST_TYPE_COUNT - 1);
    record->choices_per_prompt = 1 + (int64_t)dice_below(&dice, 3);
    record->temperature = coin() ? NAN : (double)dice_bits(&dice) / 0x1p63;
    record->top_p = coin() ? NAN : 0.1;
    record->top_k = coin() ? UNKNOWN : 40;
    record->seed = coin() ? NO_TEXT : text_of("-9223372036854775807");
    record->output_type = dice_below(&dice, OUTPUT_TYPE_COUNT);
    record->status = coin() ? 0 : 100 + (int)dice_below(&dice, 900);
    record->engine_status = coin() ? 200 : record->status;
    record->outcome = dice_below(&dice, OUTCOME_COUNT);
    record->phase = dice_below(&dice, PHASE_COUNT);

    record->cache_miss = (struct cache_miss){.reason = dice_below(&dice, MISS_REASON_COUNT),
                                             .previous_request_id = any_text(record),
                                             .at = any_text(record),
                                             .offset = any_count(),
                                             .bytes = any_count(),
                                             .missed_tokens = any_count()};
    record->cache_miss.detail = dice_below(&dice, DETAIL_COUNT);
    record->cache_miss.subject = dice_below(&dice, SUBJECT_COUNT);
    record->cache_miss.possible = coin() ? 0 : 2 * dice_below(&dice, 1 << (DETAIL_COUNT - 1));
    record->cache_miss.eviction = coin() ? NULL : any_eviction(record);
    fill_id(&record->cache_miss.previous, coin() ? sizeof(struct span_link) : 0);

    record->slot_holder_count = dice_below(&dice, MAX_QUEUE_LINKS + 1);
    record->slot_holders = record_alloc(record, MAX_QUEUE_LINKS * sizeof(struct span_link));
    for (size_t i = 0; i < record->slot_holder_count; i++)
        fill_id(&record->slot_holders[i], sizeof(struct span_link));
}

static void fill_times(struct record *record)
{
    record->unix_offset_ns = instant_between(1700000000 * SECOND_NS, 1900000000 * SECOND_NS);
    record->arrival_ns = instant_between(1, 1000 * SECOND_NS);
    record->end_ns = instant_between(record->arrival_ns, record->arrival_ns + 30 * SECOND_NS);
    int64_t *in_order[] = {&record->received_ns, &record->dispatch_ns, &record->first_output_ns};
    int64_t at_ns = record->arrival_ns;
    for (size_t i = 0; i < ARRAY_COUNT(in_order) && dice_below(&dice, 6); i++)
        *in_order[i] = at_ns = instant_between(at_ns, record->end_ns);
    if (record->first_output_ns) {
        record->last_output_ns = instant_between(at_ns, record->end_ns);
        record->max_stall_start_ns = instant_between(at_ns, record->last_output_ns);
        record->max_stall_ns = any_count();
        record->stall_count = dice_below(&dice, MAX_STALLS + 1);
        record->stalls = record_alloc(record, MAX_STALLS * sizeof(struct stall));
        for (size_t i = 0; i < record->stall_count; i++)
            record->stalls[i] = (struct stall){instant_between(at_ns, record->end_ns),
                                               instant_between(0, SECOND_NS)};
    }
}

static void fill_choices(struct record *record)
{
    record->tracked_choices = dice_below(&dice, coin() ? 2 : 50);
    record->choice_count = (int64_t)record->tracked_choices * (1 + coin());
    record->choices = record_alloc(record, record->tracked_choices * sizeof(struct choice));
    for (size_t i = 0; i < record->tracked_choices; i++) {
        struct choice *choice = &record->choices[i];
        *choice = (struct choice){.seen = dice_below(&dice, 8)};
        if (choice->seen && (choice->finished = coin()))
            choice->finish_reason = any_text(record);
        if (choice->seen && record->first_output_ns) {
            choice->first_output_ns = instant_between(record->first_output_ns, record->end_ns);
            choice->last_output_ns = instant_between(choice->first_output_ns, record->end_ns);
        }
    }
}

TEST(any_record_reads_back_to_the_same_line_and_spans)
{
    for (int round = 0; round < 3000; round++) {
        struct record *record = record_new();
        fill_request(record);
        fill_times(record);
        fill_choices(record);
        timeline_derive(&record->timeline, record);
        check_read_back(record);
        record_release(record);
    }
}

static void assert_keys_survive(struct text line)
{
    struct buf again = BUF(MAX_RECORD_JSON_BYTES);
    struct record *record = record_new();
    assert_int_equal(record_json_read(record, line), NO_ERROR);
    record_json_write(&again, record);
    json_t *before = parse_json(line), *after = parse_json(buf_text(&again)), *value;
    const char *key;
    json_object_foreach(before, key, value) {
        if (!json_equal(value, json_object_get(after, key)))
            fail_msg("%s changed in %s", key, buf_string(&again));
    }
    check_read_back(record);
    json_decref(before);
    json_decref(after);
    buf_fini(&again);
    record_release(record);
}

TEST(every_released_line_reads_back_whole)
{
    glob_t logs;
    char *line = NULL;
    size_t room, count = 0;
    assert_int_equal(glob("tests/released/*/*.jsonl", 0, NULL, &logs), 0);
    for (size_t i = 0; i < logs.gl_pathc; i++) {
        FILE *file = fopen(logs.gl_pathv[i], "r");
        for (; getline(&line, &room, file) > 0; count++)
            assert_keys_survive(text_of(line));
        fclose(file);
    }
    assert_true(count > 0);
    free(line);
    globfree(&logs);
}

TEST(line_with_a_value_of_the_wrong_type_is_corrupt)
{
    static const char *const lines[] = {
        "[]",
        "{\"latency_s\":\"1\"}",
        "{\"input_length\":-1}",
        "{\"outcome\":\"fine\"}",
        "{\"trace_id\":\"abc\"}",
        "{\"model\":7}",
        "{\"timeline\":[{\"name\":\"queue\",\"start_s\":2,\"end_s\":1}]}",
        "{\"detail\":{\"choices\":7}}",
    };
    for (size_t i = 0; i < ARRAY_COUNT(lines); i++) {
        struct record *record = record_new();
        assert_int_equal(record_json_read(record, text_of(lines[i])), ERROR_CORRUPT);
        record_release(record);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_record_reads_back_to_the_same_line_and_spans),
        cmocka_unit_test(every_released_line_reads_back_whole),
        cmocka_unit_test(line_with_a_value_of_the_wrong_type_is_corrupt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Real exchanges, replayed with their own timing. Every figure is null or agrees with
 * `engine_says`, and those listed in `known` are not null. `expected` is model-labelled. */
#include <math.h>

#include "analysis/causes/explain.h"
#include "fixture.h"
#include "json_checks.h"
#include "replay_checks.h"
#include "unit.h"

enum {
    MAX_READS = 256
};

static const struct {
    const char *key;
    enum stage_kind kind;
} phases[] = {{"queue_s", STAGE_QUEUE}, {"prefill_s", STAGE_PREFILL}, {"decode_s", STAGE_DECODE}};

static double number_of(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static struct replay replay_timed(json_t *fixture, bool waits_for_slot)
{
    struct timed_read reads[MAX_READS];
    struct buf headers = BUF(MIB);
    struct script script = fixture_script(fixture, &headers);
    json_t *chunk;
    size_t i;
    json_array_foreach(json_object_get(fixture, "chunks"), i, chunk) {
        assert_in_range(i, 0, MAX_READS - 1);
        reads[script.timed_read_count++] =
            (struct timed_read){llround(json_number_value(json_array_get(chunk, 0)) * 1e9),
                                json_integer_value(json_array_get(chunk, 1))};
    }
    struct text ending = text_of_json(json_object_get(fixture, "ending"));
    script.timed_reads = reads;
    script.head_ns = llround(json_number_value(json_object_get(fixture, "headers_s")) * 1e9);
    script.total_ns = llround(number_of(fixture, "total_s") * 1e9);
    script.client_leaves = text_is(ending, "client_left");
    script.engine_breaks = text_is(ending, "engine_cut");
    script.waits_for_slot = waits_for_slot;

    struct replay replay = replay_run(&script);
    check_traffic(&script, &replay);
    check_telemetry(&replay);
    buf_fini(&headers);
    return replay;
}

static double tolerance_s(enum timing_source source, double truth_s)
{
    return source == TIMING_ENGINE ? fmax(0.01 * truth_s, 0.002) : fmax(0.05 * truth_s, 0.02);
}

/* Either may be unknown. */
static void assert_near(const char *key, double found, double truth, double tolerance)
{
    if (fabs(found - truth) > tolerance)
        fail_msg("%s is %g, but the engine says %g", key, found, truth);
}

static void assert_true_or_absent(const struct replay *replay, const json_t *fixture)
{
    const json_t *says = json_object_get(fixture, "engine_says");
    const struct stage *stages = replay->record->timeline.stages;
    json_t *record = replay_record_json(replay);
    static const char *const counts[] = {"input_length", "cached_tokens", "actual_output_tokens"};
    for (size_t i = 0; i < ARRAY_COUNT(counts); i++)
        assert_near(counts[i], number_of(record, counts[i]), number_of(says, counts[i]), 0);

    for (size_t i = 0; i < ARRAY_COUNT(phases); i++) {
        enum timing_source source = stages[phases[i].kind].source;
        double truth_s = number_of(says, phases[i].key);
        double allowed_s = tolerance_s(source, truth_s);
        /* Under a slot, a front end that is slow to send the first token looks like prefill. */
        if (phases[i].kind == STAGE_PREFILL && source == TIMING_WIRE)
            allowed_s += json_number_value(json_object_get(fixture, "unseen_delay_s"));
        assert_near(phases[i].key, number_of(record, phases[i].key), truth_s, allowed_s);
    }

    double decode_s = number_of(says, "decode_s");
    double gaps = number_of(record, "actual_output_tokens") - 1;
    assert_near("tpot_s", number_of(record, "tpot_s"), decode_s / gaps,
                tolerance_s(stages[STAGE_DECODE].source, decode_s) / gaps);
    json_decref(record);
}

static void assert_known(const struct replay *replay, const json_t *keys)
{
    json_t *record = replay_record_json(replay), *key;
    size_t i;
    json_array_foreach(keys, i, key) {
        if (isnan(number_of(record, json_string_value(key))))
            fail_msg("%s is null", json_string_value(key));
    }
    json_decref(record);
}

/* With no other request to go by, any queue must be one that the engine had. These engines
 * were slow, but steady. */
static void assert_explained(const struct record *record, const json_t *fixture)
{
    struct queue none = {0};
    struct explanation *explanation =
        explanation_new(record, &(struct surroundings){.records = &none});
    double queue_s = number_of(json_object_get(fixture, "engine_says"), "queue_s"), sum_s = 0;
    double latency_s = seconds_of(record->end_ns - record->arrival_ns);
    assert_true(explanation->count > 0);
    for (size_t i = 0; i < explanation->count; i++) {
        const struct finding *finding = &explanation->findings[i];
        assert_false(finding->is_inferred || finding->culprit_count);
        if (finding->kind == FINDING_QUEUE)
            assert_near("queue", finding->seconds, queue_s, tolerance_s(finding->source, queue_s));
        if (finding->kind == FINDING_STALL && record->outcome == OUTCOME_OK)
            assert_true(finding->seconds < latency_s / 2);
        sum_s += finding->seconds;
    }
    assert_true(sum_s <= latency_s + 1e-6 && sum_s >= 0.9 * latency_s - 0.1);
    explanation_free(explanation);
}

static void agrees_with_the_engine(void **path)
{
    json_t *fixture = json_load_file(*path, JSON_ALLOW_NUL, NULL);
    json_t *expected = json_object_get(fixture, "expected");
    assert_true(json_object_size(expected) > 0);

    struct replay replay = replay_timed(fixture, false);
    fixture_assert_expected(&replay, expected, 0.005);
    assert_true_or_absent(&replay, fixture);
    assert_known(&replay, json_object_get(fixture, "known"));
    assert_explained(replay.record, fixture);

    /* With the right --engine-slots, a request does not queue in the engine unseen. */
    bool queued = number_of(json_object_get(fixture, "engine_says"), "queue_s") > 0.02;
    if (!queued || replay.record->reported.queue_ns != UNKNOWN) {
        struct replay under_slots = replay_timed(fixture, true);
        assert_int_equal(under_slots.record->outcome, replay.record->outcome);
        assert_true_or_absent(&under_slots, fixture);
        assert_known(&under_slots, json_object_get(fixture, "known"));
        assert_known(&under_slots, json_object_get(fixture, "known_under_slots"));
        assert_explained(under_slots.record, fixture);
        replay_fini(&under_slots);
    }
    replay_fini(&replay);
    json_decref(fixture);
}

int main(void)
{
    return fixture_run_each("tests/fixtures/timed/*/*.json", agrees_with_the_engine);
}

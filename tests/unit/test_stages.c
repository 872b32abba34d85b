/* Times are written in milliseconds. Each request is received at 100 and ends at 1000. */
#include "record/stages.h"
#include "unit.h"

#define MS(count) ((count)*MILLISECOND_NS)

static struct record whole_reply(void)
{
    return (struct record){
        .arrival_ns = MS(50),
        .received_ns = MS(100),
        .dispatch_ns = MS(100),
        .end_ns = MS(1000),
        .tokens = UNKNOWN_TOKENS,
        .reported = UNKNOWN_TIMES,
        .choice_count = 1,
    };
}

static struct record stream(void)
{
    struct record record = whole_reply();
    record.stream = true;
    record.first_output_ns = MS(500);
    record.last_output_ns = MS(900);
    record.output_chunks = 5;
    return record;
}

static struct record cancelled(struct record record, enum phase phase)
{
    record.outcome = OUTCOME_CANCELLED;
    record.phase = phase;
    return record;
}

static struct record after_slot_wait(struct record record)
{
    record.waited_for_slot = true;
    record.dispatch_ns = MS(200);
    return record;
}

static void assert_stages(struct record record, const char *expected)
{
    struct timeline timeline;
    struct buf found = BUF(GIB);
    timeline_derive(&timeline, &record);
    for (enum stage_kind kind = 0; kind < STAGE_COUNT; kind++) {
        const struct stage *stage = &timeline.stages[kind];
        if (stage->source != TIMING_ABSENT)
            buf_printf(&found, "%s%s %d-%d %s", found.len ? ", " : "", stage_names[kind],
                       (int)(stage->start_ns / MILLISECOND_NS),
                       (int)(stage->end_ns / MILLISECOND_NS), timing_source_names[stage->source]);
    }
    assert_text(buf_text(&found), expected);
    buf_fini(&found);
}

TEST(silent_engine_gives_only_what_the_wire_shows)
{
    assert_stages(whole_reply(), "");
    assert_stages(stream(), "time_to_first_token 100-500 wire, decode 500-900 wire");
}

TEST(reported_times_are_anchored_at_the_first_token)
{
    struct record record = stream();
    record.reported.prefill_ns = MS(150);
    record.reported.decode_ns = MS(300);
    assert_stages(record, "queue 100-350 derived, prefill 350-500 engine, decode 500-800 engine");
    record.reported.queue_ns = MS(50);
    record.reported.load_ns = MS(20);
    assert_stages(record, "load 100-120 engine, queue 300-350 engine, prefill 350-500 engine, "
                          "decode 500-800 engine");
}

TEST(without_a_stream_they_run_back_from_the_last_byte)
{
    struct record record = whole_reply();
    record.reported.decode_ns = MS(300);
    assert_stages(record, "time_to_first_token 100-700 derived, decode 700-1000 engine");
    record.reported.prefill_ns = MS(100);
    assert_stages(record, "queue 100-600 derived, prefill 600-700 engine, decode 700-1000 engine");
    record.choice_count = 2;
    assert_stages(record, "");
}

TEST(overrunning_decode_moves_the_anchor_back_if_it_fits)
{
    struct record record = stream();
    record.reported.decode_ns = MS(525);
    assert_stages(record, "time_to_first_token 100-475 wire, decode 475-1000 engine");
    record.reported.decode_ns = MS(800);
    assert_stages(record, "time_to_first_token 100-200 wire, decode 200-1000 engine");
    record.first_output_ns = MS(105);
    record.reported.decode_ns = MS(910);
    assert_stages(record, "time_to_first_token 100-105 wire, decode 105-1000 engine");
}

TEST(prefill_longer_than_the_request_is_clamped)
{
    struct record record = stream();
    record.reported.prefill_ns = MS(5000);
    assert_stages(record, "queue 100-100 derived, prefill 100-500 engine, decode 500-900 wire");
}

TEST(compute_stands_for_prefill_and_decode)
{
    struct record record = whole_reply();
    record.reported.queue_ns = MS(200);
    assert_stages(record, "queue 100-300 engine, compute 300-1000 derived");
    record.reported.compute_ns = MS(600);
    assert_stages(record, "queue 200-400 engine, compute 400-1000 engine");
}

TEST(known_end_of_queue_separates_prefill)
{
    struct record record = stream();
    record.engine_start_ns = MS(250);
    assert_stages(record, "queue 100-250 wire, prefill 250-500 wire, decode 500-900 wire");
    record.reported.queue_ns = MS(100);
    assert_stages(record, "queue 100-200 engine, prefill 200-500 derived, decode 500-900 wire");
}

TEST(slot_wait_is_the_queue)
{
    assert_stages(after_slot_wait(whole_reply()), "queue 100-200 wire, compute 200-1000 wire");
    struct record record = after_slot_wait(stream());
    assert_stages(record, "queue 100-200 wire, prefill 200-500 wire, decode 500-900 wire");
    record.reported.queue_ns = MS(10);
    record.reported.prefill_ns = MS(50);
    assert_stages(record, "queue 100-210 derived, prefill 450-500 engine, decode 500-900 wire");
    record.dispatch_ns = record.received_ns;
    assert_stages(record, "queue 100-110 engine, prefill 450-500 engine, decode 500-900 wire");
}

TEST(early_headers_end_the_front_ends_share_of_prefill)
{
    struct record record = after_slot_wait(stream());
    record.head_ns = MS(230);
    assert_stages(record, "queue 100-200 wire, prefill 230-500 wire, decode 500-900 wire");
    record.head_ns = MS(499);
    assert_stages(record, "queue 100-200 wire, prefill 200-500 wire, decode 500-900 wire");
}

TEST(doubtful_slot_proves_nothing)
{
    struct record record = after_slot_wait(whole_reply());
    record.slot_was_doubtful = true;
    assert_stages(record, "");
    record = after_slot_wait(stream());
    record.slot_was_doubtful = true;
    assert_stages(record, "time_to_first_token 100-500 wire, decode 500-900 wire");
    record.reported.prefill_ns = MS(50);
    assert_stages(record, "queue 100-450 derived, prefill 450-500 engine, decode 500-900 wire");
    record.reported.queue_ns = MS(240);
    assert_stages(record, "queue 100-440 derived, prefill 450-500 engine, decode 500-900 wire");
}

TEST(late_first_output_leaves_only_what_was_reported)
{
    struct record record = stream();
    record.first_output_lag_ns = MS(200);
    assert_stages(record, "");
    record.reported.prefill_ns = MS(50);
    assert_stages(record, "prefill 450-500 engine");
    record.reported.decode_ns = MS(700);
    assert_stages(record, "queue 100-250 derived, prefill 250-300 engine, decode 300-1000 engine");
    record.load_is_unreported = true;
    assert_stages(record, "prefill 250-300 engine, decode 300-1000 engine");
}

TEST(wait_at_an_idle_engine_is_no_queue)
{
    struct record record = stream();
    record.found_engine_idle = true;
    record.engine_start_ns = MS(400);
    assert_stages(record, "prefill 400-500 wire, decode 500-900 wire");
    record.reported.prefill_ns = MS(100);
    assert_stages(record, "prefill 400-500 engine, decode 500-900 wire");
    record.reported.prefill_ns = MS(395);
    assert_stages(record, "queue 100-105 derived, prefill 105-500 engine, decode 500-900 wire");
}

TEST(silent_engine_is_neither_queue_nor_prefill)
{
    struct record record = after_slot_wait(stream());
    record.silence_start_ns = record.dispatch_ns;
    assert_stages(record,
                  "queue 100-200 wire, time_to_first_token 200-500 wire, decode 500-900 wire");
    record.waited_for_slot = false;
    record.reported.prefill_ns = MS(100);
    assert_stages(record, "prefill 400-500 engine, decode 500-900 wire");
    record.silence_start_ns = MS(600);
    assert_stages(record, "queue 100-400 derived, prefill 400-500 engine, decode 500-900 wire");

    record = after_slot_wait(whole_reply());
    record.silence_start_ns = record.dispatch_ns;
    assert_stages(record, "queue 100-200 wire");
}

TEST(unreported_load_is_no_prefill)
{
    struct record record = after_slot_wait(stream());
    record.load_is_unreported = true;
    assert_stages(record,
                  "queue 100-200 wire, time_to_first_token 200-500 wire, decode 500-900 wire");
}

TEST(wait_for_another_model_is_no_load)
{
    struct record record = stream();
    record.reported.prefill_ns = MS(50);
    record.reported.load_ns = MS(300);
    record.load_wait_ns = MS(200);
    assert_stages(record, "load 350-450 derived, queue 100-350 derived, prefill 450-500 engine, "
                          "decode 500-900 wire");
    record.load_wait_ns = UNKNOWN;
    assert_stages(record, "prefill 450-500 engine, decode 500-900 wire");
}

TEST(several_choices_decode_from_first_token_to_last)
{
    struct record record = stream();
    record.choice_count = 2;
    record.reported.decode_ns = MS(10);
    assert_stages(record, "time_to_first_token 100-500 wire, decode 500-900 wire");
}

TEST(cancelled_request_keeps_only_the_phases_it_reached)
{
    assert_stages(cancelled(stream(), PHASE_DECODE),
                  "time_to_first_token 100-500 wire, decode 500-1000 wire");
    struct record record = whole_reply();
    record.stream = true;
    assert_stages(cancelled(record, PHASE_WAITING), "");
    record = after_slot_wait(record);
    assert_stages(cancelled(record, PHASE_PREFILL), "queue 100-200 wire, prefill 200-1000 wire");
    record.dispatch_ns = 0;
    assert_stages(cancelled(record, PHASE_QUEUE), "queue 100-1000 wire");
    record.waited_for_slot = false;
    record.received_ns = 0;
    assert_stages(cancelled(record, PHASE_UPLOAD), "");
}

TEST(unreachable_or_rejecting_engine_did_no_work)
{
    struct record record = after_slot_wait(whole_reply());
    record.outcome = OUTCOME_ERROR;
    assert_stages(record, "queue 100-200 wire");
    record.phase = PHASE_COMPUTE;
    record.engine_status = 400;
    assert_stages(record, "queue 100-200 wire");
    record.engine_status = 500;
    assert_stages(record, "queue 100-200 wire, compute 200-1000 wire");
}

static int64_t tpot_ns(struct record record, int64_t output_tokens)
{
    struct timeline timeline;
    record.tokens.output = output_tokens;
    timeline_derive(&timeline, &record);
    return timeline.tpot_ns;
}

TEST(tpot_needs_two_tokens_of_one_choice)
{
    struct record record = stream();
    assert_int_equal(tpot_ns(record, 9), MS(50));
    assert_int_equal(tpot_ns(record, 1), UNKNOWN);
    assert_int_equal(tpot_ns(record, UNKNOWN), UNKNOWN);
    record.reported.decode_ns = MS(640);
    assert_int_equal(tpot_ns(record, 9), MS(80));
    record.reported.decode_ns = UNKNOWN;
    record.output_chunks = 1;
    record.last_output_ns = record.first_output_ns;
    assert_int_equal(tpot_ns(record, 9), UNKNOWN);
    record.reported.decode_ns = MS(80);
    assert_int_equal(tpot_ns(record, 9), MS(10));
    record = whole_reply();
    assert_int_equal(tpot_ns(record, 4), UNKNOWN);
    record.reported.decode_ns = MS(300);
    assert_int_equal(tpot_ns(record, 4), MS(100));
    record.choice_count = 2;
    assert_int_equal(tpot_ns(record, 4), UNKNOWN);
}

static int64_t any_duration_ns(struct dice *dice)
{
    static const int64_t scales_ns[] = {0, 1, MS(1), MS(10), MS(1000)};
    return (int64_t)dice_below(dice, 10) * DICE_PICK(dice, scales_ns);
}

static int64_t any_report_ns(struct dice *dice)
{
    return dice_below(dice, 2) ? any_duration_ns(dice) : UNKNOWN;
}

static struct record any_record(struct dice *dice)
{
    struct record record = whole_reply();
    int64_t now_ns = record.received_ns;
    record.waited_for_slot = dice_below(dice, 2);
    record.stream = dice_below(dice, 2);
    record.dispatch_ns = now_ns += any_duration_ns(dice);
    if (dice_below(dice, 2))
        record.engine_start_ns = now_ns += any_duration_ns(dice);
    if (record.stream && dice_below(dice, 4)) {
        record.first_output_ns = now_ns += any_duration_ns(dice);
        record.last_output_ns = now_ns += any_duration_ns(dice);
    }
    record.end_ns = now_ns + any_duration_ns(dice);
    record.reported.load_ns = any_report_ns(dice);
    record.reported.queue_ns = any_report_ns(dice);
    record.reported.prefill_ns = any_report_ns(dice);
    record.reported.decode_ns = any_report_ns(dice);
    record.reported.compute_ns = any_report_ns(dice);
    record.first_output_lag_ns = any_duration_ns(dice);
    record.head_ns = record.dispatch_ns + any_duration_ns(dice);
    record.slot_was_doubtful = record.waited_for_slot && dice_below(dice, 2);
    if (record.reported.load_ns > 0 && dice_below(dice, 2))
        record.load_wait_ns = dice_below(dice, 2) ? record.reported.load_ns / 2 : UNKNOWN;
    record.found_engine_idle = dice_below(dice, 2);
    record.load_is_unreported = dice_below(dice, 2);
    if (dice_below(dice, 2))
        record.silence_start_ns = record.dispatch_ns + any_duration_ns(dice);
    record.choice_count = (int64_t)dice_below(dice, 3);
    record.outcome = dice_below(dice, OUTCOME_COUNT);
    record.phase = dice_below(dice, PHASE_COUNT);
    return record;
}

TEST(stages_lie_inside_the_parent_and_never_overlap)
{
    struct dice dice = {1};
    for (int round = 0; round < 100000; round++) {
        struct record record = any_record(&dice);
        struct timeline timeline;
        timeline_derive(&timeline, &record);
        for (const struct stage *a = timeline.stages; a < timeline.stages + STAGE_COUNT; a++) {
            if (a->source == TIMING_ABSENT)
                continue;
            assert_in_range(a->start_ns, timeline.start_ns, a->end_ns);
            assert_in_range(a->end_ns, a->start_ns, record.end_ns);
            assert_true(a->source != TIMING_ENGINE || a->end_ns - a->start_ns <= a->reported_ns);
            for (const struct stage *b = timeline.stages; b < a; b++)
                assert_true(b->end_ns <= a->start_ns || a->end_ns <= b->start_ns);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(silent_engine_gives_only_what_the_wire_shows),
        cmocka_unit_test(reported_times_are_anchored_at_the_first_token),
        cmocka_unit_test(without_a_stream_they_run_back_from_the_last_byte),
        cmocka_unit_test(overrunning_decode_moves_the_anchor_back_if_it_fits),
        cmocka_unit_test(prefill_longer_than_the_request_is_clamped),
        cmocka_unit_test(compute_stands_for_prefill_and_decode),
        cmocka_unit_test(known_end_of_queue_separates_prefill),
        cmocka_unit_test(slot_wait_is_the_queue),
        cmocka_unit_test(early_headers_end_the_front_ends_share_of_prefill),
        cmocka_unit_test(doubtful_slot_proves_nothing),
        cmocka_unit_test(late_first_output_leaves_only_what_was_reported),
        cmocka_unit_test(wait_at_an_idle_engine_is_no_queue),
        cmocka_unit_test(silent_engine_is_neither_queue_nor_prefill),
        cmocka_unit_test(unreported_load_is_no_prefill),
        cmocka_unit_test(wait_for_another_model_is_no_load),
        cmocka_unit_test(several_choices_decode_from_first_token_to_last),
        cmocka_unit_test(cancelled_request_keeps_only_the_phases_it_reached),
        cmocka_unit_test(unreachable_or_rejecting_engine_did_no_work),
        cmocka_unit_test(tpot_needs_two_tokens_of_one_choice),
        cmocka_unit_test(stages_lie_inside_the_parent_and_never_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* When an engine is silent or hung, and when it is asked. Time is a number here. */
#include "engines/engine.h"
#include "state/liveness.h"
#include "state/schedule.h"
#include "unit.h"

#define MS MILLISECOND_NS

enum {
    MAX_REQUESTS = 4
};

struct scene {
    struct liveness liveness;
    struct liveness_evidence evidence;
    int64_t now_ns;
    struct attempt_view views[MAX_REQUESTS];
    size_t count;
};

struct ask {
    int64_t bytes;
    int64_t max_tokens;
    bool is_stream;
    const char *model;
};

static const struct ask small_stream = {200, UNKNOWN, true, "m"};
static const struct ask small_whole = {200, 20, false, "m"};

static struct scene *scene_new(void)
{
    struct scene *scene = calloc(1, sizeof(*scene));
    assert_non_null(scene);
    liveness_init(&scene->liveness);
    scene->now_ns = 1000 * SECOND_NS;
    return scene;
}

static struct attempt_view *send_request(struct scene *scene, struct ask ask)
{
    struct record *record = record_new();
    record->type = REQUEST_CHAT;
    record->model = text_of(ask.model);
    record->max_tokens = ask.max_tokens;
    record->demand = (struct demand){
        .body_bytes = ask.bytes, .context_tokens = UNKNOWN, .wants_stream = ask.is_stream};
    record->dispatch_ns = scene->now_ns;
    scene->views[scene->count] = (struct attempt_view){.record = record, .phase = PHASE_WAITING};
    return &scene->views[scene->count++];
}

/* Ends the newest request. */
static void end_request(struct scene *scene, enum outcome outcome)
{
    struct record *record = scene->views[--scene->count].record;
    record->outcome = outcome;
    record->end_ns = scene->now_ns;
    record->tokens.output = outcome == OUTCOME_OK ? 20 : UNKNOWN;
    liveness_add_record(&scene->liveness, record);
    record_release(record);
}

static void scene_free(struct scene *scene)
{
    while (scene->count)
        end_request(scene, OUTCOME_CANCELLED);
    free(scene);
}

static enum engine_state pass(struct scene *scene, int64_t ns)
{
    for (int64_t end_ns = scene->now_ns + ns; scene->now_ns < end_ns;) {
        scene->now_ns += 100 * MS;
        liveness_tick(&scene->liveness, scene->views, scene->count, &scene->evidence,
                      scene->now_ns);
    }
    return scene->liveness.state;
}

static void probe(struct scene *scene, enum probe_result result)
{
    liveness_note_probe(&scene->liveness, result, scene->now_ns);
}

static void serve(struct scene *scene, struct ask ask, int64_t each_ns, int count)
{
    while (count--) {
        send_request(scene, ask);
        pass(scene, each_ns);
        end_request(scene, OUTCOME_OK);
    }
}

static struct scene *warm_scene(struct ask ask)
{
    struct scene *scene = scene_new();
    serve(scene, ask, 400 * MS, 570);
    return scene;
}

TEST(silence_takes_ten_seconds_however_good_the_past_was)
{
    struct scene *scene = warm_scene(small_stream);
    send_request(scene, small_stream);
    assert_int_equal(pass(scene, 9800 * MS), ENGINE_SERVING);
    assert_int_equal(pass(scene, 300 * MS), ENGINE_SILENT);
    end_request(scene, OUTCOME_OK);
    assert_int_equal(scene->liveness.state, ENGINE_SERVING);
    scene_free(scene);
}

TEST(silence_goes_on_across_clients_that_give_up)
{
    struct scene *scene = warm_scene(small_whole);
    for (int i = 0; i < 5; i++) {
        assert_int_equal(scene->liveness.state, ENGINE_SERVING);
        send_request(scene, small_whole);
        pass(scene, 2100 * MS);
        end_request(scene, OUTCOME_CANCELLED);
        pass(scene, 3 * SECOND_NS);
    }
    assert_int_equal(scene->liveness.state, ENGINE_SILENT);
    send_request(scene, (struct ask){1000000, UNKNOWN, true, "other"});
    assert_int_equal(pass(scene, 5 * SECOND_NS), ENGINE_SILENT);
    end_request(scene, OUTCOME_CANCELLED);
    assert_int_equal(pass(scene, 61 * SECOND_NS), ENGINE_SERVING);
    scene_free(scene);
}

TEST(time_without_requests_is_no_silence)
{
    struct scene *scene = warm_scene(small_stream);
    send_request(scene, small_stream);
    pass(scene, SECOND_NS);
    end_request(scene, OUTCOME_CANCELLED);
    pass(scene, 30 * SECOND_NS);
    send_request(scene, small_stream);
    assert_int_equal(pass(scene, 5 * SECOND_NS), ENGINE_SERVING);
    scene_free(scene);
}

TEST(a_client_that_does_not_read_is_no_silence)
{
    struct scene *scene = warm_scene(small_stream);
    send_request(scene, small_stream)->blocked_since_ns = scene->now_ns;
    assert_int_equal(pass(scene, 100 * SECOND_NS), ENGINE_SERVING);
    scene_free(scene);
}

TEST(long_work_stays_serving)
{
    const struct ask long_asks[] = {
        {200000, UNKNOWN, true, "m"},
        {200, 4000, false, "m"},
        {200, UNKNOWN, false, "m"},
        {200, 20, true, "not yet loaded"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(long_asks); i++) {
        struct scene *scene = warm_scene(small_whole);
        send_request(scene, long_asks[i]);
        send_request(scene, small_whole);
        assert_int_equal(pass(scene, 100 * SECOND_NS), ENGINE_SERVING);
        assert_int_equal(pass(scene, 1000 * SECOND_NS), ENGINE_SILENT);
        scene_free(scene);
    }
}

TEST(a_lone_whole_reply_may_run_to_its_limit)
{
    const struct ask generous = {200, 2000, false, "m"};
    struct scene *scene = warm_scene(generous);
    send_request(scene, generous);
    assert_int_equal(pass(scene, 39 * SECOND_NS), ENGINE_SERVING);
    assert_int_equal(pass(scene, 2 * SECOND_NS), ENGINE_SILENT);
    scene_free(scene);
}

TEST(a_model_may_have_been_unloaded_after_a_pause)
{
    struct scene *scene = warm_scene(small_stream);
    scene->evidence.loads_on_demand = true;
    pass(scene, 400 * SECOND_NS);
    send_request(scene, small_stream);
    assert_int_equal(pass(scene, 100 * SECOND_NS), ENGINE_SERVING);
    scene_free(scene);
}

TEST(one_freeze_does_not_hide_the_next)
{
    struct scene *scene = scene_new();
    serve(scene, small_stream, 400 * MS, 3);
    serve(scene, small_stream, 30 * SECOND_NS, 1);
    send_request(scene, small_stream);
    assert_int_equal(pass(scene, 11 * SECOND_NS), ENGINE_SILENT);
    scene_free(scene);
}

TEST(a_stopped_process_is_hung_with_no_past_at_all)
{
    struct scene *scene = scene_new();
    scene->evidence.processes.is_stopped = true;
    assert_int_equal(pass(scene, 5 * SECOND_NS), ENGINE_SERVING);
    send_request(scene, small_whole);
    assert_int_equal(pass(scene, 2100 * MS), ENGINE_HUNG);
    end_request(scene, OUTCOME_CANCELLED);
    assert_int_equal(pass(scene, 100 * SECOND_NS), ENGINE_HUNG);
    scene->evidence.processes.is_stopped = false;
    assert_int_equal(pass(scene, 100 * MS), ENGINE_SERVING);
    scene_free(scene);
}

TEST(a_failed_probe_is_no_hang_during_one_long_step)
{
    struct scene *scene = warm_scene(small_stream);
    send_request(scene, (struct ask){200000, UNKNOWN, true, "m"});
    pass(scene, 6 * SECOND_NS);
    probe(scene, PROBE_FAILED);
    assert_int_equal(pass(scene, 60 * SECOND_NS), ENGINE_SERVING);
    end_request(scene, OUTCOME_OK);
    scene_free(scene);

    scene = warm_scene(small_stream);
    send_request(scene, small_stream);
    pass(scene, 6 * SECOND_NS);
    probe(scene, PROBE_FAILED);
    assert_int_equal(pass(scene, 100 * MS), ENGINE_HUNG);
    scene_free(scene);
}

static void answer_probes(struct scene *scene, int count)
{
    while (count--) {
        assert_int_equal(pass(scene, 4 * SECOND_NS), ENGINE_SERVING);
        probe(scene, PROBE_ANSWERED);
    }
}

TEST(long_whole_replies_do_not_delay_what_a_failed_probe_shows)
{
    struct scene *scene = scene_new();
    send_request(scene, small_whole);
    answer_probes(scene, 15);
    end_request(scene, OUTCOME_OK);
    send_request(scene, small_whole);
    pass(scene, 6 * SECOND_NS);
    probe(scene, PROBE_FAILED);
    assert_int_equal(pass(scene, 3 * SECOND_NS), ENGINE_HUNG);
    scene_free(scene);
}

TEST(a_long_step_is_counted_from_the_last_probe_that_answered)
{
    struct scene *scene = scene_new();
    serve(scene, small_stream, 5 * SECOND_NS, 1);
    send_request(scene, small_stream);
    answer_probes(scene, 10);
    pass(scene, 7 * SECOND_NS);
    probe(scene, PROBE_FAILED);
    assert_int_equal(pass(scene, 2 * SECOND_NS), ENGINE_SERVING);
    assert_int_equal(pass(scene, 2 * SECOND_NS), ENGINE_HUNG);
    scene_free(scene);
}

TEST(an_engine_that_was_paused_on_purpose_is_not_hung)
{
    struct scene *scene = warm_scene(small_stream);
    send_request(scene, small_stream);
    pass(scene, 3 * SECOND_NS);
    probe(scene, PROBE_PAUSED);
    scene->evidence.processes =
        (struct process_evidence){.idle_ns = 8 * SECOND_NS, .is_idle_sure = true};
    assert_int_equal(pass(scene, 100 * SECOND_NS), ENGINE_SILENT);
    scene_free(scene);
}

TEST(idleness_is_not_sure_until_every_thread_has_been_read)
{
    struct process_evidence evidence = {0};
    struct process_reading reading = {.sweep_ns = 20 * SECOND_NS};
    for (int second = 1; second <= 20; second++) {
        assert_false(evidence.is_idle_sure);
        process_evidence_update(&evidence, &reading.usage, &reading, SECOND_NS);
    }
    assert_true(evidence.is_idle_sure);
    reading.waits_for_io = true;
    process_evidence_update(&evidence, &reading.usage, &reading, SECOND_NS);
    assert_true(evidence.is_computing && !evidence.idle_ns);
}

TEST(using_a_cpu_earns_time_and_using_none_shows_a_hang)
{
    struct scene *scene = warm_scene(small_stream);
    scene->evidence.processes.is_computing = true;
    send_request(scene, small_stream);
    assert_int_equal(pass(scene, 59 * SECOND_NS), ENGINE_SERVING);
    assert_int_equal(pass(scene, 2 * SECOND_NS), ENGINE_SILENT);
    scene->evidence.processes = (struct process_evidence){.idle_ns = 8 * SECOND_NS};
    assert_int_equal(pass(scene, 100 * MS), ENGINE_SILENT);
    scene->evidence.processes.is_idle_sure = true;
    assert_int_equal(pass(scene, 100 * MS), ENGINE_HUNG);
    scene_free(scene);
}

/* The questions in 100 s, once the limits have been asked. */
static int count_questions(const char *name, struct needs needs, bool is_quiet)
{
    const struct engine *engine = engine_of_record(&(struct record){.engine.kind = name});
    struct engine_facts facts = facts_unknown();
    struct schedule schedule;
    int count = 0;
    facts.offers_load[0] = true;
    schedule_init(&schedule, &engine->routes, is_quiet);
    for (int64_t now_ns = SECOND_NS; now_ns < 101 * SECOND_NS; now_ns += 10 * MS) {
        struct engine_question question = schedule_next(&schedule, needs, now_ns);
        if (question.topic)
            schedule_note_answer(&schedule, question, 200, &facts, 1000, now_ns);
        count += question.topic && question.topic != TOPIC_LIMITS;
    }
    return count;
}

TEST(an_idle_engine_is_asked_nothing_and_a_busy_one_once_a_second)
{
    const struct needs busy = {.is_busy = true};
    assert_int_equal(count_questions("vLLM", (struct needs){0}, true), 0);
    assert_int_equal(count_questions("vLLM", busy, true), 99);
    assert_int_equal(count_questions("llama.cpp", busy, false), 50);
    assert_in_range(count_questions("vLLM", busy, false), 19, 20);
    const struct needs shared = {.is_busy = true, .is_shared = true};
    assert_in_range(count_questions("vLLM", shared, false), 58, 60);
}

TEST(a_large_answer_is_asked_for_less_often)
{
    const struct needs busy = {.is_busy = true};
    struct engine_facts facts = facts_unknown();
    struct schedule schedule;
    schedule_init(&schedule, &vllm_engine.routes, true);
    schedule.next_limit = MAX_LIMIT_ROUTES;
    schedule.offers_load[0] = true;
    struct engine_question question = schedule_next(&schedule, busy, SECOND_NS);
    schedule_note_answer(&schedule, question, 200, &facts, 96 * KIB, SECOND_NS);
    assert_int_equal(schedule_next(&schedule, busy, 2400 * MS).topic, TOPIC_NONE);
    assert_int_equal(schedule_next(&schedule, busy, 2500 * MS).topic, TOPIC_LOAD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(silence_takes_ten_seconds_however_good_the_past_was),
        cmocka_unit_test(silence_goes_on_across_clients_that_give_up),
        cmocka_unit_test(time_without_requests_is_no_silence),
        cmocka_unit_test(a_client_that_does_not_read_is_no_silence),
        cmocka_unit_test(long_work_stays_serving),
        cmocka_unit_test(a_lone_whole_reply_may_run_to_its_limit),
        cmocka_unit_test(a_model_may_have_been_unloaded_after_a_pause),
        cmocka_unit_test(one_freeze_does_not_hide_the_next),
        cmocka_unit_test(a_stopped_process_is_hung_with_no_past_at_all),
        cmocka_unit_test(a_failed_probe_is_no_hang_during_one_long_step),
        cmocka_unit_test(long_whole_replies_do_not_delay_what_a_failed_probe_shows),
        cmocka_unit_test(a_long_step_is_counted_from_the_last_probe_that_answered),
        cmocka_unit_test(an_engine_that_was_paused_on_purpose_is_not_hung),
        cmocka_unit_test(idleness_is_not_sure_until_every_thread_has_been_read),
        cmocka_unit_test(using_a_cpu_earns_time_and_using_none_shows_a_hang),
        cmocka_unit_test(an_idle_engine_is_asked_nothing_and_a_busy_one_once_a_second),
        cmocka_unit_test(a_large_answer_is_asked_for_less_often),
    };
    return cmocka_run_group_tests_name("liveness", tests, NULL, NULL);
}

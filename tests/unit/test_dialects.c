/* Parts of the dialects that no fixture has. JSON is written with ' for ", and ` for \". */
#include "replay_checks.h"
#include "unit.h"

static struct replay replay;

static int set_up(void **state UNUSED)
{
    replay = (struct replay){0};
    return 0;
}

static int tear_down(void **state UNUSED)
{
    replay_fini(&replay);
    return 0;
}

static struct buf requoted(const char *json)
{
    struct buf out = BUF(GIB);
    for (; *json; json++)
        buf_add(&out, *json == '\''  ? TEXT("\"")
                      : *json == '`' ? TEXT("\\\"")
                                     : (struct text){json, 1});
    return out;
}

/* With no content type, the request decides whether the reply is read as a stream. */
static const struct record *run(const char *path, const char *request, const char *response)
{
    struct buf request_body = requoted(request), response_body = requoted(response);
    replay_fini(&replay);
    replay = replay_run(&(struct script){
        .path = text_of(path),
        .request = buf_text(&request_body),
        .status = 200,
        .response = buf_text(&response_body),
        .config = {.capture_content = true, .max_content_bytes = KIB},
        .splits.max_bytes = 7,
        .read_gap_ns = MILLISECOND_NS,
    });
    check_telemetry(&replay);
    buf_fini(&request_body);
    buf_fini(&response_body);
    return replay.record;
}

static void assert_json(const char *found, const char *expected)
{
    struct buf spelled = requoted(expected);
    assert_string_equal(found, buf_string(&spelled));
    buf_fini(&spelled);
}

#define STREAM "{'stream':true}"
#define CALL "{'type':'tool_call','id':'c','name':'f','arguments':'{`a`:1}'}"
#define REPLY(part, reason) "[{'role':'assistant','parts':[" part "],'finish_reason':'" reason "'}]"

TEST(streamed_tool_call_is_output_and_is_put_together)
{
    static const char *const cases[][2] = {
        {"/v1/chat/completions",
         "data: {'choices':[{'delta':{'role':'assistant','content':''}}]}\n\n"
         "data: {'choices':[{'delta':{"
         "'tool_calls':[{'index':0,'id':'c','function':{'name':'f','arguments':'{`a`'}}]}}]}\n\n"
         "data: {'choices':[{'delta':{"
         "'tool_calls':[{'index':0,'function':{'arguments':':1}'}}]}}]}\n\n"},
        {"/v1/messages",
         "data: {'type':'content_block_start','index':1,"
         "'content_block':{'type':'tool_use','id':'c','name':'f','input':{}}}\n\n"
         "data: {'type':'content_block_delta','index':1,'delta':{'partial_json':'{`a`'}}\n\n"
         "data: {'type':'content_block_delta','index':1,'delta':{'partial_json':':1}'}}\n\n"},
        {"/v1/responses",
         "data: {'type':'response.function_call_arguments.delta','delta':'{`a`'}\n\n"
         "data: {'type':'response.function_call_arguments.delta','delta':':1}'}\n\n"
         "data: {'type':'response.completed','response':{'output':"
         "[{'type':'function_call','call_id':'c','name':'f','arguments':'{`a`:1}'}]}}\n\n"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        assert_int_equal(run(cases[i][0], STREAM, cases[i][1])->output_chunks, 2);
        assert_json(replay.group->content.output_messages,
                    replay.record->outcome == OUTCOME_OK ? REPLY(CALL, "") : REPLY(CALL, "error"));
    }
}

TEST(reasoning_is_output_and_is_kept_once)
{
    static const char *const cases[][2] = {
        {"/v1/chat/completions",
         "data: {'choices':[{'delta':{'reasoning':'hm','reasoning_content':'hm'}}]}\n\n"},
        {"/v1/messages", "data: {'type':'content_block_delta','delta':{'thinking':'hm'}}\n\n"},
        {"/v1/responses", "data: {'type':'response.reasoning_text.delta','delta':'hm'}\n\n"},
        {"/api/chat", "{'message':{'content':'','thinking':'hm'}}\n"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        assert_int_not_equal(record_ttft_ns(run(cases[i][0], STREAM, cases[i][1])), UNKNOWN);
        assert_json(replay.group->content.output_messages,
                    REPLY("{'type':'reasoning','content':'hm'}", "error"));
    }
}

TEST(error_inside_a_200_is_named)
{
    static const char *const cases[][3] = {
        {"/v1/messages", STREAM, "data: {'type':'error','error':{'type':'busy'}}\n\n"},
        {"/v1/responses", STREAM, "data: {'type':'error','code':'busy'}\n\n"},
        {"/v1/responses", STREAM,
         "data: {'type':'response.failed','response':{'error':{'code':'busy'}}}\n\n"},
        {"/v1/responses", "{}", "{'status':'failed','error':{'code':'busy'}}"},
        {"/completion", STREAM, "data: {'error':{'type':'not a name','code':'busy'}}\n\n"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        assert_int_equal(run(cases[i][0], cases[i][1], cases[i][2])->outcome, OUTCOME_ERROR);
        assert_text(replay.record->error, "the engine reported an error: busy");
    }
}

TEST(counts_that_cannot_be_true_are_unknown)
{
    const struct record *record =
        run("/api/chat", "{}", "{'done':true,'prompt_eval_count':0,'eval_count':0}");
    assert_true(record->tokens.input == UNKNOWN && record->tokens.output == UNKNOWN);
    record = run("/v1/completions", "{}",
                 "{'usage':{'prompt_tokens':3,'completion_tokens':-2,"
                 "'prompt_tokens_details':{'cached_tokens':4}}}");
    assert_true(record->tokens.input == 3 && record->tokens.cached == UNKNOWN);
    assert_int_equal(record->tokens.output, UNKNOWN);
    record = run("/v1/messages", STREAM,
                 "data: {'type':'message_start','message':"
                 "{'usage':{'input_tokens':9,'output_tokens':1}}}\n\n");
    assert_true(record->tokens.input == UNKNOWN && record->tokens.output == UNKNOWN);
}

TEST(lone_usage_on_the_last_choice_is_the_total)
{
    const struct record *record =
        run("/v1/completions", "{'stream':true,'n':2}",
            "data: {'choices':[{'index':0,'text':'a','finish_reason':'stop'}]}\n\n"
            "data: {'choices':[{'index':1,'text':'b','finish_reason':'stop'}],"
            "'usage':{'prompt_tokens':3,'completion_tokens':2}}\n\n"
            "data: [DONE]\n\n");
    assert_true(record->tokens.input == 3 && record->tokens.output == 2);
}

TEST(llama_cpp_batch_is_summed_and_progress_ends_the_queue)
{
    const struct record *record =
        run("/completion", "{'prompt':['a','b']}",
            "[{'index':0,'stop':true,'tokens_evaluated':2,'tokens_predicted':3},"
            "{'index':1,'stop':true,'tokens_evaluated':4,'tokens_predicted':5}]");
    assert_true(record->tokens.input == 6 && record->tokens.output == 8);
    record = run("/completion", STREAM,
                 "data: {'content':'','tokens':[0],'prompt_progress':{}}\n\n"
                 "data: {'content':'a'}\n\n");
    assert_in_range(record->engine_start_ns, record->dispatch_ns, record->first_output_ns - 1);
    assert_int_equal(record->output_chunks, 1);
}

TEST(prompt_keeps_tool_turns_and_leaves_out_media)
{
    run("/v1/chat/completions",
        "{'messages':[{'role':'user','content':[{'type':'image_url','image_url':{'url':'u'}}]},"
        "{'role':'assistant','tool_calls':"
        "[{'id':'c','function':{'name':'f','arguments':'{`a`:1}'}}]},"
        "{'role':'tool','tool_call_id':'c','content':'data:image/png;base64,QUJD= ok'}]}",
        "{}");
    assert_json(replay.group->content.input_messages,
                "[{'role':'user','parts':[{'type':'image_url','omitted':true}]},"
                "{'role':'assistant','parts':[" CALL "]},"
                "{'role':'tool','parts':[{'type':'tool_call_response','id':'c',"
                "'response':'data:image/png;base64, ok'}]}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(streamed_tool_call_is_output_and_is_put_together, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(reasoning_is_output_and_is_kept_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(error_inside_a_200_is_named, set_up, tear_down),
        cmocka_unit_test_setup_teardown(counts_that_cannot_be_true_are_unknown, set_up, tear_down),
        cmocka_unit_test_setup_teardown(lone_usage_on_the_last_choice_is_the_total, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(llama_cpp_batch_is_summed_and_progress_ends_the_queue,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(prompt_keeps_tool_turns_and_leaves_out_media, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

static struct token_counts counts_of_response(const char *id, int cached)
{
    char reply[KIB];
    snprintf(reply, sizeof(reply),
             "{'id':'%s','status':'completed','usage':{'input_tokens':9,'output_tokens':2,"
             "'input_tokens_details':{'cached_tokens':%d},"
             "'output_tokens_details':{'reasoning_tokens':0}}}",
             id, cached);
    return run("/v1/responses", "{}", reply)->tokens;
}

TEST(zeros_that_ollama_fills_in_are_unknown)
{
    assert_int_equal(counts_of_response("resp_744395", 0).cached, UNKNOWN);
    assert_int_equal(counts_of_response("resp_744395", 0).reasoning, UNKNOWN);
    assert_int_equal(counts_of_response("resp_7", 0).cached, UNKNOWN);
    assert_int_equal(counts_of_response("resp_744395", 8).cached, 8);
    assert_int_equal(counts_of_response("resp_a744395b0c1d2e3f", 0).cached, 0);
    assert_int_equal(counts_of_response("resp_a744395b0c1d2e3f", 0).reasoning, 0);
}

#define CHAT_WITH(message, usage)                                                   \
    "{'choices':[{'message':{" message "},'finish_reason':'stop'}],'usage':{" usage \
    ",'prompt_tokens':9,'completion_tokens':2}}"

static struct token_counts counts_of_chat(const char *reply)
{
    return run("/v1/chat/completions", "{}", reply)->tokens;
}

#define WITH_IMAGE "'prompt_tokens_details':{'cached_tokens':0,'image_tokens':4}"

TEST(zero_that_sglang_puts_beside_a_count_of_images_is_unknown)
{
    const char *from_sglang = CHAT_WITH("'content':'a'", "'reasoning_tokens':0," WITH_IMAGE);
    assert_int_equal(counts_of_chat(from_sglang).cached, UNKNOWN);
    assert_int_equal(counts_of_chat(CHAT_WITH("'content':'a'", WITH_IMAGE)).cached, 0);
}

TEST(zero_reasoning_tokens_in_a_reply_with_reasoning_are_unknown)
{
    const char *reasoned = CHAT_WITH("'reasoning_content':'a'", "'reasoning_tokens':0");
    assert_int_equal(counts_of_chat(reasoned).reasoning, UNKNOWN);
    assert_int_equal(counts_of_chat(CHAT_WITH("'content':'a'", "'reasoning_tokens':0")).reasoning,
                     0);
}

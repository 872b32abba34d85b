/* What the fixtures do not show: edits, endings, odd orders and large bodies. */
#include "record/spans.h"
#include "replay_checks.h"
#include "unit.h"

#define TOKEN "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}"
#define FINISH "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}"
#define USAGE "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":5,\"completion_tokens\":2}}"
#define VLLM_TOKEN "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}],\"prompt_token_ids\":null}"
#define FINGERPRINT ",\"system_fingerprint\":\"v\"}"
#define STAMPED_FINISH "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]" FINGERPRINT
#define STAMPED_USAGE \
    "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":5,\"completion_tokens\":2}" FINGERPRINT
#define ERROR "data: {\"error\":{\"type\":\"overloaded\",\"message\":\"secret\"}}"
#define FAILED "the engine reported an error: "
#define DONE "data: [DONE]"

static struct script chat_stream(const char *response)
{
    return (struct script){
        .path = TEXT("/v1/chat/completions"),
        .request = TEXT("{\"stream\":true,\"messages\":[{\"role\":\"user\",\"content\":\"hi\"}]}"),
        .status = 200,
        .headers = TEXT("content-type: text/event-stream"),
        .response = text_of(response),
        .config.max_content_bytes = KIB,
        .read_gap_ns = MILLISECOND_NS,
    };
}

static struct replay run_at_every_split(struct script script)
{
    struct replay whole = replay_run(&script);
    check_traffic(&script, &whole);
    check_telemetry(&whole);
    for (size_t at = 0; at < script.response.len; at++) {
        script.splits = (struct splits){.first_bytes = at, .max_bytes = at == 0};
        struct replay split = replay_run(&script);
        check_same_findings(&whole, &split);
        replay_fini(&split);
    }
    return whole;
}

TEST(requested_usage_is_counted_and_hidden)
{
    static const char *const cases[][2] = {
        {TOKEN "\n\n: hi\n\n" USAGE "\n\n" DONE "\n\n", TOKEN "\n\n: hi\n\n" DONE "\n\n"},
        {TOKEN "\r\n\r\n" USAGE "\r\n\r\n" DONE "\r\n\r\n", TOKEN "\r\n\r\n" DONE "\r\n\r\n"},
        {FINISH "\r\rid: 2\r" USAGE "\r\r" DONE, FINISH "\r\r" DONE},
        {VLLM_TOKEN "\n\n" FINISH "\n\n" STAMPED_USAGE "\n\n" DONE,
         VLLM_TOKEN "\n\n" STAMPED_FINISH "\n\n" DONE},
        {VLLM_TOKEN "\n\n" FINISH "\n\n" USAGE "\n\n" DONE, VLLM_TOKEN "\n\n" FINISH "\n\n" DONE},
        {VLLM_TOKEN "\n\n" FINISH "\n\n: hi\n\n" STAMPED_USAGE "\n\n",
         VLLM_TOKEN "\n\n" FINISH "\n\n: hi\n\n"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct script script = chat_stream(cases[i][0]);
        script.config.request_usage = true;
        struct replay replay = run_at_every_split(script);
        assert_text(buf_text(&replay.relayed), cases[i][1]);
        assert_int_equal(replay.record->tokens.input, 5);
        assert_int_equal(replay.record->tokens.output, 2);
        replay_fini(&replay);
    }
}

TEST(usage_that_the_client_asked_for_is_relayed)
{
    struct script script = chat_stream(USAGE "\n\n" DONE "\n\n");
    script.config.request_usage = true;
    script.request = TEXT("{\"stream\":true,\"stream_options\":{\"include_usage\":true}}");
    struct replay replay = run_at_every_split(script);
    assert_text(buf_text(&replay.relayed), script.response.data);
    replay_fini(&replay);
}

TEST(outcome_follows_what_the_stream_said)
{
    static const struct {
        const char *response;
        bool client_leaves;
        enum outcome outcome;
    } cases[] = {
        {TOKEN "\n\n" FINISH "\n\n", false, OUTCOME_OK},
        {TOKEN "\n\n" DONE "\n\n", false, OUTCOME_ERROR},
        {TOKEN "\n\n" FINISH "\n\n" DONE, false, OUTCOME_OK},
        {TOKEN "\n\n" FINISH "\n\n", true, OUTCOME_OK},
        {TOKEN "\n\n" FINISH "\n\n" DONE "\n\n" ERROR "\n\n" TOKEN "\n\n", false, OUTCOME_OK},
        {TOKEN "\n\n", true, OUTCOME_CANCELLED},
        {TOKEN "\n\n", false, OUTCOME_ERROR},
        {TOKEN "\n\n" ERROR "\n\n" DONE "\n\n", false, OUTCOME_ERROR},
        {TOKEN "\n\n" FINISH "\n\nevent: error\ndata: {}\n", false, OUTCOME_ERROR},
        {"data: {\"choices\":[{\"delta\":{\"content\":\"\\n\\ndata: [DONE]\\n\\n\"}}]}\n\n", false,
         OUTCOME_ERROR},
        {"data: {\"choices\":[{\"delta\":{\"content\":\"\\\"error\\\":{}\"}}]}\n\n" FINISH, false,
         OUTCOME_OK},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct script script = chat_stream(cases[i].response);
        script.client_leaves = cases[i].client_leaves;
        struct replay replay = run_at_every_split(script);
        assert_int_equal(replay.record->outcome, cases[i].outcome);
        assert_int_equal(replay.record->output_chunks, 1);
        replay_fini(&replay);
    }
}

TEST(error_message_is_kept_only_with_content)
{
    for (int capture = 0; capture <= 1; capture++) {
        struct script script = chat_stream(ERROR "\n\n");
        script.config.capture_content = capture;
        struct replay replay = run_at_every_split(script);
        assert_text(replay.record->error, FAILED "overloaded");
        if (capture)
            assert_string_equal(replay.group->content.error_message, "secret");
        else
            assert_null(replay.group->content.error_message);
        assert_int_equal(replay.group->content.input_messages != NULL, capture);
        replay_fini(&replay);
    }
}

TEST(captured_content_is_joined_and_cut_at_its_limit)
{
    struct script script = chat_stream(TOKEN "\n\n" TOKEN "\n\n" TOKEN "\n\n" FINISH "\n\n");
    script.config = (struct observer_config){.capture_content = true, .max_content_bytes = 2};
    struct replay replay = run_at_every_split(script);
    assert_string_equal(replay.group->content.output_messages,
                        "[{\"role\":\"assistant\",\"parts\":[{\"type\":\"text\",\"content\":\"aa\","
                        "\"truncated\":true}"
                        "],\"finish_reason\":\"stop\"}]");
    assert_true(replay.group->content.truncated);
    replay_fini(&replay);
}

TEST(compressed_reply_is_relayed_unread)
{
    struct script script = chat_stream(ERROR "\n\n" USAGE "\n\n");
    script.headers = TEXT("content-type: text/event-stream\ncontent-encoding: gzip");
    script.config.request_usage = true;
    struct replay replay = run_at_every_split(script);
    assert_false(replay.edited);
    assert_int_equal(replay.record->outcome, OUTCOME_OK);
    assert_int_equal(replay.record->output_chunks, UNKNOWN);
    replay_fini(&replay);
}

TEST(decode_spans_are_capped)
{
    struct buf response = BUF(GIB);
    for (int index = 0; index < 2000; index++)
        buf_printf(&response, "data: {\"choices\":[{\"index\":%d,\"text\":\"a\"}]}\n\n", index);
    buf_puts(&response, DONE "\n\n");
    struct script script = chat_stream(buf_string(&response));
    script.splits.max_bytes = 100;
    struct replay replay = replay_run(&script);
    check_telemetry(&replay);
    assert_int_equal(replay.record->choice_count, 2000);
    assert_int_equal(replay.group->span_count, 3 + MAX_DECODE_SPANS);
    replay_fini(&replay);
    buf_fini(&response);
}

TEST(megabytes_in_request_and_event_still_give_the_record)
{
    struct buf request = BUF(GIB), response = BUF(GIB);
    buf_puts(&request, "{\"messages\":[{\"image\":\"");
    add_repeated(&request, "QUJDREVGR0hJSktM", 4 * MIB / 16);
    buf_puts(&request, "\"}],\"model\":\"vision\",\"stream\":true}");
    buf_puts(&response, "data: {\"choices\":[{\"delta\":{\"content\":\"");
    add_repeated(&response, "sixteen bytes.\\n", 4 * MIB / 16);
    buf_puts(&response, "\"},\"finish_reason\":\"length\"}]}\n\n" USAGE "\n\n");

    struct script script = chat_stream(buf_string(&response));
    script.request = buf_text(&request);
    script.config.request_usage = true;
    script.splits.max_bytes = 64 * KIB;
    struct replay replay = replay_run(&script);
    check_traffic(&script, &replay);
    assert_int_equal(replay.relayed.len, response.len - strlen(USAGE "\n\n"));
    assert_text(replay.record->model, "vision");
    assert_text(record_finish_reason(replay.record), "length");
    assert_int_equal(replay.record->tokens.output, 2);
    replay_fini(&replay);
    buf_fini(&request);
    buf_fini(&response);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requested_usage_is_counted_and_hidden),
        cmocka_unit_test(usage_that_the_client_asked_for_is_relayed),
        cmocka_unit_test(outcome_follows_what_the_stream_said),
        cmocka_unit_test(error_message_is_kept_only_with_content),
        cmocka_unit_test(captured_content_is_joined_and_cut_at_its_limit),
        cmocka_unit_test(compressed_reply_is_relayed_unread),
        cmocka_unit_test(decode_spans_are_capped),
        cmocka_unit_test(megabytes_in_request_and_event_still_give_the_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

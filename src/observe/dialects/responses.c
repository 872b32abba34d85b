/* OpenAI Responses. */
#include "dialect.h"

enum {
    MAX_TYPE_BYTES = 96
};

/* Ollama's ids hold a random number below a million. */
static bool may_be_from_ollama(struct text id)
{
    int64_t number;
    return text_is(text_split(&id, '_'), "resp") && text_to_int(id, &number) && number < 1000000;
}

void responses_read_usage(struct reading *reading, struct text usage)
{
    struct token_counts *tokens = &reading->record->tokens;
    struct text input_tokens, output_tokens, input_tokens_details, output_tokens_details;
    SKIM_FIELDS(usage, SKIM(input_tokens), SKIM(output_tokens), SKIM(input_tokens_details),
                SKIM(output_tokens_details));
    if (usage.data && !input_tokens.data && tokens->input == UNKNOWN)
        *tokens = openai_parse_usage(usage); /* SGLang 0.5 uses chat's names here */
    reading_count(&tokens->input, input_tokens);
    reading_count(&tokens->output, output_tokens);
    reading_count(&tokens->cached, skim_member(input_tokens_details, "cached_tokens"));
    reading_count(&tokens->reasoning, skim_member(output_tokens_details, "reasoning_tokens"));
    /* Ollama fills in both details with 0, when it has not counted them. */
    if (may_be_from_ollama(reading->record->response_id)) {
        reading_forget_zero(&tokens->cached);
        reading_forget_zero(&tokens->reasoning);
    }
}

/* Only for the transcript: a stream's text has already come as deltas. */
static void capture_item(struct reading *reading, struct text item)
{
    struct tool_call_piece call = {.index = UNKNOWN};
    struct text type, content, part;
    SKIM_FIELDS(item, SKIM(type), SKIM(content), SKIM_AS("call_id", call.id),
                SKIM_AS("name", call.name), SKIM_AS("arguments", call.arguments));
    if (call.name.data)
        transcript_add_tool_call(reading->transcript, 0, &call);
    if (reading->streamed)
        return;
    if (call.name.data)
        transcript_place_tool_call(reading->transcript);
    enum output_kind kind = skim_string_is(type, "reasoning") ? OUTPUT_REASONING : OUTPUT_TEXT;
    for (struct skim_cursor parts = skim_array(content); skim_next_element(&parts, &part);) {
        transcript_end_part(reading->transcript);
        transcript_add(reading->transcript, 0, kind, skim_member(part, "text"));
    }
}

static void read_final_response(struct reading *reading, struct text response)
{
    struct text id, model, status, incomplete_details, output, usage, metrics, error, background,
        item;
    if (!SKIM_FIELDS(response, SKIM(id), SKIM(model), SKIM(status), SKIM(incomplete_details),
                     SKIM(output), SKIM(usage), SKIM(metrics), SKIM(error), SKIM(background)))
        return;
    reading_identify(reading, id, model);
    responses_read_usage(reading, usage);
    vllm_read_metrics(reading, metrics);
    struct skim_cursor items = skim_array(reading->transcript ? output : NO_TEXT);
    while (skim_next_element(&items, &item))
        capture_item(reading, item);
    items = skim_array(reading->digests_reply && !reading->streamed ? output : NO_TEXT);
    while (skim_next_element(&items, &item))
        reply_digest_add_message(&reading->digest, item);

    struct text reason = skim_member(incomplete_details, "reason");
    bool is_under_way = skim_string_is(status, "queued") || skim_string_is(status, "in_progress");
    if (reading->streamed || (status.data && !is_under_way)) {
        reading_finish(reading, 0, reason.data ? reason : status);
    } else if (skim_string_is(status, "queued") || skim_is_true(background)) {
        /* A background request succeeds by being accepted. */
        reading->record->generated_nothing = true;
        reading_finish(reading, 0, NO_TEXT);
    }
    if (error.data || skim_string_is(status, "failed") || skim_string_is(status, "cancelled"))
        reading_fail(reading, response);
}

static void read_delta(struct reading *reading, struct text type, struct text delta)
{
    if (text_is(type, "response.output_text.delta") || text_is(type, "response.refusal.delta"))
        reading_output(reading, 0, OUTPUT_TEXT, delta);
    else if (text_starts_with(type, TEXT("response.reasoning")))
        reading_output(reading, 0, OUTPUT_REASONING, delta);
    else if (skim_has_content(delta))
        reading_count_tool_output(reading, 0, delta);
}

static void read_document(struct reading *reading, struct text document)
{
    if (!reading->streamed) {
        read_final_response(reading, document);
        return;
    }
    struct text type, delta, response, error, id, model;
    SKIM_FIELDS(document, SKIM(type), SKIM(delta), SKIM(response), SKIM(error));
    char decoded[MAX_TYPE_BYTES];
    struct text name = {decoded, skim_decode(type, decoded, sizeof(decoded))};

    if (error.data || text_is(name, "error")) {
        reading_fail(reading, document);
    } else if (text_ends_with(name, TEXT(".delta"))) {
        read_delta(reading, name, delta);
    } else if (text_is(name, "response.output_item.added")) {
        reading_opening(reading);
        transcript_end_part(reading->transcript);
        if (skim_member(skim_member(document, "item"), "name").data)
            transcript_place_tool_call(reading->transcript);
    } else if (text_is(name, "response.content_part.added")) {
        transcript_end_part(reading->transcript);
    } else if (text_is(name, "response.created")) {
        SKIM_FIELDS(response, SKIM(id), SKIM(model));
        reading_identify(reading, id, model);
    } else if (text_is(name, "response.completed") || text_is(name, "response.incomplete")) {
        struct text timings = skim_member(document, "timings");
        if (timings.data)
            llama_cpp_read_timings(reading, 0, timings);
        read_final_response(reading, response);
        reading->end_mark = true;
    } else if (text_is(name, "response.failed")) {
        read_final_response(reading, response);
        reading_fail(reading, response);
        reading->end_mark = true;
    }
}

const struct dialect responses_dialect = {
    .read_document = read_document,
    .stream_framing = FRAMING_SSE,
};

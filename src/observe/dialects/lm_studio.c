/* LM Studio's /api/v1/chat. It gives no finish reason, so the statistics mark the end. */
#include "dialect.h"

static void read_item(struct reading *reading, struct text item)
{
    struct tool_call_piece call = {.index = UNKNOWN};
    struct text type, content;
    SKIM_FIELDS(item, SKIM(type), SKIM(content), SKIM_AS("tool", call.name),
                SKIM_AS("arguments", call.arguments));
    if (skim_string_is(type, "message") || skim_string_is(type, "message.delta"))
        reading_output(reading, 0, OUTPUT_TEXT, content);
    else if (skim_string_is(type, "reasoning") || skim_string_is(type, "reasoning.delta"))
        reading_output(reading, 0, OUTPUT_REASONING, content);
    else if (skim_string_is(type, "tool_call") || skim_string_is(type, "tool_call.arguments"))
        reading_tool_call(reading, 0, &call);
    /* LM Studio runs the tool and goes on, so after any tool call the wire gives no time per token.
     */
    reading->pacing.began_with_tool_call |= call.name.data != NULL;
}

static void read_result(struct reading *reading, struct text result)
{
    struct record *record = reading->record;
    struct text response_id, model_instance_id, output, stats, item;
    SKIM_FIELDS(result, SKIM(response_id), SKIM(model_instance_id), SKIM(output), SKIM(stats));
    reading_identify(reading, response_id, model_instance_id);
    struct skim_cursor items = skim_array(reading->streamed ? NO_TEXT : output);
    while (skim_next_element(&items, &item))
        read_item(reading, item);

    struct text input_tokens, total_output_tokens, reasoning_output_tokens, prefill, load;
    if (!SKIM_FIELDS(stats, SKIM(input_tokens), SKIM(total_output_tokens),
                     SKIM(reasoning_output_tokens), SKIM_AS("time_to_first_token_seconds", prefill),
                     SKIM_AS("model_load_time_seconds", load)))
        return;
    reading_count(&record->tokens.input, input_tokens);
    reading_count(&record->tokens.output, total_output_tokens);
    reading_count(&record->tokens.reasoning, reasoning_output_tokens);
    reading_duration(&record->reported.load_ns, load, SECOND_NS);
    reading_duration(&record->reported.prefill_ns, prefill, SECOND_NS);
    reading_finish(reading, 0, NO_TEXT);
    reading->end_mark = true;
}

static void read_document(struct reading *reading, struct text document)
{
    struct text type, result, error;
    SKIM_FIELDS(document, SKIM(type), SKIM(result), SKIM(error));
    if (error.data)
        reading_fail(reading, document);
    else if (!reading->streamed || skim_string_is(type, "chat.end"))
        read_result(reading, reading->streamed ? result : document);
    else if (skim_string_is(type, "prompt_processing.start"))
        llama_cpp_note_progress(reading);
    else
        read_item(reading, document);
}

const struct dialect lm_studio_dialect = {
    .read_document = read_document,
    .stream_framing = FRAMING_SSE,
};

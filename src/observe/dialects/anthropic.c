/* Anthropic Messages. Its input_tokens leaves out what was read from or written to the cache. */
#include "dialect.h"

static int64_t or_zero(int64_t count)
{
    return count == UNKNOWN ? 0 : count;
}

static void read_usage(struct reading *reading, struct text usage, bool is_final)
{
    struct token_counts *tokens = &reading->record->tokens;
    struct text input_tokens, output_tokens, cache_read, cache_creation;
    SKIM_FIELDS(usage, SKIM(input_tokens), SKIM(output_tokens),
                SKIM_AS("cache_read_input_tokens", cache_read),
                SKIM_AS("cache_creation_input_tokens", cache_creation));

    int64_t uncached = UNKNOWN;
    if (tokens->input != UNKNOWN)
        uncached = tokens->input - or_zero(tokens->cached) - or_zero(tokens->cache_written);
    int64_t from_cache = or_zero(tokens->cached) + or_zero(tokens->cache_written);
    reading_count(&uncached, input_tokens);
    reading_count(&tokens->cached, cache_read);
    reading_count(&tokens->cache_written, cache_creation);
    /* An input count of zero is usually a placeholder, but it is real if the cache's counts have
     * just grown. */
    if (skim_count(input_tokens) == 0 &&
        or_zero(tokens->cached) + or_zero(tokens->cache_written) > from_cache)
        uncached = 0;
    if (uncached != UNKNOWN)
        tokens->input = uncached + or_zero(tokens->cached) + or_zero(tokens->cache_written);

    /* The opening output count is a placeholder. So is Ollama's opening input count, which has
     * no cache figure beside it. */
    if (is_final)
        reading_count(&tokens->output, output_tokens);
    reading->input_unconfirmed = !is_final && tokens->cached == UNKNOWN;
}

/* A whole block, the start of one, or a delta to one. */
static void read_block(struct reading *reading, int64_t index, struct text block)
{
    struct tool_call_piece call = {.index = index};
    struct text text, thinking, input, partial_json;
    SKIM_FIELDS(block, SKIM(text), SKIM(thinking), SKIM_AS("id", call.id),
                SKIM_AS("name", call.name), SKIM(input), SKIM(partial_json));
    reading_output(reading, 0, OUTPUT_REASONING, thinking);
    reading_output(reading, 0, OUTPUT_TEXT, text);
    if (call.name.data)
        transcript_place_tool_call(reading->transcript);
    call.arguments = skim_has_content(input) ? input : partial_json;
    if (skim_has_content(call.arguments))
        reading_tool_call(reading, 0, &call);
    else if (call.name.data)
        transcript_add_tool_call(reading->transcript, 0, &call);
}

static void read_message(struct reading *reading, struct text message)
{
    struct text id, model, content, stop_reason, usage, block;
    SKIM_FIELDS(message, SKIM(id), SKIM(model), SKIM(content), SKIM(stop_reason), SKIM(usage));
    reading_identify(reading, id, model);
    for (struct skim_cursor blocks = skim_array(content); skim_next_element(&blocks, &block);) {
        transcript_end_part(reading->transcript);
        read_block(reading, UNKNOWN, block);
    }
    read_usage(reading, usage, !reading->streamed);
    if (stop_reason.data)
        reading_finish(reading, 0, stop_reason);
}

static void read_document(struct reading *reading, struct text document)
{
    struct text type, index, message, content_block, delta, usage, error;
    SKIM_FIELDS(document, SKIM(type), SKIM(index), SKIM(message), SKIM(content_block), SKIM(delta),
                SKIM(usage), SKIM(error));
    if (error.data || skim_string_is(type, "error")) {
        reading_fail(reading, document);
    } else if (!reading->streamed) {
        read_message(reading, document);
    } else if (skim_string_is(type, "content_block_delta")) {
        read_block(reading, reading_index(index), delta);
    } else if (skim_string_is(type, "content_block_start")) {
        reading_opening(reading);
        transcript_end_part(reading->transcript);
        read_block(reading, reading_index(index), content_block);
    } else if (skim_string_is(type, "message_start")) {
        reading_opening(reading);
        read_message(reading, message);
    } else if (skim_string_is(type, "message_delta")) {
        struct text stop_reason = skim_member(delta, "stop_reason");
        read_usage(reading, usage, true);
        if (stop_reason.data)
            reading_finish(reading, 0, stop_reason);
    } else if (skim_string_is(type, "message_stop")) {
        reading->end_mark = true;
    }
}

const struct dialect anthropic_dialect = {
    .read_document = read_document,
    .stream_framing = FRAMING_SSE,
};

/* OpenAI chat and completions, and vLLM's token route, which has the same frame. */
#include "dialect.h"

static void read_tool_call(struct reading *reading, int64_t choice, struct text call)
{
    struct tool_call_piece piece;
    struct text index, function;
    SKIM_FIELDS(call, SKIM(index), SKIM_AS("id", piece.id), SKIM(function));
    SKIM_FIELDS(function, SKIM_AS("name", piece.name), SKIM_AS("arguments", piece.arguments));
    piece.index = skim_count(index);
    reading_tool_call(reading, choice, &piece);
}

/* A string, or a list of parts, of which Mistral's `thinking` ones hold a list in turn. */
static void read_content(struct reading *reading, int64_t index, struct text content)
{
    if (!skim_is_array(content)) {
        reading_output(reading, index, OUTPUT_TEXT, content);
        return;
    }
    struct text part, text, thinking, thought;
    for (struct skim_cursor parts = skim_array(content); skim_next_element(&parts, &part);) {
        SKIM_FIELDS(part, SKIM(text), SKIM(thinking));
        reading_output(reading, index, OUTPUT_TEXT, skim_is_string(part) ? part : text);
        if (skim_is_string(thinking))
            reading_output(reading, index, OUTPUT_REASONING, thinking);
        for (struct skim_cursor list = skim_array(thinking); skim_next_element(&list, &thought);)
            reading_output(reading, index, OUTPUT_REASONING, skim_member(thought, "text"));
    }
}

void openai_read_message(struct reading *reading, int64_t index, struct text message)
{
    struct text content, reasoning, reasoning_content, thinking, refusal, tool_calls, function_call;
    SKIM_FIELDS(message, SKIM(content), SKIM(reasoning), SKIM(reasoning_content), SKIM(thinking),
                SKIM(refusal), SKIM(tool_calls), SKIM(function_call));
    /* Some vLLM releases send the same text under both names. */
    if (!reasoning.data)
        reasoning = reasoning_content.data ? reasoning_content : thinking;
    reading_output(reading, index, OUTPUT_REASONING, reasoning);
    read_content(reading, index, content);
    reading_output(reading, index, OUTPUT_TEXT, refusal);

    struct text call;
    for (struct skim_cursor calls = skim_array(tool_calls); skim_next_element(&calls, &call);)
        read_tool_call(reading, index, call);
    if (skim_has_content(function_call)) {
        struct tool_call_piece piece = {0};
        SKIM_FIELDS(function_call, SKIM_AS("name", piece.name),
                    SKIM_AS("arguments", piece.arguments));
        reading_tool_call(reading, index, &piece);
    }
}

static int64_t read_choice(struct reading *reading, struct text choice, int64_t position)
{
    struct text index, delta, message, text, token_ids, finish_reason, matched_stop;
    SKIM_FIELDS(choice, SKIM(index), SKIM(delta), SKIM(message), SKIM(text), SKIM(token_ids),
                SKIM(finish_reason), SKIM(matched_stop));
    if (matched_stop.data)
        reading->record->resembled_engine = &sglang_engine;
    int64_t number = index.data ? reading_index(index) : position;
    reading_choice(reading, number);
    if (delta.data || message.data)
        openai_read_message(reading, number, delta.data ? delta : message);
    reading_output(reading, number, OUTPUT_TEXT, text);
    reading_output(reading, number, OUTPUT_TEXT, token_ids);
    if (skim_has_content(finish_reason)) /* TGI sends "" until the end */
        reading_finish(reading, number, finish_reason);
    if (message.data && number == 0)
        sglang_read_times(reading, skim_member(choice, "meta_info"));
    return number;
}

static bool counts_media(struct text details)
{
    struct text image_tokens, audio_tokens, video_tokens;
    SKIM_FIELDS(details, SKIM(image_tokens), SKIM(audio_tokens), SKIM(video_tokens));
    return skim_count(image_tokens) > 0 || skim_count(audio_tokens) > 0 ||
           skim_count(video_tokens) > 0;
}

struct token_counts openai_parse_usage(struct text usage)
{
    struct text prompt_tokens, completion_tokens, reasoning_tokens, input_details, output_details;
    SKIM_FIELDS(usage, SKIM(prompt_tokens), SKIM(completion_tokens), SKIM(reasoning_tokens),
                SKIM_AS("prompt_tokens_details", input_details),
                SKIM_AS("completion_tokens_details", output_details));
    struct token_counts counts = {
        .input = skim_count(prompt_tokens),
        .cached = skim_count(skim_member(input_details, "cached_tokens")),
        .cache_written = UNKNOWN,
        .output = skim_count(completion_tokens),
        .reasoning = skim_count(reasoning_tokens),
    };
    reading_count(&counts.reasoning, skim_member(output_details, "reasoning_tokens"));
    /* Beside a count of images or the like, SGLang puts a cached count of 0 even if it was not
     * told to report one. Only SGLang has `reasoning_tokens` at the top. */
    if (reasoning_tokens.data && counts_media(input_details))
        reading_forget_zero(&counts.cached);
    return counts.input <= 0 && counts.output <= 0 ? UNKNOWN_TOKENS : counts;
}

/* `owner` is the choice that the usage describes, or UNKNOWN for the whole request. */
static void read_usage(struct reading *reading, int64_t owner, struct text usage)
{
    struct token_counts counts = openai_parse_usage(usage);
    struct token_counts *total = &reading->record->tokens;
    if (owner == UNKNOWN || reading_expected_choices(reading) == 1)
        reading_update(&total->reasoning, counts.reasoning);
    if (owner != UNKNOWN) {
        struct choice *choice = reading_choice(reading, owner);
        reading_update(&choice->input_tokens, counts.input);
        reading_update(&choice->cached_tokens, counts.cached);
        reading_update(&choice->output_tokens, counts.output);
        return;
    }
    reading_update(&total->input, counts.input);
    reading_update(&total->output, counts.output);
    /* Over batched prompts vLLM gives one prompt's cached count beside the sum of all inputs.
     * SGLang, which alone has `reasoning_tokens` at this level, gives the sum. */
    if (reading->prompt_count == 1 || skim_member(usage, "reasoning_tokens").data)
        reading_update(&total->cached, counts.cached);
}

/* A usage event with no choices is the total, except from llama.cpp, which sends one as each
 * choice finishes. */
static int64_t owner_of_lone_usage(struct reading *reading)
{
    if (reading->last_finished != UNKNOWN &&
        (reading->finished_choices < reading->seen_choices ||
         reading->finished_choices < reading_expected_choices(reading)))
        reading->counts_are_per_choice = true;
    return reading->counts_are_per_choice ? reading->last_finished : UNKNOWN;
}

/* In a whole reply with several choices, llama.cpp reports one choice's counts as the total. */
static void forget_partial_counts(struct reading *reading)
{
    struct token_counts *tokens = &reading->record->tokens;
    tokens->output = tokens->reasoning = UNKNOWN;
    if (reading->prompt_count > 1)
        tokens->input = tokens->cached = UNKNOWN;
}

/* While it loads a model, llama-swap can stream a notice as reasoning. That begins with a rule, and
 * unlike any engine's events, its own have nothing but the text. */
static bool is_loading_notice(const struct reading *reading, struct text document)
{
    if (reading->seen_choices || !reading->streamed)
        return false;
    const struct text start = TEXT("{\"choices\":[{\"delta\":{\"reasoning_content\":\"");
    if (!text_starts_with(document, start) || !text_ends_with(document, TEXT("\"}}]}")))
        return false;
    return reading->record->load_is_unreported ||
           text_starts_with(text_after(document, start.len), TEXT("━"));
}

static void read_document(struct reading *reading, struct text document)
{
    struct text id, request_id, model, choices, usage, timings, metrics, prompt_progress, error,
        nvext, stats, system_fingerprint, metadata;
    if (is_loading_notice(reading, document)) {
        reading->record->load_is_unreported = true;
        return;
    }
    SKIM_FIELDS(document, SKIM(id), SKIM(request_id), SKIM(model), SKIM(choices), SKIM(usage),
                SKIM(timings), SKIM(metrics), SKIM(prompt_progress), SKIM(error), SKIM(nvext),
                SKIM(stats), SKIM(system_fingerprint), SKIM(metadata));
    if (error.data || (!choices.data && skim_string_is(skim_member(document, "object"), "error"))) {
        reading_fail(reading, document);
        return;
    }
    reading_identify(reading, id.data ? id : request_id, model);
    if (skim_is_string(system_fingerprint))
        reading_note_sign(reading, SIGN_FINGERPRINT,
                          (struct text){system_fingerprint.data + 1, system_fingerprint.len - 2});
    if (metadata.data && skim_member(metadata, "weight_version").data)
        reading->record->resembled_engine = &sglang_engine;

    int64_t choice_count = 0, index = 0;
    struct text choice;
    for (struct skim_cursor cursor = skim_array(choices); skim_next_element(&cursor, &choice);)
        index = read_choice(reading, choice, choice_count++);

    if (prompt_progress.data) {
        /* Nothing more is read: the timings in a progress event are an earlier request's. */
        llama_cpp_note_progress(reading);
        return;
    }
    if (choice_count && !reading->has_output)
        reading_opening(reading);
    if (nvext.data)
        dynamo_read_timing(reading, nvext);
    if (stats.data)
        lm_studio_read_stats(reading, stats);
    if (metrics.data)
        vllm_read_metrics(reading, metrics);
    if (!usage.data && !timings.data)
        return;

    reading->only_usage = usage.data && choices.data && !choice_count;
    reading->counts_are_per_choice |= timings.data != NULL;
    if (skim_string_is(system_fingerprint, "fp_ollama")) {
        reading->record->load_is_unreported |= timings.data != NULL;
        reading->has_added_usage =
            choice_count && skim_count(skim_member(usage, "total_tokens")) == 0;
    }
    /* TabbyAPI moves the last finish into its usage event. Other servers that have the two together
     * send the usage unasked. */
    if (choice_count && usage.data && text_contains(usage, TEXT("\"prompt_tokens_per_sec\"")))
        reading->has_added_usage = true;
    int64_t owner = choice_count == 1 ? index : UNKNOWN;
    if (reading->streamed && !choice_count)
        owner = owner_of_lone_usage(reading);
    if (timings.data && choice_count <= 1)
        llama_cpp_read_timings(reading, owner == UNKNOWN ? 0 : owner, timings);
    read_usage(reading, reading->streamed ? owner : UNKNOWN, usage);
    if (timings.data && choice_count > 1)
        forget_partial_counts(reading);
}

const struct dialect openai_dialect = {
    .read_document = read_document,
    .read_header = openai_read_header,
    .stream_framing = FRAMING_SSE,
};

/* Replies that hold vectors, scores or labels: embeddings, rerank, score, classify and pooling.
 * They differ in where they keep the count, and none has a sign of having finished. */
#include "dialect.h"

/* Cohere's form, in which vLLM bills a prompt that has an image as image tokens. */
static void read_billed_units(struct token_counts *tokens, struct text units)
{
    struct text input_tokens, image_tokens;
    SKIM_FIELDS(units, SKIM(input_tokens), SKIM(image_tokens));
    if (skim_count(input_tokens) == UNKNOWN)
        return;
    tokens->input = skim_count(input_tokens);
    if (skim_count(image_tokens) != UNKNOWN)
        tokens->input += skim_count(image_tokens);
}

static void read_result(struct reading *reading, struct text result)
{
    struct token_counts *tokens = &reading->record->tokens;
    struct text id, object, model, usage, meta, meta_info, error;
    SKIM_FIELDS(result, SKIM(id), SKIM(object), SKIM(model), SKIM(usage), SKIM(meta),
                SKIM(meta_info), SKIM(error));
    if (error.data || skim_string_is(object, "error")) {
        reading_fail(reading, result);
        return;
    }
    reading_identify(reading, id, model);
    if (usage.data || meta_info.data)
        responses_read_usage(reading, usage.data ? usage : meta_info);
    else
        read_billed_units(tokens, skim_member(meta, "billed_units"));
    /* Jina's form of a rerank gives only a total. */
    if (tokens->input == UNKNOWN && reading->record->type == REQUEST_RERANK)
        reading_count(&tokens->input, skim_member(usage, "total_tokens"));
    if (tokens->output == 0)
        tokens->output = tokens->reasoning = UNKNOWN; /* nothing is generated here */
}

/* SGLang counts each input beside its result, and with `top_n` leaves some of them out. */
static void read_results(struct reading *reading, struct text results)
{
    int64_t count = 0, sum = 0;
    struct text result;
    struct skim_cursor cursor = skim_array(results);
    for (; skim_next_element(&cursor, &result); count++) {
        int64_t tokens = skim_count(skim_member(skim_member(result, "meta_info"), "prompt_tokens"));
        if (tokens == UNKNOWN || __builtin_add_overflow(sum, tokens, &sum))
            return;
    }
    if (!cursor.failed && count >= reading->prompt_count)
        reading->record->tokens.input = sum;
}

static void read_document(struct reading *reading, struct text document)
{
    if (skim_is_array(document))
        read_results(reading, document);
    else
        read_result(reading, document);
}

/* When vLLM sends vectors as raw bytes, the rest of the reply is in a header. */
static void read_header(struct reading *reading, struct text name, struct text value)
{
    if (text_is_nocase(name, "metadata"))
        read_result(reading, value);
    else
        openai_read_header(reading, name, value);
}

const struct dialect pooling_dialect = {
    .read_document = read_document,
    .read_header = read_header,
    .has_no_end_mark = true,
};

/* A pooling model takes `messages` too, so on /invocations only the reply tells it from a chat. */
static void read_chat_or_pooling(struct reading *reading, struct text document)
{
    if (reading->streamed || !skim_member(document, "data").data) {
        openai_dialect.read_document(reading, document);
        return;
    }
    reading->record->type = REQUEST_EMBEDDINGS;
    read_result(reading, document);
}

const struct dialect chat_or_pooling_dialect = {
    .read_document = read_chat_or_pooling,
    .read_header = read_header,
    .stream_framing = FRAMING_SSE,
};

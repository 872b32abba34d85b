/* Text Generation Inference: /generate, /generate_stream, and the headers of whole replies. */
#include "dialect.h"

void tgi_read_header(struct reading *reading, struct text name, struct text value)
{
    struct record *record = reading->record;
    if (text_is_nocase(name, "x-prompt-tokens") || text_is_nocase(name, "x-compute-tokens"))
        reading_count(&record->tokens.input, value);
    else if (text_is_nocase(name, "x-generated-tokens"))
        reading_count(&record->tokens.output, value);
    else if (reading->prompt_count > 1)
        return; /* the times are sums or means over prompts that ran at once */
    else if (text_is_nocase(name, "x-queue-time"))
        reading_duration(&record->reported.queue_ns, value, MILLISECOND_NS);
    else if (text_is_nocase(name, "x-inference-time"))
        reading_duration(&record->reported.compute_ns, value, MILLISECOND_NS);
}

static void read_document(struct reading *reading, struct text document)
{
    struct record *record = reading->record;
    struct text token, generated_text, details, error;
    SKIM_FIELDS(document, SKIM(token), SKIM(generated_text), SKIM(details), SKIM(error));
    if (error.data) {
        reading_fail(reading, document);
        return;
    }
    if (token.data || generated_text.data)
        record->provider = "tgi";

    if (token.data) {
        struct text text, special;
        SKIM_FIELDS(token, SKIM(text), SKIM(special));
        reading_count_output(reading, 0, text);
        if (!skim_is_true(special))
            transcript_add(reading->transcript, 0, OUTPUT_TEXT, text);
    } else {
        reading_output(reading, 0, OUTPUT_TEXT, generated_text);
    }

    if (generated_text.data) {
        struct text finish_reason, generated_tokens, input_length;
        SKIM_FIELDS(details, SKIM(finish_reason), SKIM(generated_tokens), SKIM(input_length));
        reading_count(&record->tokens.input, input_length);
        reading_count(&record->tokens.output, generated_tokens);
        reading_finish(reading, 0, finish_reason);
        reading->end_mark = true;
    }
}

const struct dialect tgi_dialect = {
    .read_document = read_document,
    .read_header = tgi_read_header,
    .stream_framing = FRAMING_SSE,
};

/* Triton's generate, generate_stream and infer. Counts and finish reasons exist only where the
 * vLLM backend was asked for them. */
#include "dialect.h"

/* An output with one element is a scalar, and otherwise an array with one for each choice. */
static void for_each_choice(struct reading *reading, struct text output,
                            void (*read_value)(struct reading *, int64_t, struct text))
{
    struct skim_cursor values = skim_array(output);
    struct text value;
    if (values.failed && output.data)
        read_value(reading, 0, output);
    for (int64_t index = 0; skim_next_element(&values, &value); index++)
        read_value(reading, index, value);
}

static void read_text(struct reading *reading, int64_t index, struct text text)
{
    reading_opening(reading);
    reading_output(reading, index, OUTPUT_TEXT, text);
}

static void read_finish_reason(struct reading *reading, int64_t index, struct text reason)
{
    if (skim_has_content(reason) && !skim_string_is(reason, "None"))
        reading_finish(reading, index, reason);
}

static void add_output_tokens(struct reading *reading, int64_t index, struct text value)
{
    int64_t *total = &reading_choice(reading, index)->output_tokens;
    int64_t count = skim_count(value);
    if (count != UNKNOWN && count < INT32_MAX)
        *total = (*total == UNKNOWN ? 0 : *total) + count;
}

static void read_document(struct reading *reading, struct text document)
{
    struct text id, model_name, text_output, finish_reason, num_input_tokens, num_output_tokens,
        error;
    if (!SKIM_FIELDS(document, SKIM(id), SKIM(model_name), SKIM(text_output), SKIM(finish_reason),
                     SKIM(num_input_tokens), SKIM(num_output_tokens), SKIM(error)))
        return;
    if (error.data) {
        reading_fail(reading, document);
        return;
    }
    reading->counts_are_per_choice = true;
    reading_identify(reading, id, model_name);
    reading_count(&reading->record->tokens.input, num_input_tokens);
    for_each_choice(reading, text_output, read_text);
    for_each_choice(reading, num_output_tokens, add_output_tokens);
    for_each_choice(reading, finish_reason, read_finish_reason);
}

const struct dialect triton_dialect = {
    .read_document = read_document,
    .engine = &triton_engine,
    .stream_framing = FRAMING_SSE,
    .has_no_end_mark = true,
};

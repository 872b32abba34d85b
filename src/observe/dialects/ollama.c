/* Ollama's /api/chat, /api/generate and /api/embed. Durations are nanoseconds. */
#include "dialect.h"

static void read_totals(struct reading *reading, struct text document)
{
    struct record *record = reading->record;
    struct text prompt_eval_count, prompt_eval_cached_count, eval_count, load_duration,
        prompt_eval_duration, eval_duration;
    SKIM_FIELDS(document, SKIM(prompt_eval_count), SKIM(prompt_eval_cached_count), SKIM(eval_count),
                SKIM(load_duration), SKIM(prompt_eval_duration), SKIM(eval_duration));
    if (load_duration.data)
        record->resembled_engine = &ollama_engine;
    reading_count(&record->tokens.input, prompt_eval_count);
    reading_count(&record->tokens.cached, prompt_eval_cached_count);
    reading_count(&record->tokens.output, eval_count);
    reading_duration(&record->reported.load_ns, load_duration, 1);
    reading_duration(&record->reported.prefill_ns, prompt_eval_duration, 1);
    reading_duration(&record->reported.decode_ns, eval_duration, 1);
}

static void read_document(struct reading *reading, struct text document)
{
    struct text model, message, response, thinking, done, done_reason, error;
    SKIM_FIELDS(document, SKIM(model), SKIM(message), SKIM(response), SKIM(thinking), SKIM(done),
                SKIM(done_reason), SKIM(error));
    if (error.data) {
        reading_fail(reading, document);
        return;
    }
    reading_identify(reading, NO_TEXT, model);
    reading_opening(reading);
    openai_read_message(reading, 0, message);
    reading_output(reading, 0, OUTPUT_REASONING, thinking);
    reading_output(reading, 0, OUTPUT_TEXT, response);
    if (skim_is_true(done)) {
        reading_finish(reading, 0, done_reason);
        reading->end_mark = true;
    }
    if (reading->end_mark || !reading->streamed)
        read_totals(reading, document);
}

const struct dialect ollama_dialect = {
    .read_document = read_document,
    .stream_framing = FRAMING_NDJSON,
};

/* OpenAI's audio and image routes. A reply may be JSON, events, plain text or the media itself, and
 * only a transcript is ever captured. */
#include "dialect.h"

enum {
    MAX_TYPE_BYTES = 64
};

/* vLLM and SGLang stream a transcript as chat chunks. vLLM cuts long audio into clips and gives
 * each clip a finish reason. So a finish reason does not end the request, and `stop` is not
 * recorded. */
static void read_chat_chunk(struct reading *reading, struct text chunk)
{
    openai_dialect.read_document(reading, chunk);
    if (reading->last_finished == UNKNOWN)
        return;
    struct choice *choice = reading_choice(reading, reading->last_finished);
    if (text_is(choice->finish_reason, "stop"))
        choice->finish_reason = NO_TEXT;
    choice->finished = false;
    reading->finished_choices--;
    reading->last_finished = UNKNOWN;
}

static void read_document(struct reading *reading, struct text document)
{
    struct text type, id, model, choices, text, delta, usage, error;
    SKIM_FIELDS(document, SKIM(type), SKIM(id), SKIM(model), SKIM(choices), SKIM(text), SKIM(delta),
                SKIM(usage), SKIM(error));
    char decoded[MAX_TYPE_BYTES];
    struct text name = {decoded, skim_decode(type, decoded, sizeof(decoded))};
    if (error.data || text_is(name, "error")) {
        reading_fail(reading, document);
        return;
    }
    if (choices.data) {
        read_chat_chunk(reading, document);
        return;
    }
    /* The id of an event is a segment's. */
    reading_identify(reading, reading->streamed ? NO_TEXT : id, model);
    responses_read_usage(reading, usage);

    bool is_done = text_is(name, "transcript.text.done") || text_is(name, "speech.audio.done");
    if (text_is(name, "transcript.text.delta"))
        reading_output(reading, 0, OUTPUT_TEXT, delta);
    else if (text_is(name, "speech.audio.delta"))
        reading_mark_output(reading, 0);
    else if (!reading->streamed || (is_done && !reading->seen_choices))
        reading_output(reading, 0, OUTPUT_TEXT, text);
    if (is_done) {
        reading_finish(reading, 0, NO_TEXT);
        reading->end_mark = true;
    }
}

const struct dialect media_dialect = {
    .read_document = read_document,
    .has_no_end_mark = true,
};

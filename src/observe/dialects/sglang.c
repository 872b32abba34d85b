/* SGLang's /generate. TGI has the same path, so a reply without `meta_info` goes there. */
#include "dialect.h"

static void read_result(struct reading *reading, struct text result, int64_t position)
{
    struct text index, text, output_ids, meta_info;
    bool is_object =
        SKIM_FIELDS(result, SKIM(index), SKIM(text), SKIM(output_ids), SKIM(meta_info));
    if (!meta_info.data) {
        tgi_dialect.read_document(reading, result);
        /* Any server may have a /generate, and say in its own way that it finished. */
        bool is_broken_json = skim_is_object(result) ? !is_object : skim_is_array(result);
        reading->missed |= result.len && !is_broken_json && !reading->seen_choices;
        return;
    }
    struct text id, prompt_tokens, completion_tokens, cached_tokens, finish_reason;
    SKIM_FIELDS(meta_info, SKIM(id), SKIM(prompt_tokens), SKIM(completion_tokens),
                SKIM(cached_tokens), SKIM(finish_reason));
    reading->record->provider = "sglang";
    reading->record->resembled_engine = &sglang_engine;
    reading->counts_are_per_choice = true;
    reading_identify(reading, id, NO_TEXT);

    int64_t number = index.data ? reading_index(index) : position;
    struct choice *choice = reading_choice(reading, number);
    int64_t before = choice->output_tokens == UNKNOWN ? 0 : choice->output_tokens;
    int64_t total = skim_count(completion_tokens);
    reading_count(&choice->input_tokens, prompt_tokens);
    reading_count(&choice->cached_tokens, cached_tokens);
    reading_count(&choice->output_tokens, completion_tokens);

    /* Text and ids may be cumulative or incremental, and nothing says which. The count is always
     * cumulative, so it decides. */
    if (total > before || (total == UNKNOWN && skim_has_content(text))) {
        reading_mark_output(reading, number);
        if (reading->transcript && before && (int64_t)skim_length(output_ids) == total - before)
            transcript_add(reading->transcript, number, OUTPUT_TEXT, text);
        else
            transcript_add_or_replace(reading->transcript, number, text);
    }
    if (reading->first_to_output == UNKNOWN || reading->first_to_output == number)
        sglang_read_times(reading, meta_info);
    if (finish_reason.data)
        reading_finish(reading, number,
                       skim_is_object(finish_reason) ? skim_member(finish_reason, "type")
                                                     : finish_reason);
}

static void read_document(struct reading *reading, struct text document)
{
    struct skim_cursor batch = skim_array(document);
    struct text result;
    if (batch.failed)
        read_result(reading, document, 0);
    for (int64_t position = 0; skim_next_element(&batch, &result); position++)
        read_result(reading, result, position);
}

const struct dialect generate_dialect = {
    .read_document = read_document,
    .read_header = tgi_read_header,
    .stream_framing = FRAMING_SSE,
};

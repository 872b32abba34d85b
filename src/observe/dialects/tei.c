/* Text Embeddings Inference takes TGI's request on / and /invocations, and answers with whatever
 * its model gives. Only the reply tells the two apart. */
#include "dialect.h"

static void read_header(struct reading *reading, struct text name, struct text value)
{
    if (text_is_nocase(name, "x-compute-tokens")) {
        reading->record->type = REQUEST_EMBEDDINGS;
        reading->record->provider = "tei";
    }
    tgi_read_header(reading, name, value);
}

/* Vectors are lists of numbers, or of weights if they are sparse. Similarities are one flat list.
 */
static enum request_type type_of_results(struct text results)
{
    struct text first = skim_first(results);
    double number;
    if (skim_number(first, &number))
        return REQUEST_SCORE;
    if (skim_is_array(first))
        first = skim_first(first);
    return skim_member(first, "label").data ? REQUEST_CLASSIFY : REQUEST_EMBEDDINGS;
}

static void read_document(struct reading *reading, struct text document)
{
    if (reading->record->type == REQUEST_TEXT_COMPLETION)
        generate_dialect.read_document(reading, document);
    else
        reading->record->type = type_of_results(document);
}

const struct dialect tgi_or_tei_dialect = {
    .read_document = read_document,
    .read_header = read_header,
    .stream_framing = FRAMING_SSE,
};

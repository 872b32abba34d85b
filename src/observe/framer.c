#include "framer.h"

void framer_init(struct framer *framer, enum framing framing, size_t max_string_bytes)
{
    *framer = (struct framer){.framing = framing};
    condenser_init(&framer->document, max_string_bytes);
}

void framer_fini(struct framer *framer)
{
    condenser_fini(&framer->document);
}

static void forget_delivered(struct framer *framer)
{
    if (framer->document.delivered)
        condenser_reset(&framer->document);
}

static bool holds_bytes(const struct framer *framer)
{
    const struct condenser *document = &framer->document;
    return document->kept.len || document->kept.error || document->condensing;
}

static struct frame ndjson_next(struct framer *framer, struct text bytes)
{
    struct text rest = bytes;
    struct text line = text_split(&rest, '\n');
    if (rest.data && !holds_bytes(framer))
        return (struct frame){.kind = FRAME_EVENT, .consumed = line.len + 1, .data = line};
    condenser_add(&framer->document, line);
    return rest.data ? frame_from_document(&framer->document, line.len + 1, false)
                     : (struct frame){.consumed = line.len};
}

struct frame framer_next(struct framer *framer, struct text bytes)
{
    forget_delivered(framer);
    if (framer->framing == FRAMING_SSE)
        return sse_next(&framer->sse, &framer->document, bytes);
    if (framer->framing == FRAMING_NDJSON)
        return ndjson_next(framer, bytes);
    condenser_add(&framer->document, bytes);
    return (struct frame){.consumed = bytes.len};
}

struct frame framer_finish(struct framer *framer)
{
    forget_delivered(framer);
    /* SSE's own rule discards an event with no blank line after it, but the common clients
     * deliver it, and the record should say what they saw. */
    return holds_bytes(framer)
               ? frame_from_document(&framer->document, 0, sse_is_error(&framer->sse))
               : (struct frame){0};
}

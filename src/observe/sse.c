#include "sse.h"

static void extend_word(struct sse_state *sse, struct text piece)
{
    for (size_t i = 0; i < piece.len && sse->word_len < sizeof(sse->word); i++)
        sse->word[sse->word_len++] = piece.data[i];
}

static struct text field_name(const struct sse_state *sse)
{
    const struct text bom = TEXT("\xef\xbb\xbf");
    struct text name = {sse->word, sse->word_len};
    return !sse->past_first_line && text_starts_with(name, bom) ? text_after(name, bom.len) : name;
}

static void begin_value(struct sse_state *sse, struct condenser *document)
{
    struct text name = field_name(sse);
    bool is_error = text_is(name, "error");
    sse->has_error_field |= is_error;
    if (is_error || text_is(name, "data"))
        sse->field = SSE_DATA;
    else if (text_is(name, "event"))
        sse->field = SSE_EVENT;
    else
        sse->field = SSE_IGNORED;
    sse->has_fields |= name.len > 0;
    if (sse->field == SSE_DATA) {
        if (sse->has_data)
            condenser_add(document, TEXT("\n"));
        sse->has_data = true;
    }
    sse->word_len = 0;
    sse->place = SSE_VALUE_START;
}

/* `piece` is part of a line, without its ending. */
static void read_piece(struct sse_state *sse, struct condenser *document, struct text piece)
{
    if (sse->place == SSE_NAME) {
        extend_word(sse, text_split(&piece, ':'));
        if (!piece.data)
            return;
        begin_value(sse, document);
    }
    if (!piece.len)
        return;
    if (sse->place == SSE_VALUE_START) {
        piece = text_after(piece, piece.data[0] == ' ');
        sse->place = SSE_VALUE;
    }
    if (sse->field == SSE_DATA)
        condenser_add(document, piece);
    else if (sse->field == SSE_EVENT)
        extend_word(sse, piece);
}

static struct frame end_line(struct sse_state *sse, struct condenser *document, size_t consumed)
{
    struct frame frame = {.kind = FRAME_FILLER, .consumed = consumed};
    if (sse->place == SSE_NAME && !field_name(sse).len) {
        if (sse->has_data)
            frame = frame_from_document(document, consumed, sse_is_error(sse));
        sse->has_fields = sse->has_data = sse->named_error = sse->has_error_field = false;
    } else {
        if (sse->place == SSE_NAME)
            begin_value(sse, document);
        if (sse->field == SSE_EVENT)
            sse->named_error = text_is((struct text){sse->word, sse->word_len}, "error");
        if (sse->has_fields)
            frame.kind = FRAME_NONE;
    }
    sse->place = SSE_NAME;
    sse->word_len = 0;
    sse->past_first_line = true;
    return frame;
}

/* Searches a bounded stretch at a time. Otherwise, in a stream whose lines all end in CR, the
 * search for LF would scan the whole buffer for each line. */
static size_t line_length(struct text bytes)
{
    enum {
        STRETCH_BYTES = 512
    };
    for (size_t at = 0; at < bytes.len; at += STRETCH_BYTES) {
        size_t len = bytes.len - at < STRETCH_BYTES ? bytes.len - at : STRETCH_BYTES;
        const char *start = bytes.data + at;
        const char *lf = memchr(start, '\n', len);
        const char *cr = memchr(start, '\r', lf ? (size_t)(lf - start) : len);
        if (cr || lf)
            return (size_t)((cr ? cr : lf) - bytes.data);
    }
    return bytes.len;
}

struct frame sse_next(struct sse_state *sse, struct condenser *document, struct text bytes)
{
    bool completes_crlf = sse->after_cr && bytes.data[0] == '\n';
    sse->after_cr = false;
    if (completes_crlf)
        return (struct frame){.kind = sse->has_fields ? FRAME_NONE : FRAME_FILLER, .consumed = 1};

    size_t len = line_length(bytes);
    struct text line = {bytes.data, len};
    struct text rest = text_after(bytes, len);

    /* Nearly every event is one whole "data: " line: read that in place. */
    if (sse->place == SSE_NAME && !sse->word_len && !sse->has_fields &&
        text_starts_with(line, TEXT("data: ")) && text_starts_with(rest, TEXT("\n\n"))) {
        sse->past_first_line = true;
        return (struct frame){
            .kind = FRAME_EVENT, .consumed = len + 2, .data = text_after(line, strlen("data: "))};
    }

    read_piece(sse, document, line);
    if (!rest.len)
        return (struct frame){.consumed = len};
    sse->after_cr = text_is(rest, "\r");
    return end_line(sse, document, len + (text_starts_with(rest, TEXT("\r\n")) ? 2 : 1));
}

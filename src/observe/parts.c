#include "parts.h"

#include <ctype.h>

#include "base/emit.h"

bool parts_append_decoded(struct buf *text, struct text value)
{
    if (!value.data || skim_is_string(value))
        return skim_append(text, value, text->max_bytes);
    size_t room = text->max_bytes - text->len;
    buf_add(text, text_clip(value, room));
    return value.len <= room && !text->error;
}

static bool is_base64(char c)
{
    return isalnum((unsigned char)c) || c == '+' || c == '/' || c == '=' || c == '\\';
}

static void write_without_media(struct buf *out, struct text text)
{
    const struct text marker = TEXT(";base64,");
    struct buf kept = BUF(text.len);
    while (text.len) {
        const char *found = memmem(text.data, text.len, marker.data, marker.len);
        if (!found)
            break;
        size_t len = (size_t)(found - text.data) + marker.len;
        buf_add(&kept, (struct text){text.data, len});
        while (len < text.len && is_base64(text.data[len]))
            len++;
        text = text_after(text, len);
    }
    buf_add(&kept, text);
    emit_string(out, buf_text(&kept));
    buf_fail(out, kept.error);
    buf_fini(&kept);
}

/* capture.c and transcript.c both stop at most one text past their budget, and escaping can turn
 * one byte into six. */
struct buf parts_open_list(size_t max_text_bytes)
{
    struct buf list = BUF(max_text_bytes * 6 * (TEXTS_PER_ATTRIBUTE + 1) + 16 * KIB);
    buf_putc(&list, '[');
    return list;
}

char *parts_take_list(struct buf *list)
{
    buf_putc(list, ']');
    char *taken = list->len > strlen("[]") ? buf_take(list) : NULL;
    buf_fini(list);
    return taken;
}

void parts_open_message(struct buf *list, struct text role)
{
    buf_putc(emit_item(list), '{');
    emit_string(emit_key(list, "role"), role);
    buf_putc(emit_key(list, "parts"), '[');
}

void parts_write(struct buf *list, struct prompt_piece piece, bool was_cut)
{
    static const char *const types[] = {[PIECE_TEXT] = "text",
                                        [PIECE_REASONING] = "reasoning",
                                        [PIECE_TOOL_CALL] = "tool_call",
                                        [PIECE_TOOL_RESPONSE] = "tool_call_response"};
    bool is_call = piece.kind == PIECE_TOOL_CALL, is_response = piece.kind == PIECE_TOOL_RESPONSE;
    const char *value_key = "content";
    if (is_call)
        value_key = "arguments";
    else if (is_response)
        value_key = "response";
    buf_putc(emit_item(list), '{');
    emit_string(emit_key(list, "type"),
                piece.kind == PIECE_MEDIA ? piece.name : text_of(types[piece.kind]));
    if (is_call || is_response)
        emit_string(emit_key(list, "id"), piece.id.len ? piece.id : NO_TEXT);
    if (is_call)
        emit_string(emit_key(list, "name"), piece.name);
    if (piece.kind == PIECE_MEDIA)
        emit_bool(emit_key(list, "omitted"), true);
    else
        write_without_media(emit_key(list, value_key), piece.value);
    if (was_cut)
        emit_bool(emit_key(list, "truncated"), true);
    buf_putc(list, '}');
}

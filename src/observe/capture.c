#include "capture.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/emit.h"
#include "parts.h"

enum {
    MAX_WORD_BYTES = 128,
    OVERHEAD_BYTES = 32, /* of a message or a piece */
    EXTRA_ITEMS = 1024,  /* for items that turn out to be no message */
};

struct capture {
    struct buf out;
    struct buf text; /* of the current piece */
    struct buf positions;
    size_t budget_bytes;
    bool truncated;
};

static struct text decode_word(char word[MAX_WORD_BYTES], struct text value)
{
    return (struct text){word, skim_decode(value, word, MAX_WORD_BYTES)};
}

/* A part that is not text is written as its type in brackets. False if it had to be cut. */
static bool decode_line(struct buf *lines, struct text part)
{
    struct text text, type;
    SKIM_FIELDS(part, SKIM(text), SKIM(type));
    if (text.data || !type.data)
        return skim_append(lines, text.data ? text : part, lines->max_bytes);
    if (!parts_append_decoded(lines, TEXT("[")))
        return false;
    if (!parts_append_decoded(lines, type))
        return false;
    return parts_append_decoded(lines, TEXT("]"));
}

/* A tool's result in several parts gets a line for each. False if it had to be cut. */
static bool decode_lines(struct buf *lines, struct text parts)
{
    struct text part;
    for (struct skim_cursor cursor = skim_array(parts); skim_next_element(&cursor, &part);) {
        if (lines->len && !parts_append_decoded(lines, TEXT("\n")))
            return false;
        if (!decode_line(lines, part))
            return false;
    }
    return true;
}

/* Into `capture->text`. False if it had to be cut. */
static bool decode_piece(struct capture *capture, const struct prompt_piece *piece)
{
    bool fits = true;
    buf_clear(&capture->text);
    if (piece->kind == PIECE_TOOL_CALL || skim_is_string(piece->value))
        fits = parts_append_decoded(&capture->text, piece->value);
    else if (piece->kind == PIECE_TOOL_RESPONSE)
        fits = decode_lines(&capture->text, piece->value);
    capture->truncated |= !fits;
    return fits;
}

static size_t at_most(size_t len, size_t limit)
{
    return len < limit ? len : limit;
}

/* An upper bound on the piece's written size, not counting escapes. So the pieces that are chosen
 * by it always fit the list. */
static size_t piece_bytes(const struct capture *capture, const struct prompt_piece *piece)
{
    size_t value_bytes = piece->kind == PIECE_MEDIA ? 0 : piece->value.len;
    return OVERHEAD_BYTES + at_most(value_bytes, capture->text.max_bytes) +
           at_most(piece->id.len, MAX_WORD_BYTES) + at_most(piece->name.len, MAX_WORD_BYTES);
}

static size_t pieces_bytes(const struct capture *capture, struct prompt_piece_cursor pieces)
{
    size_t bytes = 0;
    for (struct prompt_piece piece; prompt_next_piece(&pieces, &piece);)
        bytes += piece_bytes(capture, &piece);
    return bytes;
}

static void write_piece(struct capture *capture, const struct prompt_piece *piece)
{
    char id[MAX_WORD_BYTES], name[MAX_WORD_BYTES];
    bool was_cut = !decode_piece(capture, piece);
    parts_write(&capture->out,
                (struct prompt_piece){piece->kind, buf_text(&capture->text),
                                      decode_word(id, piece->id), decode_word(name, piece->name)},
                was_cut);
}

static void write_instructions(struct capture *capture, struct prompt_piece_cursor pieces)
{
    size_t bytes = 0;
    for (struct prompt_piece piece; prompt_next_piece(&pieces, &piece);) {
        if (bytes > capture->budget_bytes) {
            capture->truncated = true;
            return;
        }
        write_piece(capture, &piece);
        bytes += piece_bytes(capture, &piece);
    }
}

/* Leaves out its first pieces until `excess_bytes` are saved, but never its last. */
static void write_message(struct capture *capture, struct prompt_piece_cursor message,
                          size_t excess_bytes)
{
    char role[MAX_WORD_BYTES];
    struct prompt_piece piece, next;
    parts_open_message(&capture->out, decode_word(role, message.role));
    for (bool more = prompt_next_piece(&message, &next); more;) {
        piece = next;
        more = prompt_next_piece(&message, &next);
        if (excess_bytes && more) {
            excess_bytes -= at_most(piece_bytes(capture, &piece), excess_bytes);
            capture->truncated = true;
        } else {
            write_piece(capture, &piece);
        }
    }
    buf_puts(&capture->out, "]}");
}

struct prompt_item {
    struct text value;
    int64_t index; /* in the request */
};

/* Appends to the array of the latest items. When that is full, its older half is dropped, which
 * leaves more items than the budget could ever hold. */
static void note_item(struct capture *capture, struct buf *items, struct prompt_item item)
{
    if (!skim_is_object(item.value) && !skim_is_string(item.value))
        return;
    if (items->len == items->max_bytes) {
        buf_consume(items, items->len / 2);
        capture->truncated = true;
    }
    buf_add(items, (struct text){(const char *)&item, sizeof(item)});
}

/* In one shallow pass, since a history can be far longer than what is kept of it. */
static struct buf list_last_items(struct capture *capture, struct prompt_part part)
{
    size_t enough = capture->budget_bytes / OVERHEAD_BYTES + EXTRA_ITEMS;
    struct buf items = BUF(2 * enough * sizeof(struct prompt_item));
    while (prompt_next_part(&part)) {
        struct text item;
        struct skim_cursor chat = skim_array(part.value);
        note_item(capture, &items,
                  (struct prompt_item){part.value, part.index == UNKNOWN ? 0 : part.index});
        /* A batch is a list of chats, or of lists of token ids. */
        while (skim_next_element(&chat, &item) && skim_is_object(item))
            note_item(capture, &items, (struct prompt_item){item, part.index});
    }
    return items;
}

static struct prompt_item item_at(const struct buf *items, size_t index)
{
    struct prompt_item item;
    memcpy(&item, items->data + index * sizeof(item), sizeof(item));
    return item;
}

static struct prompt_piece_cursor message_at(const struct buf *items, size_t index)
{
    return prompt_message(item_at(items, index).value);
}

/* Chooses from the newest backwards. The newest is always chosen, even if it is over the budget. */
static void write_messages(struct capture *capture, struct prompt_part section)
{
    struct buf items = list_last_items(capture, section);
    size_t count = items.len / sizeof(struct prompt_item), first = count, bytes = 0;
    for (; first; first--) {
        struct prompt_piece_cursor message = message_at(&items, first - 1);
        if (!message.role.data)
            continue;
        size_t more = OVERHEAD_BYTES + at_most(message.role.len, MAX_WORD_BYTES) +
                      pieces_bytes(capture, message);
        if (bytes && bytes + more > capture->budget_bytes)
            break;
        bytes += more;
    }
    capture->truncated |= first > 0;
    for (size_t i = first; i < count; i++) {
        struct prompt_piece_cursor message = message_at(&items, i);
        if (!message.role.data)
            continue;
        write_message(capture, message, bytes - at_most(bytes, capture->budget_bytes));
        buf_add_int(emit_item(&capture->positions), item_at(&items, i).index);
    }
    buf_fail(&capture->out, items.error);
    buf_fini(&items);
}

/* The schema goes through jansson, because the skimmer does not validate nested values. */
static void write_schema(struct buf *out, struct text schema)
{
    json_t *parsed = schema.data ? json_loadb(schema.data, schema.len, 0, NULL) : NULL;
    char *spelled = parsed ? json_dumps(parsed, JSON_COMPACT) : NULL;
    if (spelled)
        buf_puts(emit_key(out, "parameters"), spelled);
    free(spelled);
    json_decref(parsed);
}

/* Writes tools from the first on, until the budget is used up. */
static void write_tools(struct capture *capture, struct prompt_part tools)
{
    while (prompt_next_part(&tools)) {
        struct text type, function, name, description, parameters, input_schema;
        SKIM_FIELDS(tools.value, SKIM(type), SKIM(function));
        SKIM_FIELDS(function.data ? function : tools.value, SKIM(name), SKIM(description),
                    SKIM(parameters), SKIM(input_schema));
        if (capture->out.len + tools.value.len > capture->budget_bytes) {
            capture->truncated = true;
            return;
        }
        char word[MAX_WORD_BYTES];
        buf_putc(emit_item(&capture->out), '{');
        emit_string(emit_key(&capture->out, "type"),
                    type.data ? decode_word(word, type) : TEXT("function"));
        emit_string(emit_key(&capture->out, "name"), decode_word(word, name.data ? name : type));
        if (skim_is_string(description)) {
            decode_piece(capture, &(struct prompt_piece){.value = description});
            emit_string(emit_key(&capture->out, "description"), buf_text(&capture->text));
        }
        write_schema(&capture->out, parameters.data ? parameters : input_schema);
        buf_putc(&capture->out, '}');
    }
}

void capture_prompt(struct content *content, struct text body, size_t max_text_bytes)
{
    struct prompt_part sections[PROMPT_SECTION_COUNT];
    struct capture capture = {.out = parts_open_list(max_text_bytes),
                              .text = BUF(max_text_bytes),
                              .positions = parts_open_list(max_text_bytes),
                              .budget_bytes = TEXTS_PER_ATTRIBUTE * max_text_bytes};
    prompt_open(sections, body);
    write_instructions(&capture, prompt_content(sections[PROMPT_SYSTEM].whole));
    content->system_instructions = parts_take_list(&capture.out);

    capture.out = parts_open_list(max_text_bytes);
    write_tools(&capture, sections[PROMPT_TOOLS]);
    content->tool_definitions = parts_take_list(&capture.out);

    capture.out = parts_open_list(max_text_bytes);
    write_messages(&capture, sections[PROMPT_MESSAGES]);
    content->input_messages = parts_take_list(&capture.out);
    content->input_positions = parts_take_list(&capture.positions);
    content->truncated = capture.truncated;
    buf_fini(&capture.text);
}

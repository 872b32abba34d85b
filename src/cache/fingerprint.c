#include "cache/fingerprint.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "observe/prompt.h"

enum {
    MAX_TEXT_BYTES = 64 * MIB,
    MARK_BYTES = 4, /* the text that decides whether a chunk ends after it */
    STRIDE_BYTES = 64,
};

struct printer printer_of(const struct print_key *key, size_t max_chunks)
{
    return (struct printer){key, BUF(MAX_TEXT_BYTES), BUF(max_chunks * sizeof(struct chunk)),
                            max_chunks};
}

void printer_fini(struct printer *printer)
{
    buf_fini(&printer->text);
    buf_fini(&printer->chunks);
}

uint64_t fingerprint_bytes(const struct print_key *key, struct text bytes)
{
    return XXH3_64bits_withSecret(bytes.data, bytes.len, key->secret, sizeof(key->secret));
}

/* Ends a chunk at the first highest mark in reach. Unlike waiting for one given mark, this also
 * finds the same places in text that repeats itself. The compiler vectorises the inner loop. */
static size_t chunk_length(struct text text)
{
    size_t length = MIN_CHUNK_BYTES;
    uint8_t highest = 0;
    for (size_t at = MIN_CHUNK_BYTES; at + MARK_BYTES < MAX_CHUNK_BYTES && highest < UINT8_MAX;
         at += STRIDE_BYTES) {
        if (at + STRIDE_BYTES + MARK_BYTES > text.len)
            return text.len;
        const uint8_t *bytes = (const uint8_t *)text.data + at;
        uint8_t marks[STRIDE_BYTES], high = 0;
        for (int i = 0; i < STRIDE_BYTES; i++) {
            marks[i] =
                (uint8_t)(bytes[i] * 65 + bytes[i + 1] * 17 + bytes[i + 2] * 5 + bytes[i + 3]);
            high = marks[i] > high ? marks[i] : high;
        }
        if (high > highest) {
            highest = high;
            length =
                at + MARK_BYTES + (size_t)((uint8_t *)memchr(marks, high, sizeof(marks)) - marks);
        }
    }
    return length;
}

static void add_chunk(struct printer *printer, uint64_t hash, size_t bytes)
{
    struct chunk chunk;
    memset(&chunk, 0, sizeof(chunk)); /* its padding is hashed too */
    chunk.hash = hash;
    chunk.bytes = (uint32_t)bytes;
    if (!printer->chunks_left) {
        buf_fail(&printer->chunks, ERROR_TOO_LARGE);
        return;
    }
    printer->chunks_left--;
    buf_add(&printer->chunks, (struct text){(const char *)&chunk, sizeof(chunk)});
}

static struct text take_text(struct printer *printer)
{
    struct text text = buf_text(&printer->text);
    buf_fail(&printer->chunks, printer->text.error);
    buf_clear(&printer->text);
    return text;
}

static void end_text(struct printer *printer)
{
    for (struct text rest = take_text(printer); rest.len && !printer->chunks.error;) {
        struct text chunk = {rest.data, chunk_length(rest)};
        add_chunk(printer, fingerprint_bytes(printer->key, chunk), chunk.len);
        rest = text_after(rest, chunk.len);
    }
}

/* For what is in the prompt, but is not its text. */
static void end_label(struct printer *printer)
{
    add_chunk(printer, ~fingerprint_bytes(printer->key, take_text(printer)), 0);
}

/* Without spaces or escapes. It reads each byte once, however deep the nesting. */
static void spell_json(struct buf *out, struct text json)
{
    struct skim_cursor cursor = {.at = json.data, .end = json.data + json.len};
    struct text string;
    while (cursor.at < cursor.end) {
        if (*cursor.at == '"' && skim_take(&cursor, &string)) {
            buf_putc(out, '"');
            skim_append(out, string, out->max_bytes);
            buf_putc(out, '"');
        } else if ((unsigned char)*cursor.at++ > ' ') {
            buf_putc(out, cursor.at[-1]);
        }
    }
}

static void spell_value(struct buf *out, struct text value)
{
    if (skim_is_string(value))
        skim_append(out, value, out->max_bytes);
    else if (value.data)
        spell_json(out, value);
}

/* The order of members counts, since chat templates keep it. */
static void spell_object(struct buf *out, struct text object)
{
    struct text key, value;
    for (struct skim_cursor cursor = skim_object(object);
         skim_next_member(&cursor, &key, &value);) {
        if (skim_string_is(key, "cache_control"))
            continue;
        spell_json(out, key);
        buf_putc(out, ':');
        spell_json(out, value);
    }
}

uint64_t fingerprint_json(struct printer *printer, struct text json)
{
    spell_json(&printer->text, json);
    return fingerprint_bytes(printer->key, take_text(printer));
}

static void add_piece(struct printer *printer, const struct prompt_piece *piece)
{
    if (piece->kind == PIECE_MEDIA && skim_is_object(piece->value))
        spell_object(&printer->text, piece->value);
    else
        spell_value(&printer->text, piece->value);
    (piece->kind == PIECE_MEDIA ? end_label : end_text)(printer);
}

static void add_pieces(struct printer *printer, struct prompt_piece_cursor pieces)
{
    struct prompt_piece piece;
    while (!printer->chunks.error && prompt_next_piece(&pieces, &piece)) {
        if (piece.kind != PIECE_TEXT && piece.kind != PIECE_MEDIA) {
            buf_putc(&printer->text, (char)piece.kind);
            spell_value(&printer->text, piece.id);
            spell_value(&printer->text, piece.name);
            end_label(printer);
        }
        if (piece.kind != PIECE_TOOL_RESPONSE || !skim_is_array(piece.value)) {
            add_piece(printer, &piece);
            continue;
        }
        struct prompt_piece_cursor inner = prompt_content(piece.value);
        while (!printer->chunks.error && prompt_next_piece(&inner, &piece))
            add_piece(printer, &piece);
    }
}

static enum speaker add_message(struct printer *printer, struct text item)
{
    struct prompt_piece_cursor message = prompt_message(item);
    if (!message.role.data) { /* such as a reasoning item of the Responses API */
        spell_object(&printer->text, item);
        end_text(printer);
        return text_ends_with(skim_member(item, "type"), TEXT("output\"")) ? SPEAKER_OTHER
                                                                           : SPEAKER_ASSISTANT;
    }
    spell_value(&printer->text, message.role);
    spell_value(&printer->text, message.name);
    end_label(printer);
    spell_value(&printer->text, message.reasoning);
    end_text(printer);
    add_pieces(printer, message);
    if (skim_string_is(message.role, "assistant"))
        return SPEAKER_ASSISTANT;
    return skim_string_is(message.role, "system") || skim_string_is(message.role, "developer")
               ? SPEAKER_SYSTEM
               : SPEAKER_OTHER;
}

bool fingerprint_part(struct printer *printer, enum prompt_section section, struct text value,
                      struct part_print *print)
{
    *print = (struct part_print){0};
    printer->chunks.len = 0;
    if (section == PROMPT_SYSTEM) {
        add_pieces(printer, prompt_content(value));
    } else if (section == PROMPT_MODEL) {
        spell_value(&printer->text, value);
        end_label(printer);
    } else if (section == PROMPT_TOOLS && skim_is_object(value)) {
        spell_object(&printer->text, value);
        end_text(printer);
    } else if (section == PROMPT_MESSAGES && (skim_is_object(value) || skim_is_string(value))) {
        print->speaker = add_message(printer, value);
    } else {
        return false;
    }
    print->hash = fingerprint_bytes(printer->key, buf_text(&printer->chunks)) + section;
    print->chunks = (const struct chunk *)(const void *)printer->chunks.data;
    print->chunk_count = (uint32_t)(printer->chunks.len / sizeof(struct chunk));
    for (uint32_t i = 0; i < print->chunk_count; i++)
        print->bytes += print->chunks[i].bytes;
    return !printer->chunks.error;
}

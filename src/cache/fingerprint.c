#include "cache/fingerprint.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/avx2.h"
#include "hash_avx2.h"
#include "observe/prompt.h"

enum {
    MAX_TEXT_BYTES = 64 * MIB,
    MARK_BYTES = 4, /* the text that decides whether a chunk ends after it */
    STRIDE_BYTES = 64,
    EDGE_BYTES = 24,
};

struct fingerprinter fingerprinter_of(const struct fingerprint_key *key, size_t max_chunks)
{
    return (struct fingerprinter){.key = key,
                                  .text = BUF(MAX_TEXT_BYTES),
                                  .chunks = BUF(max_chunks * sizeof(struct text_chunk)),
                                  .chunks_left = max_chunks};
}

void fingerprinter_fini(struct fingerprinter *fingerprinter)
{
    buf_fini(&fingerprinter->text);
    buf_fini(&fingerprinter->chunks);
}

uint64_t fingerprint_bytes(const struct fingerprint_key *key, struct text bytes)
{
    if (avx2_is_usable())
        return hash_avx2(key, bytes);
    return XXH3_64bits_withSecret(bytes.data, bytes.len, key->secret, sizeof(key->secret));
}

/* Each position has a mark, which is a one-byte hash of the text there. A chunk ends at the first
 * position with the highest mark, between the minimum and the maximum length. Waiting for one given
 * mark instead would find no boundary in repetitive text. The compiler vectorises the inner loop.
 */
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
            const uint8_t *first = memchr(marks, high, sizeof(marks));
            length = at + MARK_BYTES + (size_t)(first - marks);
        }
    }
    return length;
}

static void add_chunk(struct fingerprinter *fingerprinter, uint64_t hash, size_t bytes)
{
    struct text_chunk chunk;
    memset(&chunk, 0, sizeof(chunk)); /* its padding is hashed too */
    chunk.hash = hash;
    chunk.bytes = (uint32_t)bytes;
    if (!fingerprinter->chunks_left) {
        buf_fail(&fingerprinter->chunks, ERROR_TOO_LARGE);
        return;
    }
    fingerprinter->chunks_left--;
    buf_add(&fingerprinter->chunks, (struct text){(const char *)&chunk, sizeof(chunk)});
}

static struct text take_text(struct fingerprinter *fingerprinter)
{
    struct text text = buf_text(&fingerprinter->text);
    buf_fail(&fingerprinter->chunks, fingerprinter->text.error);
    buf_clear(&fingerprinter->text);
    return text;
}

static void note_edges(struct fingerprinter *fingerprinter, struct text text)
{
    struct part_fingerprint *part = fingerprinter->part;
    if (part->speaker != SPEAKER_SYSTEM || !text.len)
        return;
    size_t len = text.len < EDGE_BYTES ? text.len : EDGE_BYTES;
    if (!part->opening) {
        part->has_billing_line = text_starts_with(text, TEXT("x-anthropic-billing-header:"));
        part->opening =
            (uint16_t)fingerprint_bytes(fingerprinter->key, (struct text){text.data, len});
    }
    part->closing =
        (uint16_t)fingerprint_bytes(fingerprinter->key, text_after(text, text.len - len));
}

static void end_text(struct fingerprinter *fingerprinter)
{
    struct text rest = take_text(fingerprinter);
    note_edges(fingerprinter, rest);
    while (rest.len && !fingerprinter->chunks.error) {
        struct text chunk = {rest.data, chunk_length(rest)};
        add_chunk(fingerprinter, fingerprint_bytes(fingerprinter->key, chunk), chunk.len);
        rest = text_after(rest, chunk.len);
    }
}

/* Adds a chunk of no length, for what shapes the prompt but is not text: a role, a name or an
 * image. */
static void end_label(struct fingerprinter *fingerprinter)
{
    add_chunk(fingerprinter, ~fingerprint_bytes(fingerprinter->key, take_text(fingerprinter)), 0);
}

/* Appends the JSON without spaces or escapes. It reads each byte once, however deep the nesting. */
static void append_json(struct buf *out, struct text json)
{
    struct skim_cursor cursor = {.at = json.data, .end = json.data + json.len};
    struct text string;
    while (cursor.at < cursor.end) {
        if (*cursor.at == '"' && skim_take(&cursor, &string)) {
            buf_putc(out, '"');
            skim_append(out, string, out->max_bytes);
            buf_putc(out, '"');
            continue;
        }
        if ((unsigned char)*cursor.at > ' ')
            buf_putc(out, *cursor.at);
        cursor.at++;
    }
}

static void append_value(struct buf *out, struct text value)
{
    if (skim_is_string(value))
        skim_append(out, value, out->max_bytes);
    else if (value.data)
        append_json(out, value);
}

/* The order of members counts, since chat templates keep it. */
static void append_object(struct buf *out, struct text object)
{
    struct text key, value;
    for (struct skim_cursor cursor = skim_object(object);
         skim_next_member(&cursor, &key, &value);) {
        if (skim_string_is(key, "cache_control"))
            continue;
        append_json(out, key);
        buf_putc(out, ':');
        append_json(out, value);
    }
}

uint64_t fingerprint_json(struct fingerprinter *fingerprinter, struct text json)
{
    append_json(&fingerprinter->text, json);
    return fingerprint_bytes(fingerprinter->key, take_text(fingerprinter));
}

static void add_piece(struct fingerprinter *fingerprinter, const struct prompt_piece *piece)
{
    fingerprinter->part->has_media |= piece->kind == PIECE_MEDIA;
    if (piece->kind == PIECE_MEDIA && skim_is_object(piece->value))
        append_object(&fingerprinter->text, piece->value);
    else
        append_value(&fingerprinter->text, piece->value);
    if (piece->kind == PIECE_MEDIA)
        end_label(fingerprinter);
    else
        end_text(fingerprinter);
}

static void add_pieces(struct fingerprinter *fingerprinter, struct prompt_piece_cursor pieces)
{
    struct prompt_piece piece;
    while (!fingerprinter->chunks.error && prompt_next_piece(&pieces, &piece)) {
        fingerprinter->part->has_reasoning |= piece.kind == PIECE_REASONING;
        if (piece.kind == PIECE_TOOL_RESPONSE) /* which Anthropic's API puts in a user message */
            fingerprinter->part->speaker = SPEAKER_OTHER;
        if (piece.kind != PIECE_TEXT && piece.kind != PIECE_MEDIA) {
            buf_putc(&fingerprinter->text, (char)piece.kind);
            append_value(&fingerprinter->text, piece.id);
            append_value(&fingerprinter->text, piece.name);
            end_label(fingerprinter);
        }
        if (piece.kind != PIECE_TOOL_RESPONSE || !skim_is_array(piece.value)) {
            add_piece(fingerprinter, &piece);
            continue;
        }
        struct prompt_piece_cursor inner = prompt_content(piece.value);
        while (!fingerprinter->chunks.error && prompt_next_piece(&inner, &piece))
            add_piece(fingerprinter, &piece);
    }
}

static enum speaker speaker_of(struct text role)
{
    if (skim_string_is(role, "user"))
        return SPEAKER_USER;
    if (skim_string_is(role, "assistant"))
        return SPEAKER_ASSISTANT;
    return skim_string_is(role, "system") || skim_string_is(role, "developer") ? SPEAKER_SYSTEM
                                                                               : SPEAKER_OTHER;
}

static void add_message(struct fingerprinter *fingerprinter, struct text item)
{
    struct part_fingerprint *part = fingerprinter->part;
    struct prompt_piece_cursor message = prompt_message(item);
    if (!message.role.data) { /* such as a reasoning item of the Responses API */
        struct text type = skim_member(item, "type");
        part->speaker = text_ends_with(type, TEXT("output\"")) ? SPEAKER_OTHER : SPEAKER_ASSISTANT;
        part->has_reasoning = skim_string_is(type, "reasoning");
        append_object(&fingerprinter->text, item);
        end_text(fingerprinter);
        return;
    }
    part->speaker = speaker_of(message.role);
    part->has_reasoning = skim_has_content(message.reasoning);
    append_value(&fingerprinter->text, message.role);
    append_value(&fingerprinter->text, message.name);
    end_label(fingerprinter);
    append_value(&fingerprinter->text, message.reasoning);
    end_text(fingerprinter);
    add_pieces(fingerprinter, message);
}

bool fingerprint_part(struct fingerprinter *fingerprinter, enum prompt_section section,
                      struct text value, struct part_fingerprint *fingerprint)
{
    *fingerprint = (struct part_fingerprint){0};
    fingerprinter->chunks.len = 0;
    fingerprinter->part = fingerprint;
    if (section == PROMPT_SYSTEM) {
        fingerprint->speaker = SPEAKER_SYSTEM;
        add_pieces(fingerprinter, prompt_content(value));
    } else if (section == PROMPT_MODEL) {
        append_value(&fingerprinter->text, value);
        end_label(fingerprinter);
    } else if (section == PROMPT_TOOLS && skim_is_object(value)) {
        append_object(&fingerprinter->text, value);
        end_text(fingerprinter);
    } else if (section == PROMPT_MESSAGES && (skim_is_object(value) || skim_is_string(value))) {
        add_message(fingerprinter, value);
    } else {
        return false;
    }
    fingerprint->hash =
        fingerprint_bytes(fingerprinter->key, buf_text(&fingerprinter->chunks)) + section;
    fingerprint->chunks = (const struct text_chunk *)(const void *)fingerprinter->chunks.data;
    fingerprint->chunk_count = (uint32_t)(fingerprinter->chunks.len / sizeof(struct text_chunk));
    for (uint32_t i = 0; i < fingerprint->chunk_count; i++)
        fingerprint->bytes += fingerprint->chunks[i].bytes;
    return !fingerprinter->chunks.error;
}

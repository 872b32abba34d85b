#include "prompt_measure.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "observe/prompt.h"
#include "record/prompt_size.h"

enum {
    /* Few tokens of letters are longer. Rules of dashes and the like can be much longer. */
    LONG_TOKEN_BYTES = 16,
    MAX_SPECIAL_TOKEN_BYTES = 32,
    MAX_TOKENS_AROUND_PART = 64, /* that a template adds to a message */
    MAX_MEDIA_TOKENS = 1024,     /* that are set aside for an image, however small */
};

enum byte_class {
    BYTE_SPACE,
    BYTE_LETTER, /* or anything outside ASCII, or the apostrophe of a contraction */
    BYTE_DIGIT,
    BYTE_PUNCTUATION,
};

static enum byte_class class_at(struct text text, size_t at)
{
    unsigned char c = at < text.len ? (unsigned char)text.data[at] : ' ';
    if (c <= ' ')
        return BYTE_SPACE;
    if (c >= 0x80 || c == '\'' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'))
        return BYTE_LETTER;
    return c >= '0' && c <= '9' ? BYTE_DIGIT : BYTE_PUNCTUATION;
}

/* The length of a word in brackets, such as <|im_end|> or [INST], which may be one token. Else 0.
 */
static size_t special_token_len(struct text text, size_t at)
{
    if (text.data[at] != '<' && text.data[at] != '[')
        return 0;
    char closer = text.data[at] == '<' ? '>' : ']';
    for (size_t len = 1; len < MAX_SPECIAL_TOKEN_BYTES && class_at(text, at + len); len++) {
        if (text.data[at + len] == closer)
            return len + 1;
    }
    return 0;
}

int64_t prompt_min_tokens(struct text text)
{
    int64_t tokens = 0;
    for (size_t at = 0, len; at < text.len; at += len) {
        len = special_token_len(text, at);
        if (len) {
            tokens++;
            continue;
        }
        enum byte_class class = class_at(text, at);
        for (len = 1; at + len < text.len && class_at(text, at + len) == class; len++)
            continue;
        if (class == BYTE_LETTER && len >= LONG_TOKEN_BYTES)
            tokens += (int64_t)(len / LONG_TOKEN_BYTES);
        else if (class == BYTE_PUNCTUATION) /* a single mark can share the next word's token */
            tokens += len > 1 || class_at(text, at + len) != BYTE_LETTER;
        else
            tokens += class != BYTE_SPACE;
    }
    return tokens;
}

struct measuring {
    struct prompt_size size;
    struct buf decoded;
    int64_t media_count; /* in the part in hand */
    /* Templates drop earlier reasoning and images, so the count can fall as a conversation grows.
     */
    bool may_shrink;
};

static void add_text(struct measuring *measuring, struct text value)
{
    buf_clear(&measuring->decoded);
    skim_append(&measuring->decoded, value, measuring->decoded.max_bytes);
    struct text text = buf_text(&measuring->decoded);
    measuring->size.digest = XXH3_64bits_withSeed(text.data, text.len, measuring->size.digest);
    const char *reasoning_end = memmem(text.data, text.len, "</think>", strlen("</think>"));
    if (reasoning_end) {
        measuring->may_shrink = true;
        text = text_after(text, (size_t)(reasoning_end - text.data));
    }
    measuring->size.min_tokens += prompt_min_tokens(text);
}

static void add_piece(struct measuring *measuring, const struct prompt_piece *piece)
{
    if (piece->kind == PIECE_TEXT)
        add_text(measuring, piece->value);
    else if (piece->kind == PIECE_MEDIA)
        measuring->media_count +=
            skim_is_array(piece->value) ? (int64_t)skim_length(piece->value) : 1;
    measuring->may_shrink |= piece->kind == PIECE_MEDIA || piece->kind == PIECE_REASONING;
}

static void add_part(struct measuring *measuring, struct text part,
                     struct prompt_piece_cursor pieces)
{
    struct prompt_size *size = &measuring->size;
    measuring->media_count = 0;
    measuring->may_shrink |= skim_has_content(pieces.reasoning);
    for (struct prompt_piece piece, inner; prompt_next_piece(&pieces, &piece);) {
        add_piece(measuring, &piece);
        size->ends_with_tool_result = piece.kind == PIECE_TOOL_RESPONSE;
        if (piece.kind != PIECE_TOOL_RESPONSE)
            continue;
        struct prompt_piece_cursor result = prompt_content(piece.value);
        while (prompt_next_piece(&result, &inner))
            add_piece(measuring, &inner);
    }
    int64_t max_tokens =
        (int64_t)part.len + MAX_TOKENS_AROUND_PART + measuring->media_count * MAX_MEDIA_TOKENS;
    if (max_tokens > size->max_part_tokens)
        size->max_part_tokens = max_tokens;
}

/* Agents put lines that change with every request into the system prompt, so the digest has only
 * its size. */
static void add_preamble(struct measuring *measuring, struct prompt_part *sections,
                         struct text model)
{
    struct prompt_size *size = &measuring->size;
    struct prompt_part *system = &sections[PROMPT_SYSTEM], *tools = &sections[PROMPT_TOOLS];
    if (prompt_next_part(system))
        add_part(measuring, system->value, prompt_content(system->value));
    size->digest = XXH3_64bits_withSeed(model.data, model.len, system->value.len);
    while (prompt_next_part(tools)) {
        size->digest = XXH3_64bits_withSeed(tools->value.data, tools->value.len, size->digest);
        size->min_tool_tokens += prompt_min_tokens(tools->value);
    }
}

static void add_messages(struct measuring *measuring, struct prompt_part *messages)
{
    struct prompt_size *size = &measuring->size;
    for (bool was_models = false; prompt_next_part(messages); size->part_count++) {
        struct prompt_piece_cursor pieces = prompt_message(messages->value);
        bool is_models = skim_string_is(pieces.role, "assistant");
        if (is_models && !was_models)
            size->earlier_digest = size->digest;
        was_models = is_models;
        measuring->may_shrink |= !pieces.role.data; /* such as an item of reasoning */
        add_part(measuring, messages->value, pieces);
    }
}

void prompt_measure(struct record *record, struct text body)
{
    struct measuring measuring = {.decoded = BUF(body.len)};
    struct prompt_part sections[PROMPT_SECTION_COUNT];
    prompt_open(sections, body);
    add_preamble(&measuring, sections, record->model);
    add_messages(&measuring, &sections[PROMPT_MESSAGES]);
    if (measuring.may_shrink || record->type != REQUEST_CHAT)
        measuring.size.digest = measuring.size.earlier_digest = 0;

    bool is_measured = measuring.size.part_count && !measuring.decoded.error;
    struct prompt_size *kept = is_measured ? record_alloc(record, sizeof(*kept)) : NULL;
    if (kept)
        *kept = measuring.size;
    record->prompt_size = kept;
    buf_fini(&measuring.decoded);
}

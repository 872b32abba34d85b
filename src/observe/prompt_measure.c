#include "prompt_measure.h"

#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "observe/prompt.h"
#include "record/prompt_size.h"

enum {
    /* Few tokens of letters are longer. Rules of dashes and the like can be much longer. */
    LONG_TOKEN_BYTES = 32,
    MAX_SPECIAL_TOKEN_BYTES = 32,
    MAX_TOKENS_AROUND_PART = 64, /* that a template adds to a message */
    MAX_MEDIA_TOKENS = 1024,     /* that are set aside for an image, however small */
};

enum character_class {
    CLASS_SPACE,
    CLASS_LETTER, /* or the apostrophe of a contraction */
    CLASS_DIGIT,
    CLASS_PUNCTUATION,
};

static unsigned char byte_at(struct text text, size_t at)
{
    return at < text.len ? (unsigned char)text.data[at] : ' ';
}

static bool is_ascii_letter(unsigned char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static bool is_continuation(unsigned char c)
{
    return (c & 0xC0) == 0x80;
}

/* Outside ASCII, all are letters but U+0080 to U+00BF, U+2000 to U+303F, and U+F000 and above. */
static enum character_class class_outside_ascii(struct text text, size_t at)
{
    for (int back = 0; back < 3 && at && is_continuation(byte_at(text, at)); back++)
        at--;
    unsigned char first = byte_at(text, at), second = byte_at(text, at + 1);
    bool is_apostrophe = text_starts_with(text_after(text, at), TEXT("\u2019"));
    if (is_apostrophe && is_ascii_letter(byte_at(text, at + strlen("\u2019"))))
        return CLASS_LETTER;
    bool is_symbol =
        first == 0xC2 || first == 0xE2 || (first == 0xE3 && second == 0x80) || first >= 0xEF;
    return is_symbol ? CLASS_PUNCTUATION : CLASS_LETTER;
}

static enum character_class class_at(struct text text, size_t at)
{
    unsigned char c = byte_at(text, at);
    if (c <= ' ')
        return CLASS_SPACE;
    if (c >= 0x80)
        return class_outside_ascii(text, at);
    if (is_ascii_letter(c) || (c == '\'' && is_ascii_letter(byte_at(text, at + 1))))
        return CLASS_LETTER;
    return c >= '0' && c <= '9' ? CLASS_DIGIT : CLASS_PUNCTUATION;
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

/* A single mark can share the next word's token, and slashes that of the previous line's end. */
static bool may_share_token(struct text text, size_t at, size_t len)
{
    size_t mark_len = 1;
    while (mark_len < len && is_continuation(byte_at(text, at + mark_len)))
        mark_len++;
    if (mark_len == len && class_at(text, at + len) == CLASS_LETTER)
        return true;
    return at && text.data[at] == '/' && text.data[at - 1] == '\n';
}

/* One space can share the next word's token, and line ends that of the punctuation before them. */
static bool is_spacing_a_token(struct text text, size_t at, size_t len)
{
    if (!at || at + len == text.len) /* a template may trim it */
        return false;
    if (len > 1 && text.data[at + len - 2] == ' ' && text.data[at + len - 1] == ' ')
        return true;
    return text.data[at] == '\n' && class_at(text, at - 1) != CLASS_PUNCTUATION;
}

/* Tokenizers split text into runs of letters, of digits and of punctuation before they look
 * anything up, so each such run takes at least one token. Those of many embedding models drop line
 * ends and indentation. */
static int64_t min_tokens(struct text text, bool keeps_spacing)
{
    int64_t tokens = 0;
    for (size_t at = 0, len; at < text.len; at += len) {
        len = special_token_len(text, at);
        if (len) {
            tokens++;
            continue;
        }
        enum character_class class = class_at(text, at);
        for (len = 1; at + len < text.len && class_at(text, at + len) == class; len++)
            continue;
        if (class == CLASS_LETTER && len >= LONG_TOKEN_BYTES)
            tokens += (int64_t)(len / LONG_TOKEN_BYTES);
        else if (class == CLASS_PUNCTUATION)
            tokens += !may_share_token(text, at, len);
        else if (class == CLASS_SPACE)
            tokens += keeps_spacing && is_spacing_a_token(text, at, len);
        else
            tokens++;
    }
    return tokens;
}

struct measuring {
    struct prompt_size size;
    struct buf decoded;
    bool is_generation;
    /* Of the model's turn in hand. Some templates show only the calls of a turn that has any. */
    int64_t turn_tokens;
    bool turn_has_call;
    /* Templates drop earlier reasoning and images, so a longer conversation can have fewer tokens.
     */
    bool may_shrink;
};

static void add_to_digest(struct measuring *measuring, struct text text)
{
    measuring->size.digest = XXH3_64bits_withSeed(text.data, text.len, measuring->size.digest);
}

/* This and the next two return the fewest tokens that the text can have. */
static int64_t read_text(struct measuring *measuring, struct text value)
{
    buf_clear(&measuring->decoded);
    skim_append(&measuring->decoded, value, measuring->decoded.max_bytes);
    struct text text = buf_text(&measuring->decoded);
    add_to_digest(measuring, text);
    const char *reasoning_end = memmem(text.data, text.len, "</think>", strlen("</think>"));
    if (reasoning_end) {
        measuring->may_shrink = true;
        text = text_after(text, (size_t)(reasoning_end - text.data));
    }
    return min_tokens(text, measuring->is_generation);
}

static int64_t read_piece(struct measuring *measuring, const struct prompt_piece *piece)
{
    if (piece->kind == PIECE_TOOL_CALL) {
        measuring->turn_has_call = true;
        add_to_digest(measuring, piece->value);
    }
    if (piece->kind == PIECE_MEDIA) {
        size_t count = skim_is_array(piece->value) ? skim_length(piece->value) : 1;
        measuring->size.max_media_tokens += (int64_t)count * MAX_MEDIA_TOKENS;
    }
    measuring->may_shrink |= piece->kind == PIECE_MEDIA || piece->kind == PIECE_REASONING;
    return piece->kind == PIECE_TEXT ? read_text(measuring, piece->value) : 0;
}

/* Ollama refuses tools for a model whose template has no place for them. Without tools, nothing
 * shows that the template has a place for their results. */
static int64_t read_pieces(struct measuring *measuring, struct prompt_piece_cursor pieces)
{
    int64_t tokens = 0, result_tokens = 0;
    measuring->may_shrink |= skim_has_content(pieces.reasoning);
    for (struct prompt_piece piece, inner; prompt_next_piece(&pieces, &piece);) {
        tokens += read_piece(measuring, &piece);
        measuring->size.ends_with_tool_result = piece.kind == PIECE_TOOL_RESPONSE;
        if (piece.kind != PIECE_TOOL_RESPONSE)
            continue;
        struct prompt_piece_cursor result = prompt_content(piece.value);
        while (prompt_next_piece(&result, &inner))
            result_tokens += read_piece(measuring, &inner);
    }
    return tokens + (measuring->size.min_tool_tokens ? result_tokens : 0);
}

/* Agents put lines that change with every request into the system prompt, so the digest has only
 * its size. */
static void add_preamble(struct measuring *measuring, struct prompt_part *sections,
                         struct text model)
{
    struct prompt_size *size = &measuring->size;
    struct prompt_part *system = &sections[PROMPT_SYSTEM], *tools = &sections[PROMPT_TOOLS];
    if (prompt_next_part(system))
        size->min_tokens += read_pieces(measuring, prompt_content(system->value));
    size->digest = XXH3_64bits_withSeed(model.data, model.len, system->value.len);
    while (prompt_next_part(tools)) {
        add_to_digest(measuring, tools->value);
        size->min_tool_tokens += min_tokens(tools->value, false);
    }
}

static void end_turn(struct measuring *measuring)
{
    if (!measuring->turn_has_call)
        measuring->size.min_tokens += measuring->turn_tokens;
    measuring->turn_tokens = 0;
    measuring->turn_has_call = false;
}

/* Most templates skip a role that they do not know, such as `developer`. */
static bool is_always_shown(struct text role)
{
    return skim_string_is(role, "user") || skim_string_is(role, "system") ||
           skim_string_is(role, "tool");
}

static bool has_several_pieces(struct prompt_piece_cursor pieces)
{
    struct text element;
    int count = 0;
    while (count < 2 && skim_next_element(&pieces.content, &element))
        count++;
    return count == 2;
}

static void add_messages(struct measuring *measuring, struct prompt_part *messages)
{
    struct prompt_size *size = &measuring->size;
    int64_t previous_max_tokens = 0;
    for (bool was_models = false; prompt_next_part(messages); size->part_count++) {
        struct prompt_piece_cursor pieces = prompt_message(messages->value);
        bool is_models = skim_string_is(pieces.role, "assistant");
        if (is_models && !was_models)
            size->earlier_digest = size->digest;
        if (!is_models)
            end_turn(measuring);
        was_models = is_models;
        measuring->may_shrink |= !pieces.role.data; /* such as an item of reasoning */
        int64_t tokens = read_pieces(measuring, pieces);
        if (is_models)
            measuring->turn_tokens += tokens;
        else if (is_always_shown(pieces.role))
            size->min_tokens += tokens;

        int64_t max_tokens = (int64_t)messages->value.len + MAX_TOKENS_AROUND_PART;
        size->max_part_tokens = MAX(size->max_part_tokens, max_tokens);
        /* Ollama may make several messages of a list of parts, and drop the first of them. */
        if (has_several_pieces(pieces))
            previous_max_tokens = MAX(previous_max_tokens, max_tokens);
        size->max_old_message_tokens = MAX(size->max_old_message_tokens, previous_max_tokens);
        previous_max_tokens = skim_string_is(pieces.role, "system") ? 0 : max_tokens;
    }
    end_turn(measuring);
}

void prompt_measure(struct record *record, struct text body)
{
    struct measuring measuring = {.decoded = BUF(body.len),
                                  .is_generation = record->type != REQUEST_EMBEDDINGS};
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

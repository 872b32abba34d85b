#include "observe/reply_digest.h"

#include "observe/prompt.h"

/* APIs differ in how they space arguments, and in whether a call without any has its braces. */
static bool is_hashed(unsigned char byte)
{
    return byte > ' ' && byte != '{' && byte != '}';
}

static void add_bytes(struct reply_digest *digest, enum reply_part part, struct text bytes)
{
    uint32_t hash = digest->hashes[part];
    for (size_t i = 0; i < bytes.len; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        hash = is_hashed(byte) ? hash * 33 + byte : hash;
    }
    digest->hashes[part] = hash;
    digest->bytes[part] += (uint32_t)bytes.len;
}

void reply_digest_add(struct reply_digest *digest, enum reply_part part, struct text value)
{
    char decoded[KIB];
    if (skim_is_object(value)) {
        add_bytes(digest, part, value);
    } else if (value.len <= sizeof(decoded)) {
        add_bytes(digest, part,
                  (struct text){decoded, skim_decode(value, decoded, sizeof(decoded))});
    } else {
        struct buf text = BUF(value.len);
        skim_append(&text, value, value.len);
        add_bytes(digest, part, buf_text(&text));
        buf_fini(&text);
    }
}

/* A stream has the reasoning itself if the engine shows it, and otherwise its summary. */
static void add_reasoning_item(struct reply_digest *digest, struct text item)
{
    struct text content, summary, part;
    SKIM_FIELDS(item, SKIM(content), SKIM(summary));
    struct skim_cursor parts = skim_array(skim_has_content(content) ? content : summary);
    while (skim_next_element(&parts, &part))
        reply_digest_add(digest, REPLY_REASONING, skim_member(part, "text"));
}

void reply_digest_add_message(struct reply_digest *digest, struct text item)
{
    struct prompt_piece_cursor message = prompt_message(item);
    if (!message.role.data) {
        add_reasoning_item(digest, item);
        return;
    }
    if (skim_is_string(message.reasoning))
        reply_digest_add(digest, REPLY_REASONING, message.reasoning);
    struct prompt_piece piece;
    while (prompt_next_piece(&message, &piece)) {
        if (piece.kind == PIECE_REASONING)
            reply_digest_add(digest, REPLY_REASONING, piece.value);
        else if (piece.kind == PIECE_TEXT)
            reply_digest_add(digest, REPLY_TEXT, piece.value);
        else if (piece.kind == PIECE_TOOL_CALL)
            reply_digest_add(digest, REPLY_ARGUMENTS, piece.value);
    }
}

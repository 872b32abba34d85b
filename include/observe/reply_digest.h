/* Hashes of what a model's reply says. They are the same whether they are taken from the engine's
 * stream or from the next request, which sends the reply back, and so show whether it was altered.
 */
#pragma once

#include "base/buf.h"

enum reply_part {
    REPLY_REASONING,
    REPLY_TEXT,
    REPLY_ARGUMENTS, /* of its tool calls */
    REPLY_PART_COUNT,
};

/* Zeroed, it is that of an empty reply. */
struct reply_digest {
    uint32_t hashes[REPLY_PART_COUNT]; /* of all but white space and braces */
    uint32_t bytes[REPLY_PART_COUNT];
};

/* `value` is a JSON string, or an object of arguments. */
void reply_digest_add(struct reply_digest *digest, enum reply_part part, struct text value);
/* `item` is a chat message, or an item of the Responses API. */
void reply_digest_add_message(struct reply_digest *digest, struct text item);

static inline size_t reply_digest_bytes(const struct reply_digest *digest)
{
    return (size_t)digest->bytes[REPLY_REASONING] + digest->bytes[REPLY_TEXT] +
           digest->bytes[REPLY_ARGUMENTS];
}

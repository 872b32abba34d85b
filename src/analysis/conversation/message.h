/* Captured content as messages in OpenAI's plain shape, with marks for what that shape would lose.
 * docs/reference.md lists the members. */
#pragma once

#include <jansson.h>

#include "record/span_group.h"

/* The system prompt and the history that a request sent. */
json_t *messages_of_input(const struct content *content);
/* The first choice, which holds any others. NULL if nothing came. */
json_t *message_of_output(const struct content *content, enum outcome outcome);

struct text message_text(const json_t *message, const char *key);
bool message_is_reply(const json_t *message);
/* Equal for a message and for what a client makes of it without editing it: white space, reasoning
 * and the ids of a reply's calls do not count. */
uint64_t message_hash(const json_t *message);

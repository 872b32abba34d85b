/* Turns captured content into messages in OpenAI's plain shape, with extra members for what that
 * shape cannot hold. docs/reference/request.md lists the members. */
#pragma once

#include <jansson.h>

#include "record/span_group.h"

/* The system prompt and the history that a request sent. */
json_t *message_list_of_input(const struct content *content);
/* The first choice, which holds any others. NULL if nothing came. */
json_t *message_of_output(const struct content *content, enum outcome outcome);

struct text message_text(const json_t *message, const char *key);
bool message_is_reply(const json_t *message);
/* The number of system and developer messages at the start of a list. */
size_t message_count_instructions(const json_t *messages);
/* The hash ignores what clients change when they send a message back unedited: white space,
 * reasoning, the ids of a reply's tool calls, and the spelling of their arguments. */
uint64_t message_hash(const json_t *message);
/* Two spellings of the same arguments are cut at different places, and cannot then be compared. */
bool message_may_differ_only_by_cut(const json_t *a, const json_t *b);

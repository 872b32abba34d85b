/* Turns the prompt of any dialect's request into GenAI messages, for --capture-content. */
#pragma once

#include "record/span_group.h"

/* Each text is cut at `max_text_bytes`. Of a history too long for one attribute, the newest
 * messages are kept, and of a message too long for it, the last parts. */
void capture_prompt(struct content *content, struct text body, size_t max_text_bytes);

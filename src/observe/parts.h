/* Writes messages and their parts in the shapes of the GenAI conventions. */
#pragma once

#include "observe/prompt.h"

enum {
    TEXTS_PER_ATTRIBUTE = 8 /* an attribute holds about this many texts of the largest size */
};

/* Appends a JSON string's characters, or any other value's JSON. False if it had to be cut at
 * the buffer's ceiling. */
bool parts_append_decoded(struct buf *text, struct text value);

struct buf parts_open_list(size_t max_text_bytes);
/* Finishes `list`. NULL if it has no items, or memory ran out. */
char *parts_take_list(struct buf *list);
/* Leaves the message and its list of parts open. */
void parts_open_message(struct buf *list, struct text role);
/* Takes decoded text. The payload of any base64 data URL in it is left out. */
void parts_write(struct buf *list, struct prompt_piece piece, bool was_cut);

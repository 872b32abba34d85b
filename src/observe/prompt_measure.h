#pragma once

#include "record/record.h"

/* Sets the record's `prompt_size` from the request's JSON, unless memory runs out. */
void prompt_measure(struct record *record, struct text body);

/* Tokenizers split text into runs of letters, of digits and of punctuation before they look
 * anything up, so each such run takes at least one token. */
int64_t prompt_min_tokens(struct text text);

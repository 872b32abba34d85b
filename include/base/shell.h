/* Commands that are printed to be pasted into a shell. */
#pragma once

#include "base/buf.h"

/* Appends one word, quoted if it needs that. It has no control character, whatever `word` has. */
void shell_add_word(struct buf *out, const char *word);

/* Writes a command's answer to standard output. */
#pragma once

#include "base/buf.h"

/* Prints and removes all of `out` except its last byte, from which emit.h knows whether the next
 * item needs a comma. */
void answer_print_so_far(struct buf *out);
/* Prints the rest of `json`, which is empty for an answer in text, and frees it. Returns the exit
 * status, which is a failure if there is a `problem`, which it logs, or if the answer could not
 * be written. */
int answer_finish(struct buf *json, const char *problem);

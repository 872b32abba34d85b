/* Copies out all that a verdict needs of a match, since the earlier prompt may be forgotten before
 * the request ends. */
#pragma once

#include "prompt_search.h"

/* `predecessor` must be zeroed. The caller frees its `request_id`. */
void predecessor_describe(struct predecessor *predecessor, struct prompt_query *query,
                          const struct prompt_match *match);

/* Takes a batch of the engine's spans, whatever brought it. Refusals have OTLP/HTTP's statuses. */
#pragma once

#include "admin/handlers.h"

/* Appends a piece of a batch to `body`, whose ceiling is --max-intake-size, and counts it in
 * `buffered_bytes`. False, with the refusal in `answer`, if it or all batches together are too
 * large. */
MUST_CHECK bool intake_gather(struct buf *body, struct text piece, size_t *buffered_bytes,
                              struct answer *answer);
/* False, with the refusal, unless the sender's name for its compression is one that we read. */
MUST_CHECK bool intake_check_compression(struct text name, struct answer *answer);
/* The batch is in `answer->encoding`. */
void intake_take(const struct services *services, struct text batch, bool is_gzipped,
                 struct answer *answer);

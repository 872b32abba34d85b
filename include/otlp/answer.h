/* What a receiver answers: an export response, or the status of a refusal. */
#pragma once

#include "record/span_group.h"

/* `message` says why, if any spans were rejected. */
void otlp_write_response(struct buf *out, enum encoding encoding, size_t rejected_spans,
                         const char *message);
void otlp_write_refusal(struct buf *out, enum encoding encoding, const char *message);

/* Both append any message. This one returns the number of spans rejected. */
int64_t otlp_read_response(enum encoding encoding, struct text body, struct buf *message);
/* Returns how long the receiver asks the sender to wait, or UNKNOWN. */
int64_t otlp_read_refusal(enum encoding encoding, struct text body, struct buf *message);

/* Attempts for the tests of the stash and the joiner. */
#pragma once

#include "stash/stash.h"

/* Files a sampled or unsampled attempt under "cmpl-" and `id`, which may grow. Its trace and span
 * ids start with the given bytes. */
static inline void attempt_begin(struct attempt *attempt, struct stash *stash, uint8_t trace,
                                 uint8_t span, bool sampled, struct buf *id)
{
    *attempt = (struct attempt){.record = record_new()};
    attempt->record->trace_id.bytes[0] = trace;
    attempt->record->engine_span_id.bytes[0] = span;
    attempt->record->trace_flags = sampled ? TRACE_FLAG_SAMPLED : 0;
    stash_enter(stash, attempt);
    stash_register(stash, attempt, "cmpl-", id, 1);
}

static inline void attempt_end(struct attempt *attempt, struct stash *stash, int64_t now_ns)
{
    stash_leave(stash, attempt, now_ns);
    record_release(attempt->record);
}

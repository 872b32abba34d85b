#pragma once

#include "http_reader.h"

#define TOKEN_VARIANTS 8

/* Wire bytes in vLLM's shapes, built once so that serving them costs only the send. */
struct replies {
    struct bytes completion;
    struct bytes stream_start; /* headers and the first token */
    struct bytes tokens[TOKEN_VARIANTS];
    struct bytes stream_end; /* finish reason, usage, [DONE] and the last chunk */
    struct bytes empty_object;
    struct bytes metrics;
};

/* With timings, a tracing proxy has the most to do: five spans for each request. An engine that
 * sends spans gives the timings there. */
void replies_init(struct replies *replies, bool has_timings);

/* A token of "@" and the time in ns, by the clock that the kernel stamps packets with.
 * Valid until the next call. */
struct bytes replies_stamp(void);

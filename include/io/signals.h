/* The signals that tracecar acts on, which only the main thread takes. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#define SIGNALS_FOREVER INT64_C(-1)

struct signals {
    sigset_t set;
    bool ends_with_terminal;
    bool stopping;
};

/* Call it before any thread starts. With `is_parent`, tracecar runs the engine as its child, and
 * also stops when its terminal closes, as the engine would have done alone. */
void signals_block(struct signals *signals, bool is_parent);
/* Returns the signal, or -1 if none came in time. Once `stopping` is set it does not wait. */
int signals_wait(struct signals *signals, int64_t ns);
/* From now on, SIGTERM and SIGINT exit at once. */
void signals_exit_on_next(void);

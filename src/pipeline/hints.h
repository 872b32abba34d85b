/* Tells the operator, once, how to make the engine report what it never has. An engine's flag is
 * named only for replies that are known to be its own, or look like it. A zeroed one is ready, and
 * any thread may use it. */
#pragma once

#include "engines/engine.h"

enum hint_topic {
    HINT_USAGE,
    HINT_CACHED,
    HINT_TIMINGS,
    HINT_SLOTS,
    HINT_COUNT,
};

struct hints {
    const struct engine *_Atomic engine; /* the last one seen that has flags to suggest */
    atomic_int misses[HINT_COUNT];       /* negative once the topic is settled */
};

void hints_add(struct hints *hints, const struct record *record);
/* Says what a short run did not get to. */
void hints_finish(struct hints *hints);

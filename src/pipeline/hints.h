/* Tells the operator, once, how to make the engine report what it never has. An engine's flag is
 * named only for replies that bear its mark. A zeroed one is ready, and any thread may use it. */
#pragma once

#include "record/record.h"

enum hint_topic {
    HINT_USAGE,
    HINT_VLLM_CACHE,
    HINT_VLLM_TIMINGS,
    HINT_SGLANG_CACHE,
    HINT_SGLANG_TIMINGS,
    HINT_SLOTS,
    HINT_COUNT,
};

struct hints {
    atomic_int misses[HINT_COUNT]; /* negative once the topic is settled */
};

void hints_add(struct hints *hints, const struct record *record);
/* Says what a short run did not get to. */
void hints_finish(struct hints *hints);

/* What is asked of malloc and of the scheduler. Either may decline. */
#pragma once

#include "base/units.h"

enum {
    OWN_PAGES_BYTES = 128 * KIB /* a block this large goes back to the system when it is freed */
};

/* Has memory given back after a burst. Before any other thread starts. */
void tuning_malloc(void);
/* Lets this thread cut in when it wakes, with no larger share of the processor. Linux 6.12 and
 * later. */
void tuning_for_latency(void);
/* For a thread that can wait: when it wakes, it takes the core from nobody. */
void tuning_for_background(void);

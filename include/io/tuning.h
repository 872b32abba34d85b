/* Settings for malloc and the scheduler. They are hints, so failures are ignored. */
#pragma once

#include "base/units.h"

enum {
    /* A block this large has its own mapping, which goes back to the system when it is freed. */
    TUNING_MMAP_THRESHOLD_BYTES = 128 * KIB
};

/* Makes malloc give memory back after a burst. Call it before any other thread starts. */
void tuning_malloc(void);
/* Gives the system back the whole pages among these bytes, whose contents are then lost. */
void tuning_release_pages(char *start, size_t bytes);
/* Gives this thread a short time slice, so that it preempts others when it wakes but gets no larger
 * share of the processor. It takes effect from Linux 6.12. */
void tuning_for_latency(void);
/* Keeps this thread from preempting others when it wakes. */
void tuning_for_background(void);

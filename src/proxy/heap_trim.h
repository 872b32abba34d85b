/* Notices that a worker's burst is over, and has the heap's free pages given back. Small blocks
 * that outlive the burst lie scattered among them, so malloc never does that by itself. */
#pragma once

#include "io/jobs.h"

struct ebb {
    struct loop *loop;
    struct jobs *jobs;
    size_t open;        /* exchanges */
    size_t recent_peak; /* since the last look */
    size_t peak;        /* since the last trim */
    struct timer look;
    struct job trim;
    bool is_trimming;
};

void ebb_init(struct ebb *ebb, struct loop *loop, struct jobs *jobs);
void ebb_note_opened(struct ebb *ebb);
void ebb_note_closed(struct ebb *ebb);

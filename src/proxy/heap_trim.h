/* Calls malloc_trim when a worker's burst of requests is over. Small blocks that outlive the burst
 * lie scattered among the heap's free pages, so malloc never gives those pages back by itself. */
#pragma once

#include "io/jobs.h"

struct heap_trim {
    struct loop *loop;
    struct jobs *jobs;
    size_t open;        /* exchanges */
    size_t recent_peak; /* since the last check */
    size_t peak;        /* since the last trim */
    struct timer check;
    struct job trim;
    bool is_trimming;
};

void heap_trim_init(struct heap_trim *heap_trim, struct loop *loop, struct jobs *jobs);
void heap_trim_note_opened(struct heap_trim *heap_trim);
void heap_trim_note_closed(struct heap_trim *heap_trim);

/* What successive readings of an engine's processes say about whether it works. No I/O. */
#pragma once

#include "processes.h"

/* A zeroed one says nothing. */
struct process_evidence {
    bool is_stopped;   /* they are, by a signal or the freezer */
    bool is_computing; /* they are using a CPU, or waiting for one or for a disk */
    int64_t idle_ns;   /* for how long they have done neither */
    bool is_idle_sure; /* every thread has been read in that time */
};

/* `elapsed_ns` is the time between the two readings. */
void process_evidence_update(struct process_evidence *evidence, const struct process_usage *before,
                             const struct process_reading *reading, int64_t elapsed_ns);

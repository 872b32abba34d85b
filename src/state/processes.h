/* Reads the processes of an engine that tracecar started, which are the descendants of its keeper.
 * A zombie counts as gone. The counters never go backwards. */
#pragma once

#include <sys/types.h>

#include "record/engine_state.h"

struct process_reading {
    struct process_usage usage; /* UNKNOWN for whatever cannot be read */
    /* A stopped process has used at least a tenth as much CPU time as the busiest, so it is no mere
     * helper. */
    bool is_busiest_stopped;
    bool waits_for_io;  /* some thread is in uninterruptible sleep, and not because it is frozen */
    int64_t sweep_ns;   /* how long it takes until every sleeping thread has been read again */
    char last_exit[16]; /* the name of the process that was last seen to have gone, or "" */
};

/* Notes the cgroup's counters, so that those in `usage` begin at 0. NULL if memory ran out. */
struct processes *processes_new(pid_t keeper);
void processes_free(struct processes *processes);

/* One thread at a time. It also works after they have all gone, for the OOM kills. Among hundreds
 * of threads, what one does after a long sleep can show a few readings late, except in `cpu_ns`. */
struct process_reading processes_read(struct processes *processes);

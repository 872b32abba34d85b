/* --request-log: one JSON line for each record, written by a thread of its own. */
#pragma once

#include "metrics/exposition.h"
#include "record/record.h"

struct request_log_config {
    char *path; /* NULL: nothing is logged; "-" is standard output */
    size_t max_queue_bytes;
    bool engine_shares_output; /* tracecar runs it, so it has the same standard output and error */
};

/* A file that cannot be opened is tried again for each batch, whose lines count as lost. NULL if
 * memory or threads ran out. */
struct request_log *request_log_start(const struct request_log_config *config);
/* Accepts NULL. Gives up on a disk that is still stuck at the deadline. */
void request_log_stop(struct request_log *log, int64_t deadline_ns);

/* Any thread; never waits for the disk. A full queue loses the line, and counts it. */
void request_log_add(struct request_log *log, struct record *record);
void request_log_reopen(struct request_log *log);
/* Counts of lines. One is finished when it has been written or lost. */
struct request_log_progress {
    int64_t added, finished;
};
struct request_log_progress request_log_progress(struct request_log *log);
/* Accepts NULL, for which it writes zeros. */
void request_log_expose(struct request_log *log, struct exposition *exposition);

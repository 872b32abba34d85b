/* Keeps a crash from costing the log lines and the spans of requests that wait for the engine's
 * spans. A request that has not reached both the log and the collector or spool within a second is
 * copied to the data directory, without any content, and the next start hands on what is left. */
#pragma once

#include "export/backlog.h"
#include "history/log/request_log.h"

/* Each may be NULL. */
struct journal_sinks {
    struct backlog *backlog;
    struct request_log *log;
    const char *log_path;
};

/* Borrows its arguments, and first hands on what an earlier run left. NULL if memory or threads ran
 * out. */
struct journal *journal_start(struct data_dir *dir, struct journal_sinks sinks);
/* Accepts NULL. Call it once every request is settled, and before the sinks are freed. False,
 * freeing nothing, if the disk is still stuck at the deadline. */
MUST_CHECK bool journal_stop(struct journal *journal, int64_t deadline_ns);

/* These two are for any thread, never wait for the disk, and accept NULL. The first returns NULL if
 * there is nothing to protect, or no room. */
MUST_CHECK struct journal_entry *journal_add(struct journal *journal, struct record *record);
/* Call it after the request has been handed to the sinks. It takes the entry. */
void journal_settle(struct journal_entry *entry);

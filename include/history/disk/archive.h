/* Keeps requests and their traces in a data directory. A thread of its own does the writing, and
 * no call here waits for it: what the disk cannot take is lost, and counted. */
#pragma once

#include "history/disk/data_dir.h"
#include "metrics/exposition.h"
#include "record/span_group.h"

/* Borrows `dir`. A full or failing disk does not stop it, but a file that cannot be ours does.
 * Logs the cause of any failure. */
struct archive *archive_start(struct data_dir *dir);
/* Both accept NULL. The first only starts the last write. */
void archive_begin_stop(struct archive *archive);
/* False if the disk is stuck at the deadline: the thread then still uses `dir`. */
MUST_CHECK bool archive_stop(struct archive *archive, int64_t deadline_ns);

/* The rest are for any thread, and borrow what they are given. This takes a record with its spans
 * if they are kept, or with no record an engine's span. */
void archive_add(struct archive *archive, struct record *record, struct span_group *spans);
/* `new_spans` is NULL unless it is only now that they are kept. */
void archive_amend(struct archive *archive, struct record *amended, struct span_group *new_spans);
/* Removes the trace's content and engine spans; its requests' records stay. It is tried until it
 * succeeds. False if too many are waiting for that. */
MUST_CHECK bool archive_delete(struct archive *archive, const struct trace_id *id);
/* Whether the disk may still have spans of this trace that were deleted. */
bool archive_is_deleting(struct archive *archive, const struct trace_id *id);
const char *archive_dir_path(const struct archive *archive);
/* Without an archive, the requests that it would have kept are shown as lost. */
void archive_expose(struct archive *archive, size_t unarchived, struct exposition *exposition);

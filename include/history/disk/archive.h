/* Keeps requests and their traces in a data directory. A thread of its own does the writing, and
 * no call here waits for it: what the disk cannot take is lost, and counted. */
#pragma once

#include "history/disk/data_dir.h"
#include "metrics/exposition.h"
#include "record/span_group.h"

/* A kill may cost at most a second of history. This is well within that, yet fills blocks. */
#define ARCHIVE_WRITE_INTERVAL_NS (300 * MILLISECOND_NS)

/* Borrows `dir`. A full or failing disk does not stop it, but a file that is damaged, newer or
 * another program's does. Logs the cause of any failure. */
struct archive *archive_start(struct data_dir *dir);
/* Starts the last write, and does not wait for it. This and archive_stop accept NULL. */
void archive_begin_stop(struct archive *archive);
/* False if the disk is stuck at the deadline: the thread then still uses `dir`. */
MUST_CHECK bool archive_stop(struct archive *archive, int64_t deadline_ns);

/* Any thread may call the rest. They retain what they queue. */

/* Queues a request's record, with `spans` if those are kept. For an engine's span, `record` is
 * NULL. */
void archive_add(struct archive *archive, struct record *record, struct span_group *spans);
/* Replaces the record that has the same span id. `new_spans` is NULL unless the amendment is what
 * made the request's spans worth keeping. */
void archive_amend(struct archive *archive, struct record *amended, struct span_group *new_spans);
/* Removes the trace's content and engine spans; its requests' records stay. It is retried until it
 * succeeds. False if too many deletions are waiting. */
MUST_CHECK bool archive_delete(struct archive *archive, const struct trace_id *id);
/* Whether the disk may still have spans of this trace that were deleted. */
bool archive_is_deleting(struct archive *archive, const struct trace_id *id);
const char *archive_dir_path(const struct archive *archive);
/* `archive` may be NULL: the `unarchived` requests are then shown as lost. */
void archive_expose(struct archive *archive, size_t unarchived, struct exposition *exposition);

/* History on a disk, as a source. */
#pragma once

#include "history/disk/archive.h"
#include "history/source.h"

/* A data directory, which may be in use. Borrows `path`. NULL after writing why to `problem`. */
struct source *archive_source_open(const char *path, char *problem, size_t problem_bytes);

/* A log's lines in a temporary file with no name, where they are far quicker to ask about. Borrows
 * `path`, which is the log's. NULL if memory ran out; the other two set the source's problem. */
struct source *archive_copy_new(const char *path);
MUST_CHECK bool archive_copy_add(void *copy, struct text line, const struct summary_row *row);
MUST_CHECK bool archive_copy_finish(struct source *copy);

/* All that a running sidecar has, each request once. Takes `memory`, even if memory runs out. */
struct source *live_source_new(struct source *memory, struct archive *archive,
                               size_t max_trace_spans);

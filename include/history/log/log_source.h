/* A request log as a source of history. */
#pragma once

#include "history/log/span_owners.h"

/* For both, "-" is standard input, and the path is borrowed. Unless `owners` is NULL, the source
 * has only the requests that it owns. They return NULL after printing the reason. */

/* Each question reads the log through, in constant memory. If there will be several questions, what
 * comes through a pipe is first copied to a temporary file. */
struct source *log_source_open(const char *path, bool is_read_again, struct span_owners *owners);
/* The log is read now, into a temporary file that answers questions quickly. */
struct source *log_source_copy(const char *path, struct span_owners *owners);

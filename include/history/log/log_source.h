/* A request log as a source of history. Each question reads it through, in constant memory. */
#pragma once

#include "history/source.h"

/* "-" is standard input. Borrows the path. NULL after saying why. */
struct source *log_source_open(const char *path, bool is_read_again);
/* The same, but the log is read now, into a form that answers quickly. */
struct source *log_source_copy(const char *path);

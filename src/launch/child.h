/* A command that runs under a keeper, one at a time, seen from tracecar's main thread. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "engines/string_list.h"
#include "keeper.h"

/* A zeroed one has ended. */
struct child {
    pid_t keeper; /* 0 once it has ended */
    int status;   /* as a shell gives it */
};

/* Looks along the PATH of `variables`, as a shell would. Returns 0, or that shell's status. */
int child_find_program(const char *name, const struct string_list *variables, char path[PATH_MAX]);

/* Logs the cause of any failure. */
MUST_CHECK bool child_start(struct child *child, const struct child_spec *spec);
/* Whether it and all of its processes are gone. Also reaps whatever else has come to PID 1. */
bool child_has_ended(struct child *child);
/* Asks it to stop, and kills it after `grace_ns`, in which case it returns false. */
bool child_stop(struct child *child, int64_t grace_ns);

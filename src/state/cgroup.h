/* What the cgroups of a process show: CPU throttling, OOM kills and the freezer. Each controller
 * may be on cgroup v1 or v2. One thread at a time. */
#pragma once

#include <sys/types.h>

#include "record/engine_state.h"

/* `root` is borrowed, and goes before every path: "" for the real files. The counters begin at 0,
 * in the cgroups of `pid`. NULL if memory ran out. */
struct cgroup *cgroup_new(const char *root, pid_t pid);
void cgroup_free(struct cgroup *cgroup);

/* Sets `periods`, `throttled_periods` and `oom_kills`. The first two are those of the tightest CPU
 * quota in sight, and UNKNOWN without one. From now on the counters follow the cgroups of `pid`; if
 * it is 0 or has gone, they stay with the same cgroups. */
void cgroup_read(struct cgroup *cgroup, pid_t pid, struct process_usage *usage);

/* For processes in the same cgroups, one answer serves until the next cgroup_read. */
bool cgroup_is_frozen(struct cgroup *cgroup, pid_t pid);

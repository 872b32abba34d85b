/* The one diagnosis, run over what a sidecar has in memory. It never waits for a disk. */
#pragma once

#include "analysis/report/report.h"
#include "history/memory/recent.h"
#include "state/monitor.h"

enum {
    PRESENT_WINDOW_S = 60 /* for this long after its end, a request's troubles still hold */
};

struct present_sources {
    struct monitor *monitor;
    struct recent *recent;
    const struct slo *slo;
};

/* Zeroed, it is empty. It must not be moved, since the report borrows the run. */
struct present {
    struct report *report;
    struct survey *survey;
    struct engine_run run;
    enum engine_state state;
    int64_t state_since_unix_ns;
};

/* Notes the engine's run and state. Call it first; only present_diagnose_now needs the monitor
 * after that. */
void present_init(struct present *present, const struct present_sources *sources);
void present_fini(struct present *present);

/* Each of these makes the report, and is false if memory ran out. The first has the causes that
 * hold now: of the engine, the requests in flight, and those that have just ended. */
MUST_CHECK bool present_diagnose_now(struct present *present,
                                     const struct present_sources *sources);
/* This has those of the latest requests, however long ago they ended, and the engine's exit. */
MUST_CHECK bool present_diagnose_run(struct present *present,
                                     const struct present_sources *sources);

/* --notices: lines on standard error when a trouble starts and ends, and the headline of the run.
 * It has no thread of its own, and nothing on a request's path calls it. One thread uses it. */
#pragma once

#include "io/address.h"
#include "present/present.h"

struct notices_config {
    struct present_sources sources;
    struct stash *stash;
    const char *slo;            /* as the user gave it, or NULL */
    const char *history;        /* a data directory or a request log that has this run, or NULL */
    const union address *admin; /* or NULL */
};

/* Borrows what the configuration points to. NULL if memory ran out. The rest accept NULL. */
struct notices *notices_new(const struct notices_config *config);
/* Call it about every second. While nothing happens, it only reads three counters. */
void notices_check(struct notices *notices);

/* The three steps of the exit: before the monitor stops, once the last record is in the pipeline,
 * and after everything else has been logged. The last prints the headline, and frees. */
void notices_leave_monitor(struct notices *notices);
void notices_judge_run(struct notices *notices);
void notices_finish(struct notices *notices);

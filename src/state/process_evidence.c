#include "process_evidence.h"

#include "base/units.h"

enum {
    /* Of one core. Below the first, the processes do nothing but answer tracecar's questions. */
    IDLE_PERCENT = 2,
    WORKING_PERCENT = 20,
};

/* An average over a longer time says little about the present. */
static const int64_t max_elapsed_ns = 3 * SECOND_NS;

enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_IDLE,
    ACTIVITY_SLIGHT,
    ACTIVITY_WORKING,
};

static enum activity activity_between(const struct process_usage *before,
                                      const struct process_reading *reading, int64_t elapsed_ns)
{
    const struct process_usage *after = &reading->usage;
    if (before->cpu_ns == UNKNOWN || after->cpu_ns == UNKNOWN || elapsed_ns >= max_elapsed_ns)
        return ACTIVITY_UNKNOWN;
    int64_t used_ns = after->cpu_ns - before->cpu_ns, waited_ns = 0;
    if (before->cpu_wait_ns != UNKNOWN && after->cpu_wait_ns != UNKNOWN)
        waited_ns = after->cpu_wait_ns - before->cpu_wait_ns;
    if (reading->waits_for_io || 100 * (used_ns + waited_ns) >= WORKING_PERCENT * elapsed_ns)
        return ACTIVITY_WORKING;
    return 100 * used_ns < IDLE_PERCENT * elapsed_ns ? ACTIVITY_IDLE : ACTIVITY_SLIGHT;
}

/* A stopped helper is to blame only if the others are doing nothing either. */
static bool is_stopped(const struct process_reading *reading, enum activity activity,
                       bool was_stopped)
{
    if (reading->is_busiest_stopped)
        return true;
    if (reading->usage.stopped <= 0)
        return false;
    return activity == ACTIVITY_UNKNOWN ? was_stopped : activity == ACTIVITY_IDLE;
}

void process_evidence_update(struct process_evidence *evidence, const struct process_usage *before,
                             const struct process_reading *reading, int64_t elapsed_ns)
{
    enum activity activity = activity_between(before, reading, elapsed_ns);
    evidence->is_stopped = is_stopped(reading, activity, evidence->is_stopped);
    evidence->is_computing = activity == ACTIVITY_WORKING;
    evidence->idle_ns = activity == ACTIVITY_IDLE ? evidence->idle_ns + elapsed_ns : 0;
    evidence->is_idle_sure = evidence->idle_ns >= reading->sweep_ns;
}

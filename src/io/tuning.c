#include "io/tuning.h"

#include <malloc.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_SLACK_BYTES = 2 * MIB
};

/* Left alone, glibc raises both limits with each large block that is freed. Such blocks then come
 * from the heap, where one small neighbour keeps them from being given back. */
void tuning_malloc(void)
{
    mallopt(M_MMAP_THRESHOLD, OWN_PAGES_BYTES);
    mallopt(M_TRIM_THRESHOLD, MAX_SLACK_BYTES);
    /* Each of libcurl's buffers would first have to merge whatever these bins hold. */
    mallopt(M_MXFAST, 0);
}

void tuning_for_latency(void)
{
    /* struct sched_attr, which glibc has only from 2.41. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes;
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) == 0) {
        attributes.slice_ns = MILLISECOND_NS / 4;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

void tuning_for_background(void)
{
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

#include "io/tuning.h"

#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_SLACK_BYTES = 2 * MIB
};

/* By default, glibc raises both thresholds whenever a large block is freed. Large blocks then come
 * from the heap, where one small live neighbour keeps them from being given back. */
void tuning_malloc(void)
{
    mallopt(M_MMAP_THRESHOLD, TUNING_MMAP_THRESHOLD_BYTES);
    mallopt(M_TRIM_THRESHOLD, MAX_SLACK_BYTES);
    /* Turns the fast bins off: malloc would consolidate them before each of libcurl's buffers. */
    mallopt(M_MXFAST, 0);
}

void tuning_release_pages(char *start, size_t bytes)
{
    size_t page_bytes = (size_t)getpagesize();
    size_t before = (page_bytes - (uintptr_t)start % page_bytes) % page_bytes;
    if (bytes >= before + page_bytes)
        madvise(start + before, (bytes - before) / page_bytes * page_bytes, MADV_DONTNEED);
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

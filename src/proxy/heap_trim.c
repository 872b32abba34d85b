#include "heap_trim.h"

#include <malloc.h>

/* Trimming blocks every thread that allocates, so a smaller burst is not worth it. */
static const size_t min_peak_exchanges = 64;
/* Long enough for the burst's idle connections to the engine to have been closed too. */
static const int64_t period_ns = 5 * SECOND_NS;

static void trim(struct job *job)
{
    (void)job;
    malloc_trim(0);
}

static void on_trimmed(struct job *job)
{
    OWNER_OF(job, struct heap_trim, trim)->is_trimming = false;
}

static void schedule_check(struct heap_trim *heap_trim)
{
    if (heap_trim->peak >= min_peak_exchanges && !heap_trim->check.due_ns)
        timers_arm(&heap_trim->loop->timers, &heap_trim->check,
                   heap_trim->loop->now_ns + period_ns);
}

static void on_check(struct timer *timer)
{
    struct heap_trim *heap_trim = OWNER_OF(timer, struct heap_trim, check);
    if (heap_trim->recent_peak <= heap_trim->peak / 4 && !heap_trim->is_trimming) {
        heap_trim->peak = heap_trim->recent_peak;
        heap_trim->is_trimming = true;
        jobs_submit(heap_trim->jobs, &heap_trim->trim);
    }
    heap_trim->recent_peak = heap_trim->open;
    schedule_check(heap_trim);
}

void heap_trim_init(struct heap_trim *heap_trim, struct loop *loop, struct jobs *jobs)
{
    *heap_trim = (struct heap_trim){.loop = loop,
                                    .jobs = jobs,
                                    .check.on_due = on_check,
                                    .trim = {.run = trim, .on_done = on_trimmed}};
}

void heap_trim_note_opened(struct heap_trim *heap_trim)
{
    heap_trim->open++;
    if (heap_trim->open > heap_trim->recent_peak)
        heap_trim->recent_peak = heap_trim->open;
    if (heap_trim->open > heap_trim->peak)
        heap_trim->peak = heap_trim->open;
    schedule_check(heap_trim);
}

void heap_trim_note_closed(struct heap_trim *heap_trim)
{
    heap_trim->open--;
}

#include "heap_trim.h"

#include <malloc.h>

/* Trimming holds up whoever allocates, so it is not done for less. */
static const size_t min_burst = 64;
/* Long enough for idle connections to the engine to have gone too. */
static const int64_t period_ns = 5 * SECOND_NS;

static void trim(struct job *job)
{
    (void)job;
    malloc_trim(0);
}

static void on_trimmed(struct job *job)
{
    OWNER_OF(job, struct ebb, trim)->is_trimming = false;
}

static void look_later(struct ebb *ebb)
{
    if (ebb->peak >= min_burst && !ebb->look.due_ns)
        timers_arm(&ebb->loop->timers, &ebb->look, ebb->loop->now_ns + period_ns);
}

static void on_look(struct timer *timer)
{
    struct ebb *ebb = OWNER_OF(timer, struct ebb, look);
    if (ebb->recent_peak <= ebb->peak / 4 && !ebb->is_trimming) {
        ebb->peak = ebb->recent_peak;
        ebb->is_trimming = true;
        jobs_submit(ebb->jobs, &ebb->trim);
    }
    ebb->recent_peak = ebb->open;
    look_later(ebb);
}

void ebb_init(struct ebb *ebb, struct loop *loop, struct jobs *jobs)
{
    *ebb = (struct ebb){.loop = loop,
                        .jobs = jobs,
                        .look.on_due = on_look,
                        .trim = {.run = trim, .on_done = on_trimmed}};
}

void ebb_note_opened(struct ebb *ebb)
{
    ebb->open++;
    ebb->recent_peak = ebb->open > ebb->recent_peak ? ebb->open : ebb->recent_peak;
    ebb->peak = ebb->open > ebb->peak ? ebb->open : ebb->peak;
    look_later(ebb);
}

void ebb_note_closed(struct ebb *ebb)
{
    ebb->open--;
}

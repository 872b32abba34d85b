#include "sample_ring.h"

#include <math.h>

/* An older sample is no baseline for a counter, since much may have happened in between. */
static const int64_t max_baseline_age_ns = 3 * SECOND_NS;

void sample_ring_add(struct sample_ring *ring, const struct engine_sample *sample)
{
    ring->samples[ring->added++ % RING_SAMPLES] = *sample;
}

static int64_t increase(int64_t from, int64_t to)
{
    return from == UNKNOWN || to < from ? UNKNOWN : to - from;
}

static void describe_usage(const struct engine_sample *first, const struct engine_sample *last,
                           struct engine_conditions *conditions)
{
    const struct process_usage *from = &first->usage, *to = &last->usage;
    conditions->watched_ns = last->at_ns - first->at_ns;
    conditions->cpu_ns = increase(from->cpu_ns, to->cpu_ns);
    conditions->cpu_wait_ns = increase(from->cpu_wait_ns, to->cpu_wait_ns);
    conditions->exits = increase(from->exits, to->exits);
    conditions->oom_kills = increase(from->oom_kills, to->oom_kills);
    int64_t periods = increase(from->periods, to->periods);
    int64_t throttled = increase(from->throttled_periods, to->throttled_periods);
    if (periods > 0 && throttled != UNKNOWN)
        conditions->throttled_share = (double)throttled / (double)periods;
}

static void note_load(const struct engine_load *load, struct engine_conditions *conditions)
{
    if (load->running > conditions->running)
        conditions->running = load->running;
    if (load->waiting > conditions->waiting)
        conditions->waiting = load->waiting;
    conditions->kv_usage = fmax(conditions->kv_usage, load->kv_usage);
    if (load->running > 0 && load->waiting > 0)
        conditions->queued_kv_usage = fmin(conditions->queued_kv_usage, load->kv_usage);
}

/* The samples that bound a counter's increase: the last in the range, and the first in it or else
 * just before it. */
struct counter_range {
    const struct engine_sample *first, *last;
};

/* Samples come newest first. */
static void widen(struct counter_range *range, const struct engine_sample *sample, int64_t start_ns)
{
    if (!range->last && sample->at_ns >= start_ns)
        range->last = sample;
    else if (range->last && (!range->first || range->first->at_ns >= start_ns))
        range->first = sample;
}

void sample_ring_describe(const struct sample_ring *ring, int64_t start_ns, int64_t end_ns,
                          struct engine_conditions *conditions)
{
    struct counter_range preemptions = {0}, usage = {0};
    for (size_t age = 1; age <= ring->added && age <= RING_SAMPLES; age++) {
        const struct engine_sample *sample = &ring->samples[(ring->added - age) % RING_SAMPLES];
        if (sample->at_ns < start_ns - max_baseline_age_ns)
            break;
        if (sample->at_ns > end_ns)
            continue;
        if (sample->at_ns >= start_ns)
            note_load(&sample->load, conditions);
        if (sample->load.preemptions != UNKNOWN)
            widen(&preemptions, sample, start_ns);
        if (sample->usage.processes != UNKNOWN)
            widen(&usage, sample, start_ns);
    }
    if (preemptions.first)
        conditions->preemptions =
            increase(preemptions.first->load.preemptions, preemptions.last->load.preemptions);
    if (usage.first)
        describe_usage(usage.first, usage.last, conditions);
}

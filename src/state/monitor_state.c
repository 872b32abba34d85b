/* The one word for the engine's state, and the samples that keep it in history. */
#include "io/clock.h"
#include "monitor_parts.h"

void monitor_add_sample(struct monitor *monitor, struct engine_load load,
                        struct process_usage usage, int64_t now_ns)
{
    struct known_engine *known = &monitor->known;
    struct engine_sample sample = {now_ns, clock_unix_ns(), monitor->state, load, usage};
    sample_ring_add(&monitor->ring, &sample);
    if (!known->is_stored)
        known_engine_store(known);
    engine_history_add_sample(known->history, known->run.id, &sample);
}

static enum engine_state present_state(const struct monitor *monitor)
{
    const struct known_engine *known = &monitor->known;
    /* A frozen engine's backlog fills up, and then connections to it fail too. */
    bool is_frozen =
        monitor->liveness.state == ENGINE_HUNG && monitor->evidence.processes.is_stopped;
    if (known->down_since_ns && (known->run.ending || !is_frozen))
        return ENGINE_DOWN;
    if (known->is_starting || known->schedule.is_loading)
        return ENGINE_STARTING;
    return monitor->liveness.state;
}

int64_t monitor_state_since_ns(const struct monitor *monitor)
{
    bool is_in_spell = monitor->state == ENGINE_SILENT || monitor->state == ENGINE_HUNG;
    return is_in_spell ? monitor->liveness.spell.start_ns : monitor->state_since_ns;
}

/* History gives a spell as the time from the earliest of its samples to the latest. */
static void extend_spell(struct monitor *monitor, int64_t unix_ns)
{
    struct engine_sample sample = {.unix_ns = unix_ns,
                                   .state = monitor->state,
                                   .load = engine_load_unknown,
                                   .usage = process_usage_unknown};
    engine_history_add_sample(monitor->known.history, monitor->state_run, &sample);
}

void monitor_close_spell(struct monitor *monitor)
{
    if (monitor->state != ENGINE_STARTING && monitor->state != ENGINE_SERVING)
        extend_spell(monitor, clock_unix_ns());
}

void monitor_update_state(struct monitor *monitor, int64_t now_ns)
{
    enum engine_state state = present_state(monitor);
    if (state == monitor->state)
        return;
    monitor_close_spell(monitor);
    if (monitor->state == ENGINE_DOWN) {
        liveness_init(&monitor->liveness);
        monitor->evidence = (struct liveness_evidence){0};
        monitor->contexts.added = monitor->uses.added = monitor->ring.added = 0;
        state = present_state(monitor);
    }
    monitor->state = state;
    monitor->state_since_ns = now_ns;
    monitor->state_run = monitor->known.run.id;
    monitor_add_sample(monitor, engine_load_unknown, process_usage_unknown, now_ns);
    if (monitor_state_since_ns(monitor) < now_ns)
        extend_spell(monitor, monitor_state_since_ns(monitor) + clock_unix_offset_ns());
}

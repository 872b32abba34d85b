/* Starts and stops the monitor, and tells it what happens to an engine that tracecar starts. */
#include <stdlib.h>

#include "io/condition.h"
#include "monitor_parts.h"
#include "state/asker.h"

static const int64_t question_timeout_ns = 4 * SECOND_NS;

static void monitor_free(struct monitor *monitor)
{
    asker_free(monitor->asker);
    processes_free(monitor->processes);
    queue_fini(&monitor->held);
    pthread_cond_destroy(&monitor->released);
    pthread_cond_destroy(&monitor->connected);
    pthread_mutex_destroy(&monitor->reading_lock);
    pthread_mutex_destroy(&monitor->lock);
    free(monitor);
}

struct monitor *monitor_start(const struct monitor_config *config, struct stash *stash,
                              struct engine_history *history, struct record_sink sink)
{
    /* Its large tables take no memory until they are written. */
    struct monitor *monitor = calloc(1, sizeof(*monitor));
    if (!monitor)
        return NULL;
    monitor->config = config;
    monitor->stash = stash;
    monitor->sink = sink;
    pthread_mutex_init(&monitor->lock, NULL);
    pthread_mutex_init(&monitor->reading_lock, NULL);
    pthread_cond_init(&monitor->released, NULL);
    condition_init(&monitor->connected);
    known_engine_init(&monitor->known, config, history);
    liveness_init(&monitor->liveness);
    monitor->reading.usage = process_usage_unknown;
    monitor->state = config->starts_engine ? ENGINE_STARTING : ENGINE_SERVING;
    monitor->state_since_ns = clock_now_ns();
    monitor->asker = asker_new(config->upstream, question_timeout_ns);
    if (monitor->asker && pthread_create(&monitor->thread, NULL, monitor_run, monitor) == 0)
        return monitor;
    monitor_free(monitor);
    return NULL;
}

void monitor_stop(struct monitor *monitor)
{
    if (!monitor)
        return;
    pthread_mutex_lock(&monitor->lock);
    monitor->is_stopping = true;
    pthread_mutex_unlock(&monitor->lock);
    asker_wake(monitor->asker);
    pthread_join(monitor->thread, NULL);
    monitor_close_spell(monitor);
    known_engine_end_run(&monitor->known, RUN_UNWATCHED);
    monitor_free(monitor);
}

void monitor_note_start(struct monitor *monitor, const struct engine_start *start)
{
    struct processes *processes = processes_new(start->keeper);
    pthread_mutex_lock(&monitor->lock);
    monitor->start = *start;
    monitor->processes = processes;
    known_engine_note_start(&monitor->known, start);
    pthread_mutex_unlock(&monitor->lock);
}

void monitor_note_ready(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->lock);
    known_engine_note_ready(&monitor->known, monitor->start.is_quiet);
    monitor_update_state(monitor, clock_now_ns());
    pthread_mutex_unlock(&monitor->lock);
    asker_wake(monitor->asker);
}

/* Only the thread that called monitor_note_start calls this, so `processes` needs no lock here. */
void monitor_note_end(struct monitor *monitor, enum run_ending ending, int64_t exit_status)
{
    int64_t oom_kills = UNKNOWN;
    if (monitor->processes)
        oom_kills = monitor_read_processes(monitor).usage.oom_kills;

    pthread_mutex_lock(&monitor->lock);
    struct known_engine *known = &monitor->known;
    if (!known->run.ending) {
        known->run.exit_status = exit_status;
        known->run.oom_kills = oom_kills;
        known_engine_end_run(known, ending);
        known_engine_note_refusal(known, clock_now_ns());
        monitor_update_state(monitor, clock_now_ns());
    }
    pthread_mutex_unlock(&monitor->lock);
}

void monitor_note_arrival(struct monitor *monitor)
{
    if (!atomic_load(&monitor->is_asleep) || !atomic_exchange(&monitor->is_asleep, false))
        return;
    pthread_mutex_lock(&monitor->lock);
    monitor->active_ns = clock_now_ns();
    known_engine_doubt(&monitor->known, monitor->active_ns);
    pthread_mutex_unlock(&monitor->lock);
    asker_wake(monitor->asker);
}

void monitor_check_connection(struct monitor *monitor)
{
    int64_t deadline_ns = clock_now_ns() + 250 * MILLISECOND_NS;
    if (monitor->config->starts_engine || !monitor->config->asks)
        return;
    if (stash_stats(monitor->stash).in_flight)
        return;
    pthread_mutex_lock(&monitor->lock);
    monitor->wants_connection = true;
    pthread_mutex_unlock(&monitor->lock);
    asker_wake(monitor->asker);

    pthread_mutex_lock(&monitor->lock);
    while (monitor->wants_connection &&
           condition_wait_until(&monitor->connected, &monitor->lock, deadline_ns))
        continue;
    pthread_mutex_unlock(&monitor->lock);
}

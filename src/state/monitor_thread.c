/* The monitor's thread: it watches the requests in flight, asks the engine, and reads its
 * processes. */
#include <stdlib.h>

#include "io/clock.h"
#include "monitor_parts.h"
#include "state/asker.h"

static const int64_t tick_ns = 250 * MILLISECOND_NS;
static const int64_t reading_interval_ns = SECOND_NS;
/* After a longer pause, any engine may have been restarted. */
static const int64_t sleep_after_ns = SECOND_NS;
static const int64_t sleep_ns = 3600 * SECOND_NS;

static void forget_requests(struct monitor_watch *watch)
{
    for (size_t i = 0; i < watch->view_count; i++)
        record_release(watch->views[i].record);
    free(watch->views);
}

static void list_requests(struct stash *stash, struct monitor_watch *watch)
{
    forget_requests(watch);
    watch->views = stash_list(stash, &watch->view_count);
    if (!watch->views)
        watch->view_count = 0;
}

static void judge(struct monitor *monitor, struct monitor_watch *watch, int64_t now_ns)
{
    monitor->evidence.loads_on_demand = monitor->known.engine->routes.models.path != NULL;
    size_t with_engine = liveness_tick(&monitor->liveness, watch->views, watch->view_count,
                                       &monitor->evidence, now_ns);
    watch->is_busy = with_engine > 0;
    if (watch->view_count)
        monitor->active_ns = now_ns;
    monitor_update_state(monitor, now_ns);
}

static bool is_reading_due(const struct monitor *monitor, const struct monitor_watch *watch,
                           int64_t now_ns)
{
    if (!monitor->processes || monitor->known.run.ending)
        return false;
    /* The first finds the engine's cgroup, whose OOM kills count even if no request ever comes. */
    if (!monitor->read_ns)
        return !monitor->known.is_starting;
    bool is_needed =
        watch->is_busy || monitor->liveness.state != ENGINE_SERVING ||
        (monitor->read_ns < monitor->read_after_ns && now_ns >= monitor->read_after_ns);
    return is_needed && now_ns - monitor->read_ns >= reading_interval_ns;
}

struct process_reading monitor_read_processes(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->reading_lock);
    struct process_reading reading = processes_read(monitor->processes);
    pthread_mutex_unlock(&monitor->reading_lock);
    return reading;
}

/* Gives up the lock while it reads. */
static void read_processes(struct monitor *monitor, int64_t now_ns)
{
    pthread_mutex_unlock(&monitor->lock);
    struct process_reading reading = monitor_read_processes(monitor);
    pthread_mutex_lock(&monitor->lock);
    struct process_evidence *evidence = &monitor->evidence.processes;
    process_evidence_update(evidence, &monitor->reading.usage, &reading, now_ns - monitor->read_ns);
    /* Any other command, such as `docker run`, may only be the client of where the engine runs. */
    if (!monitor->config->engine)
        evidence->is_idle_sure = false;
    monitor->reading = reading;
    monitor->read_ns = now_ns;
    monitor_add_sample(monitor, engine_load_unknown, reading.usage, now_ns);
}

static bool has_work(const struct monitor *monitor, const struct monitor_watch *watch,
                     int64_t now_ns)
{
    if (watch->question.topic || monitor_has_more_to_ask(monitor, now_ns))
        return true;
    if (monitor->held.count || monitor->liveness.state != ENGINE_SERVING)
        return true;
    return now_ns - monitor->active_ns < sleep_after_ns;
}

static void ask(struct asker *asker, struct monitor_watch *watch, const char *key)
{
    const struct engine_route *route = watch->question.route;
    const char *path = route ? route->path : NULL;
    bool needs_key = route && route->needs_key;
    if (!asker_begin(asker, path, needs_key ? key : NULL))
        watch->question = (struct engine_question){TOPIC_NONE, NULL};
}

/* A request that arrives from now on wakes the thread. One that came just before is seen here. */
static bool try_to_sleep(struct monitor *monitor)
{
    monitor->is_asleep = true;
    if (stash_stats(monitor->stash).in_flight)
        monitor->is_asleep = false;
    return monitor->is_asleep;
}

void *monitor_run(void *context)
{
    struct monitor *monitor = context;
    struct monitor_watch watch = {0};
    pthread_setname_np(pthread_self(), "monitor");
    for (int64_t wait_ns = 0;;) {
        struct asker_answer answer;
        struct engine_facts facts;
        bool has_answer = asker_wait(monitor->asker, wait_ns, &answer);
        if (has_answer)
            facts = monitor_read_answer(watch.question, &answer);
        list_requests(monitor->stash, &watch);

        pthread_mutex_lock(&monitor->lock);
        int64_t now_ns = clock_now_ns();
        if (has_answer)
            monitor_note_answer(monitor, &watch, &answer, &facts, now_ns);
        judge(monitor, &watch, now_ns);
        if (is_reading_due(monitor, &watch, now_ns))
            read_processes(monitor, now_ns);
        monitor_release_records(monitor, now_ns);
        if (monitor->is_stopping && !monitor->held.count)
            break;
        bool has_question = monitor_choose_question(monitor, &watch, now_ns);
        bool may_sleep = !has_work(monitor, &watch, now_ns);
        const char *key = monitor->start.key;
        pthread_mutex_unlock(&monitor->lock);

        if (has_question)
            ask(monitor->asker, &watch, key);
        if (!may_sleep)
            monitor->is_asleep = false;
        wait_ns = may_sleep && try_to_sleep(monitor) ? sleep_ns : tick_ns;
    }
    pthread_mutex_unlock(&monitor->lock);
    forget_requests(&watch);
    return NULL;
}

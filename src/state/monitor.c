/* The monitor's thread: it watches the requests in flight, asks the engine, and reads its
 * processes. */
#include <math.h>
#include <stdlib.h>

#include "asker.h"
#include "io/clock.h"
#include "monitor_parts.h"

enum {
    HTTP_OK = 200,
    SERVICE_UNAVAILABLE = 503,
    /* Of one core. Below the first, the processes do nothing but answer tracecar's questions. */
    IDLE_PERCENT = 2,
    WORKING_PERCENT = 20,
};

static const int64_t tick_ns = 250 * MILLISECOND_NS;
static const int64_t reading_interval_ns = SECOND_NS;
static const int64_t probe_after_ns = 3 * SECOND_NS;
/* No engine restarts faster, so after a shorter pause it is still the same run. */
static const int64_t sleep_after_ns = SECOND_NS;
static const int64_t sleep_ns = 3600 * SECOND_NS;

/* The thread's own, so it needs no lock. */
struct watch {
    struct attempt_view *views;
    size_t view_count;
    bool is_busy;
    struct engine_question question; /* the one that is under way, if any */
    struct span_id asked_run;
    int64_t asked_ns;
};

static void add_sample(struct monitor *monitor, struct engine_load load, struct process_usage usage,
                       int64_t now_ns)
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
    bool is_frozen = monitor->liveness.state == ENGINE_HUNG && monitor->evidence.is_stopped;
    if (known->down_since_ns && (known->run.ending || !is_frozen))
        return ENGINE_DOWN;
    if (known->is_starting || known->schedule.is_loading)
        return ENGINE_STARTING;
    return monitor->liveness.state;
}

void monitor_update_state(struct monitor *monitor, int64_t now_ns)
{
    enum engine_state state = present_state(monitor);
    if (state == monitor->state)
        return;
    if (monitor->state == ENGINE_DOWN) {
        liveness_init(&monitor->liveness);
        monitor->evidence = (struct liveness_evidence){0};
        monitor->contexts.added = monitor->ring.added = 0;
        state = present_state(monitor);
    }
    monitor->state = state;
    monitor->state_since_ns = now_ns;
    add_sample(monitor, engine_load_unknown, process_usage_unknown, now_ns);
}

static void weigh_reading(struct monitor *monitor, const struct process_reading *reading,
                          int64_t now_ns)
{
    struct liveness_evidence *evidence = &monitor->evidence;
    const struct process_usage *before = &monitor->reading.usage, *usage = &reading->usage;
    int64_t elapsed_ns = now_ns - monitor->read_ns;
    bool can_compare = before->cpu_ns != UNKNOWN && usage->cpu_ns != UNKNOWN &&
                       elapsed_ns < 3 * reading_interval_ns;
    int64_t wanted_ns = usage->cpu_ns - before->cpu_ns;
    if (before->cpu_wait_ns != UNKNOWN && usage->cpu_wait_ns != UNKNOWN)
        wanted_ns += usage->cpu_wait_ns - before->cpu_wait_ns;
    bool is_idle = can_compare && !reading->waits_for_io &&
                   100 * (usage->cpu_ns - before->cpu_ns) < IDLE_PERCENT * elapsed_ns &&
                   100 * wanted_ns < WORKING_PERCENT * elapsed_ns;

    evidence->is_stopped =
        reading->is_busiest_stopped ||
        (usage->stopped > 0 && (is_idle || (evidence->is_stopped && !can_compare)));
    evidence->is_computing =
        can_compare && (reading->waits_for_io || 100 * wanted_ns >= WORKING_PERCENT * elapsed_ns);
    /* Any other command, such as `docker run`, may only be the client of where the engine runs. */
    evidence->idle_ns = is_idle && monitor->config->engine ? evidence->idle_ns + elapsed_ns : 0;
}

/* Gives up the lock while it reads. */
static void read_processes(struct monitor *monitor, int64_t now_ns)
{
    if (!monitor->processes || monitor->known.run.ending ||
        now_ns - monitor->read_ns < reading_interval_ns)
        return;
    pthread_mutex_unlock(&monitor->lock);
    pthread_mutex_lock(&monitor->reading_lock);
    struct process_reading reading = processes_read(monitor->processes);
    pthread_mutex_unlock(&monitor->reading_lock);
    pthread_mutex_lock(&monitor->lock);
    weigh_reading(monitor, &reading, now_ns);
    monitor->reading = reading;
    monitor->read_ns = now_ns;
    add_sample(monitor, engine_load_unknown, reading.usage, now_ns);
}

static void note_load(struct monitor *monitor, const struct engine_facts *facts, int64_t now_ns)
{
    if (facts->load.running != UNKNOWN || facts->load.preemptions != UNKNOWN)
        add_sample(monitor, facts->load, process_usage_unknown, now_ns);
    if (isnan(facts->progress))
        return;
    /* What it computed before this silence began says nothing about the silence. */
    bool is_comparable = monitor->progress_ns >= monitor->liveness.silence.start_ns;
    if (is_comparable && facts->progress != monitor->progress &&
        monitor->liveness.silence.length_ns)
        liveness_note_output(&monitor->liveness, now_ns);
    monitor->progress = facts->progress;
    monitor->progress_ns = now_ns;
}

static void note_answer(struct monitor *monitor, const struct watch *watch,
                        const struct asker_answer *answer, const struct engine_facts *facts,
                        int64_t now_ns)
{
    struct known_engine *known = &monitor->known;
    enum topic topic = watch->question.topic;
    if (answer->is_refused) {
        known_engine_note_refusal(known, watch->asked_ns);
        return;
    }
    if (topic == TOPIC_CONNECTION && answer->body.data)
        known_engine_note_contact(known, now_ns);
    if (topic == TOPIC_CONNECTION ||
        memcmp(&watch->asked_run, &known->run.id, sizeof(watch->asked_run)) != 0)
        return;
    if (!known_engine_note_facts(known, facts, now_ns))
        return;
    schedule_note_answer(&known->schedule, watch->question, answer->status, facts, answer->body.len,
                         now_ns);
    if (!schedule_is_unsure(&known->schedule))
        known->doubted_since_ns = 0;

    if (topic == TOPIC_PROBE) {
        monitor->evidence.probe_failed = !answer->status || answer->status == SERVICE_UNAVAILABLE;
        monitor->evidence.probe_answered = answer->status == HTTP_OK;
    }
    if (facts->models.is_known)
        monitor_learn_contexts(monitor, watch->views, watch->view_count, watch->asked_ns);
    monitor->evidence.is_asleep |= facts->is_asleep && watch->is_busy;
    note_load(monitor, facts, now_ns);
}

/* An engine that has gone idle is given up on, until its next request. */
static bool is_newly_doubted(const struct known_engine *known, int64_t now_ns)
{
    return known->doubted_since_ns && now_ns - known->doubted_since_ns < 2 * SECOND_NS;
}

static struct engine_question next_question(struct monitor *monitor, const struct watch *watch,
                                            int64_t now_ns)
{
    struct known_engine *known = &monitor->known;
    const struct liveness *liveness = &monitor->liveness;
    bool has_exited = monitor->config->starts_engine && known->run.ending;
    if (!monitor->config->asks || known->is_starting || has_exited || watch->question.topic)
        return (struct engine_question){TOPIC_NONE, NULL};
    /* A probe that has answered alternates with a sample, so that a long prefill is sampled too. */
    bool is_in_doubt = watch->is_busy || liveness->state != ENGINE_SERVING;
    bool is_probe_due =
        !monitor->evidence.probe_answered || now_ns - monitor->probed_ns >= probe_after_ns;
    struct needs needs = {
        .is_busy = watch->is_busy,
        .is_down = known->down_since_ns != 0,
        .may_recheck = watch->is_busy || is_newly_doubted(known, now_ns),
        .wants_models = monitor_wants_models(monitor),
        .wants_probe = liveness->silence.length_ns >= probe_after_ns && is_in_doubt && is_probe_due,
    };
    return schedule_next(&known->schedule, needs, now_ns);
}

static void judge(struct monitor *monitor, struct watch *watch, int64_t now_ns)
{
    struct liveness_evidence *evidence = &monitor->evidence;
    if (!monitor->liveness.silence.length_ns)
        evidence->probe_failed = evidence->probe_answered = false;
    evidence->loads_on_demand = monitor->known.engine->routes.models.path != NULL;
    watch->is_busy =
        liveness_tick(&monitor->liveness, watch->views, watch->view_count, evidence, now_ns) > 0;
    if (watch->view_count)
        monitor->active_ns = now_ns;
    monitor_update_state(monitor, now_ns);
}

static void list_requests(struct monitor *monitor, struct watch *watch)
{
    for (size_t i = 0; i < watch->view_count; i++)
        record_release(watch->views[i].record);
    free(watch->views);
    watch->views = monitor ? stash_list(monitor->stash, &watch->view_count) : NULL;
    if (!watch->views)
        watch->view_count = 0;
}

static bool has_nothing_to_do(const struct monitor *monitor, const struct watch *watch,
                              int64_t now_ns)
{
    const struct known_engine *known = &monitor->known;
    bool awaits_return = known->down_since_ns && monitor->config->asks;
    bool is_learning = schedule_is_learning(&known->schedule) || is_newly_doubted(known, now_ns);
    return !watch->question.topic && !monitor->held.count && !awaits_return && !is_learning &&
           monitor->liveness.state == ENGINE_SERVING &&
           now_ns - monitor->active_ns >= sleep_after_ns;
}

static void ask(struct monitor *monitor, struct watch *watch, struct engine_question question,
                const char *key)
{
    const struct engine_route *route = question.route;
    if (asker_begin(monitor->asker, route ? route->path : NULL,
                    route && route->needs_key ? key : NULL))
        watch->question = question;
}

/* A request that arrives from now on wakes the thread. One that came just before is seen here. */
static bool try_to_sleep(struct monitor *monitor)
{
    monitor->is_asleep = true;
    if (stash_stats(monitor->stash).in_flight)
        monitor->is_asleep = false;
    return monitor->is_asleep;
}

static void *run(void *context)
{
    struct monitor *monitor = context;
    struct watch watch = {0};
    pthread_setname_np(pthread_self(), "monitor");
    for (int64_t wait_ns = 0;;) {
        struct asker_answer answer;
        struct engine_facts facts = facts_unknown();
        bool has_answer = asker_wait(monitor->asker, wait_ns, &answer);
        const struct engine_route *route = watch.question.route;
        if (has_answer && route && route->read && answer.status == HTTP_OK && answer.body.data)
            route->read(answer.body, &facts);
        list_requests(monitor, &watch);

        pthread_mutex_lock(&monitor->lock);
        int64_t now_ns = clock_now_ns();
        if (has_answer) {
            note_answer(monitor, &watch, &answer, &facts, now_ns);
            if (watch.question.topic == TOPIC_PROBE)
                monitor->probed_ns = now_ns;
            watch.question = (struct engine_question){TOPIC_NONE, NULL};
        }
        judge(monitor, &watch, now_ns);
        if (watch.is_busy || monitor->liveness.state != ENGINE_SERVING)
            read_processes(monitor, now_ns);
        monitor_release_records(monitor, now_ns);
        if (monitor->is_stopping && !monitor->held.count)
            break;
        struct engine_question question = next_question(monitor, &watch, now_ns);
        if (question.topic) {
            watch.asked_run = monitor->known.run.id;
            watch.asked_ns = now_ns;
        }
        bool may_sleep = !question.topic && has_nothing_to_do(monitor, &watch, now_ns);
        const char *key = monitor->start.key;
        pthread_mutex_unlock(&monitor->lock);

        if (question.topic)
            ask(monitor, &watch, question, key);
        monitor->is_asleep = false;
        wait_ns = may_sleep && try_to_sleep(monitor) ? sleep_ns : tick_ns;
    }
    pthread_mutex_unlock(&monitor->lock);
    list_requests(NULL, &watch);
    return NULL;
}

static void monitor_free(struct monitor *monitor)
{
    asker_free(monitor->asker);
    processes_free(monitor->processes);
    queue_fini(&monitor->held);
    pthread_cond_destroy(&monitor->released);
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
    known_engine_init(&monitor->known, config, history);
    liveness_init(&monitor->liveness);
    monitor->reading.usage = process_usage_unknown;
    monitor->state = present_state(monitor);
    monitor->state_since_ns = clock_now_ns();
    monitor->asker = asker_new(config->upstream);
    if (monitor->asker && pthread_create(&monitor->thread, NULL, run, monitor) == 0)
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
    pthread_mutex_lock(&monitor->reading_lock);
    int64_t oom_kills =
        monitor->processes ? processes_read(monitor->processes).usage.oom_kills : UNKNOWN;
    pthread_mutex_unlock(&monitor->reading_lock);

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

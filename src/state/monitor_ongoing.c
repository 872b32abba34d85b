/* Provisional records of the requests in flight, so that a trouble is diagnosed while it lasts. */
#include <stdlib.h>

#include "io/clock.h"
#include "model_contexts.h"
#include "monitor_parts.h"

/* A younger request is left to its own record, which will know more, unless the engine is silent.
 */
static const int64_t min_age_ns = 3 * SECOND_NS;
static const int64_t max_sample_age_ns = 3 * SECOND_NS;

/* What is known about the engine's work, taken under the monitor's lock at one moment. */
struct moment {
    int64_t now_ns;
    struct engine_identity engine;
    struct engine_limits limits;
    char version[MAX_VERSION_BYTES];
    struct spell spell;

    size_t with_engine; /* the requests that compete for its slots */
    /* Their model, where each has slots of its own. Absent if all share the slots. */
    struct text model;
    int64_t queued;
    /* That count is not known, but a stream of that model flows. Such an engine would pause it to
     * compute another's prompt, so a stream that has had nothing is not being worked on. */
    bool passes_over;
    /* A wait is a queue only while the model is loaded and the engine is seen to work. */
    int64_t loaded_ns, working_ns;
};

static int64_t later(int64_t a_ns, int64_t b_ns)
{
    return a_ns > b_ns ? a_ns : b_ns;
}

static bool competes(const struct moment *moment, const struct attempt_view *view)
{
    if (view->phase <= PHASE_QUEUE)
        return false;
    return !moment->model.data || text_equals(view->record->model, moment->model);
}

static const struct attempt_view *oldest_with_engine(const struct attempt_view *views, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (views[i].phase > PHASE_QUEUE)
            return &views[i];
    }
    return NULL;
}

/* The oldest request has the model that the engine is working with. */
static void find_model(struct moment *moment, const struct monitor *monitor,
                       const struct attempt_view *oldest)
{
    moment->model = oldest->record->model;
    moment->loaded_ns = model_loads_loaded_since_ns(&monitor->uses, oldest->record);
    if (!moment->loaded_ns)
        moment->loaded_ns = oldest->entered_ns[PHASE_DECODE];
    if (!moment->loaded_ns)
        moment->loaded_ns = moment->now_ns;
}

/* Returns how many requests the engine has just said are waiting, or UNKNOWN. */
static int64_t read_monitor(struct moment *moment, struct monitor *monitor,
                            const struct attempt_view *oldest)
{
    const struct known_engine *known = &monitor->known;
    int64_t unix_offset_ns = clock_unix_offset_ns();
    pthread_mutex_lock(&monitor->lock);
    moment->engine = monitor->config->identity;
    moment->engine.run_id = known->run.id;
    moment->engine.kind = known->run.kind;
    bool is_sure = !known->doubted_since_ns || known->config->starts_engine;
    moment->limits = is_sure ? known->run.limits : engine_limits_unknown;
    memcpy(moment->version, known->run.version, sizeof(moment->version));
    moment->spell = monitor->liveness.spell;
    if (oldest && known->engine->routes.models.path)
        find_model(moment, monitor, oldest);

    int64_t sampled_ns = known->sampled_unix_ns ? known->sampled_unix_ns - unix_offset_ns : 0;
    moment->working_ns = monitor->liveness.last_output_ns;
    if (known->load.running > 0)
        moment->working_ns = later(moment->working_ns, sampled_ns);
    if (monitor->evidence.processes.is_computing)
        moment->working_ns = later(moment->working_ns, monitor->read_ns);
    bool is_fresh = sampled_ns && moment->now_ns - sampled_ns < max_sample_age_ns;
    int64_t waiting = is_fresh ? known->load.waiting : UNKNOWN;
    pthread_mutex_unlock(&monitor->lock);
    return waiting;
}

static struct moment take_moment(struct monitor *monitor, const struct attempt_view *views,
                                 size_t count)
{
    struct moment moment = {.now_ns = clock_now_ns()};
    const struct attempt_view *oldest = oldest_with_engine(views, count);
    moment.queued = read_monitor(&moment, monitor, oldest);
    for (size_t i = 0; i < count; i++)
        moment.with_engine += competes(&moment, &views[i]);
    if (moment.queued == UNKNOWN && moment.limits.slots > 0)
        moment.queued = (int64_t)moment.with_engine - moment.limits.slots;
    bool is_flowing = oldest && moment.now_ns - oldest->last_output_ns < SECOND_NS;
    moment.passes_over = moment.queued == UNKNOWN && moment.limits.slots == UNKNOWN &&
                         moment.model.data && is_flowing;
    return moment;
}

static void set_queue(struct record *record, enum timing_source source, int64_t start_ns,
                      int64_t end_ns)
{
    if (end_ns - start_ns >= min_age_ns / 2)
        record->timeline.stages[STAGE_QUEUE] = (struct stage){source, start_ns, end_ns, UNKNOWN};
}

/* Only what is settled may be read from the record of a request in flight. It gets no span id,
 * since there is nothing to explain yet. */
static void copy_settled(struct record *record, const struct attempt_view *view)
{
    const struct record *live = view->record;
    record->type = live->type;
    record->route = live->route;
    record->model = live->model;
    record->demand = live->demand;
    record->stream = live->demand.wants_stream;
    record->concurrency = live->concurrency;
    record->unix_offset_ns = live->unix_offset_ns;
    record->arrival_ns = record->timeline.start_ns = live->arrival_ns;
    record->dispatch_ns = view->phase > PHASE_QUEUE ? live->dispatch_ns : live->arrival_ns;
}

static void describe_wait(struct record *record, const struct attempt_view *view,
                          const struct moment *moment, bool is_queued)
{
    if (view->blocked_since_ns)
        record->client_blocked_ns = moment->now_ns - view->blocked_since_ns;
    if (view->phase == PHASE_QUEUE) {
        record->queued_behind = 1;
        set_queue(record, TIMING_WIRE, view->entered_ns[PHASE_QUEUE], moment->now_ns);
    } else if (is_queued) {
        set_queue(record, TIMING_DERIVED, later(record->dispatch_ns, moment->loaded_ns),
                  moment->working_ns);
    }
    /* The cure must make room for those that came later too. */
    if (record->concurrency < (int64_t)moment->with_engine)
        record->concurrency = (int64_t)moment->with_engine;
}

/* Requests that began within a second of each other share one reading of the samples, so the lock
 * is taken a bounded number of times. */
struct sampled {
    int64_t start_ns;
    struct engine_conditions conditions;
};

static void update_sampled(struct sampled *sampled, struct monitor *monitor,
                           const struct moment *moment, int64_t start_ns)
{
    if (llabs(start_ns - sampled->start_ns) < SECOND_NS)
        return;
    *sampled = (struct sampled){start_ns, engine_conditions_unknown()};
    sampled->conditions.limits = moment->limits;
    sampled->conditions.version = moment->version[0] ? moment->version : NULL;
    pthread_mutex_lock(&monitor->lock);
    sample_ring_describe(&monitor->ring, start_ns, moment->now_ns, &sampled->conditions);
    pthread_mutex_unlock(&monitor->lock);
}

/* Call it for each request, the newest first. The engine serves in the order of arrival, so those
 * in its queue are the newest of those that have had nothing. Were it otherwise, the waits would
 * only be longer. */
static bool take_queue_place(struct moment *moment, const struct attempt_view *view)
{
    if (view->phase != PHASE_WAITING || !competes(moment, view))
        return false;
    if (moment->passes_over)
        return view->record->demand.wants_stream;
    return moment->queued-- > 0;
}

static void visit_all(struct monitor *monitor, const struct attempt_view *views, size_t count,
                      const struct record *blank, ongoing_visitor *visit, void *context)
{
    struct moment moment = take_moment(monitor, views, count);
    struct sampled sampled = {0};
    bool is_in_spell = moment.spell.start_ns && !moment.spell.end_ns;
    for (size_t i = count; i-- > 0;) {
        const struct attempt_view *view = &views[i];
        bool is_queued = take_queue_place(&moment, view);
        bool is_young = moment.now_ns - view->record->arrival_ns < min_age_ns;
        if (view->phase == PHASE_UPLOAD || (is_young && !is_in_spell))
            continue;

        struct record record = *blank;
        copy_settled(&record, view);
        record.instance = monitor->config->instance;
        record.engine = moment.engine;
        record.end_ns = moment.now_ns;
        describe_wait(&record, view, &moment, is_queued);
        update_sampled(&sampled, monitor, &moment, record.dispatch_ns);
        struct engine_conditions conditions = sampled.conditions;
        monitor_describe_spell(&moment.spell, &record, &conditions);
        record.conditions = &conditions;
        visit(context, &record);
    }
}

static int64_t find_peak_concurrency(const struct attempt_view *views, size_t count)
{
    int64_t peak = 0;
    for (size_t i = 0; i < count; i++) {
        if (views[i].phase != PHASE_UPLOAD && views[i].record->concurrency > peak)
            peak = views[i].record->concurrency;
    }
    return peak;
}

bool monitor_visit_ongoing(struct monitor *monitor, ongoing_visitor *visit, void *context,
                           int64_t *peak_concurrency)
{
    size_t count;
    struct attempt_view *views = stash_list(monitor->stash, &count);
    if (!views)
        return false;
    *peak_concurrency = find_peak_concurrency(views, count);
    struct record *blank = record_new_unpooled();
    bool ok = blank != NULL;
    if (ok && count)
        visit_all(monitor, views, count, blank, visit, context);
    for (size_t i = 0; i < count; i++)
        record_release(views[i].record);
    free(views);
    record_release(blank);
    return ok;
}

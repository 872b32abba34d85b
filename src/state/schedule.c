#include "schedule.h"

#include <math.h>

enum {
    SERVICE_UNAVAILABLE = 503,
    /* Samples add no more lines to a terminal than the requests do, and one every few seconds.
     * Only several requests can be in each other's way, so that is when samples matter most. */
    MAX_SPARE_LINES = 10,
    SECONDS_FOR_A_LINE = 10,
    SHARED_SECONDS_FOR_A_LINE = 2,
    /* An answer costs the engine time in proportion to its size, so large ones are asked less
     * often. */
    BYTES_FOR_A_SECOND = 64 * KIB,
};

static const int64_t pause_after_failure_ns = 30 * SECOND_NS;

void schedule_init(struct schedule *schedule, const struct engine_routes *routes, bool is_quiet)
{
    *schedule = (struct schedule){.routes = routes,
                                  .is_logged = routes->logs_requests && !is_quiet,
                                  .spare_lines = MAX_SPARE_LINES};
}

static const struct engine_route *next_limit(const struct schedule *schedule)
{
    size_t next = schedule->next_limit;
    return next < MAX_LIMIT_ROUTES && schedule->routes->limits[next].path
               ? &schedule->routes->limits[next]
               : NULL;
}

bool schedule_is_learning(const struct schedule *schedule)
{
    return next_limit(schedule) != NULL;
}

bool schedule_is_unsure(const struct schedule *schedule)
{
    return next_limit(schedule) || schedule->wants_recheck;
}

void schedule_note_request(struct schedule *schedule, bool was_served)
{
    if (was_served) {
        schedule->has_served = true;
        schedule->is_loading = false;
    }
    if (schedule->spare_lines < MAX_SPARE_LINES)
        schedule->spare_lines++;
}

static bool take_line(struct schedule *schedule, struct needs needs, int64_t now_ns)
{
    double earned = seconds_of(now_ns - schedule->refilled_ns) /
                    (needs.is_shared ? SHARED_SECONDS_FOR_A_LINE : SECONDS_FOR_A_LINE);
    schedule->spare_lines = fmin(schedule->spare_lines + earned, MAX_SPARE_LINES);
    schedule->refilled_ns = now_ns;
    if (schedule->spare_lines < 1)
        return false;
    schedule->spare_lines--;
    return true;
}

static struct engine_question next_load(struct schedule *schedule, struct needs needs,
                                        int64_t now_ns)
{
    for (size_t tried = 0; tried < MAX_LOAD_ROUTES; tried++) {
        size_t next = (schedule->next_load + tried) % MAX_LOAD_ROUTES;
        if (!schedule->offers_load[next])
            continue;
        if (schedule->is_logged && !take_line(schedule, needs, now_ns))
            break;
        schedule->next_load = next + 1;
        return (struct engine_question){TOPIC_LOAD, &schedule->routes->load[next]};
    }
    return (struct engine_question){TOPIC_NONE, NULL};
}

static struct engine_question choose(struct schedule *schedule, struct needs needs, int64_t now_ns)
{
    const struct engine_routes *routes = schedule->routes;
    if (needs.is_down)
        return (struct engine_question){TOPIC_CONNECTION, NULL};
    if (needs.wants_probe && routes->probe.path && !schedule->lacks_probe)
        return (struct engine_question){TOPIC_PROBE, &routes->probe};
    if (next_limit(schedule))
        return (struct engine_question){TOPIC_LIMITS, next_limit(schedule)};
    if (needs.wants_models && now_ns >= schedule->models_after_ns)
        return (struct engine_question){TOPIC_MODELS, &routes->models};
    if (schedule->wants_recheck && needs.may_recheck)
        return (struct engine_question){TOPIC_RECHECK, &routes->limits[0]};
    if (needs.is_busy && now_ns >= schedule->load_after_ns)
        return next_load(schedule, needs, now_ns);
    return (struct engine_question){TOPIC_NONE, NULL};
}

struct engine_question schedule_next(struct schedule *schedule, struct needs needs, int64_t now_ns)
{
    struct engine_question question = {TOPIC_NONE, NULL};
    if (!schedule->asked_ns || now_ns - schedule->asked_ns >= SECOND_NS)
        question = choose(schedule, needs, now_ns);
    if (question.topic != TOPIC_NONE)
        schedule->asked_ns = now_ns;
    /* It is asked in any case, but in place of a sample. */
    if (question.topic == TOPIC_RECHECK)
        take_line(schedule, needs, now_ns);
    return question;
}

/* A route that fails for any other reason than a passing one is done without. */
static void note_limits(struct schedule *schedule, long status)
{
    enum {
        MAX_ATTEMPTS = 3
    };
    schedule->is_loading = status == SERVICE_UNAVAILABLE && !schedule->has_served;
    if (schedule->is_loading)
        return;
    bool may_pass = !status || status == SERVICE_UNAVAILABLE;
    if (may_pass && ++schedule->failed_attempts < MAX_ATTEMPTS)
        return;
    schedule->next_limit++;
    schedule->failed_attempts = 0;
    if (next_limit(schedule) || schedule->routes->models.path)
        schedule->asked_ns = 0;
}

void schedule_note_answer(struct schedule *schedule, struct engine_question question, long status,
                          const struct engine_facts *facts, size_t body_bytes, int64_t now_ns)
{
    const struct engine_routes *routes = schedule->routes;
    bool is_refused = status / 100 == 4;
    for (size_t i = 0; i < MAX_LOAD_ROUTES; i++) {
        schedule->offers_load[i] |= facts->offers_load[i];
        if (question.route == &routes->load[i] && is_refused)
            schedule->offers_load[i] = false;
    }
    if (question.route == &routes->limits[0])
        schedule->lacks_recheck = is_refused;
    if (question.topic == TOPIC_LIMITS)
        note_limits(schedule, status);
    if (question.topic == TOPIC_RECHECK)
        schedule->wants_recheck = !status;
    if (question.topic == TOPIC_PROBE)
        schedule->lacks_probe = is_refused;
    if (question.topic == TOPIC_MODELS && !facts->models.is_known)
        schedule->models_after_ns = now_ns + pause_after_failure_ns;
    if (question.topic == TOPIC_LOAD) {
        int64_t for_size_ns = (int64_t)body_bytes * SECOND_NS / BYTES_FOR_A_SECOND;
        int64_t pause_ns =
            for_size_ns > routes->load_interval_ns ? for_size_ns : routes->load_interval_ns;
        schedule->load_after_ns = now_ns + pause_ns;
    }
}

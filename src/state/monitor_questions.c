/* What the monitor needs to ask, and what it learns from the answers. */
#include <math.h>

#include "monitor_parts.h"
#include "state/asker.h"

enum {
    HTTP_OK = 200,
    SERVICE_UNAVAILABLE = 503,
};

static const int64_t probe_after_ns = 3 * SECOND_NS;
/* A second longer than a probe takes to fail, so that a long prefill is sampled too. */
static const int64_t probe_interval_ns = 4 * SECOND_NS;
/* An engine that has gone idle by then is left alone, until its next request. */
static const int64_t recheck_within_ns = 2 * SECOND_NS;

static bool is_newly_doubted(const struct known_engine *known, int64_t now_ns)
{
    return known->doubted_since_ns && now_ns - known->doubted_since_ns < recheck_within_ns;
}

static bool may_ask(const struct monitor *monitor)
{
    bool has_exited = monitor->config->starts_engine && monitor->known.run.ending;
    return monitor->config->asks && !monitor->known.is_starting && !has_exited;
}

/* A hung engine is probed even with no requests, since nothing else would show that it is back. */
static bool wants_probe(const struct monitor *monitor, const struct monitor_watch *watch,
                        int64_t now_ns)
{
    const struct liveness *liveness = &monitor->liveness;
    if (!watch->is_busy && liveness->state != ENGINE_HUNG)
        return false;
    return liveness->silence.length_ns >= probe_after_ns &&
           now_ns - watch->probed_ns >= probe_interval_ns;
}

bool monitor_choose_question(struct monitor *monitor, struct monitor_watch *watch, int64_t now_ns)
{
    struct known_engine *known = &monitor->known;
    if (watch->question.topic || !may_ask(monitor))
        return false;
    struct needs needs = {
        .is_busy = watch->is_busy,
        .is_shared = watch->view_count > 1,
        .is_down = known->down_since_ns != 0,
        .may_recheck = watch->is_busy || is_newly_doubted(known, now_ns),
        .wants_models = monitor_wants_models(monitor),
        .wants_probe = wants_probe(monitor, watch, now_ns),
    };
    watch->question = schedule_next(&known->schedule, needs, now_ns);
    if (!watch->question.topic && monitor->wants_connection)
        watch->question = (struct engine_question){TOPIC_CONNECTION, NULL};
    watch->asked_run = known->run.id;
    watch->asked_ns = now_ns;
    if (watch->question.topic == TOPIC_PROBE)
        watch->probed_ns = now_ns;
    return watch->question.topic != TOPIC_NONE;
}

bool monitor_has_more_to_ask(const struct monitor *monitor, int64_t now_ns)
{
    const struct known_engine *known = &monitor->known;
    if (!may_ask(monitor))
        return false;
    return known->down_since_ns || schedule_is_learning(&known->schedule) ||
           is_newly_doubted(known, now_ns);
}

struct engine_facts monitor_read_answer(struct engine_question question,
                                        const struct asker_answer *answer)
{
    struct engine_facts facts = facts_unknown();
    long readable_status = question.topic == TOPIC_PROBE ? SERVICE_UNAVAILABLE : HTTP_OK;
    bool has_reader = question.route && question.route->read;
    if (has_reader && answer->status == readable_status && answer->body.data)
        question.route->read(answer->body, &facts);
    return facts;
}

static enum probe_result probe_result_of(long status, const struct engine_facts *facts)
{
    if (status == HTTP_OK)
        return PROBE_ANSWERED;
    if (facts->is_paused)
        return PROBE_PAUSED;
    return !status || status == SERVICE_UNAVAILABLE ? PROBE_FAILED : PROBE_UNKNOWN;
}

static void note_progress(struct liveness *liveness, struct monitor_watch *watch, double progress,
                          int64_t now_ns)
{
    /* What it computed before this silence began says nothing about the silence. */
    const struct silence *silence = &liveness->silence;
    bool is_comparable = silence->length_ns && watch->progress_ns >= silence->start_ns;
    if (is_comparable && progress != watch->progress)
        liveness_note_output(liveness, now_ns);
    watch->progress = progress;
    watch->progress_ns = now_ns;
}

static void note_facts(struct monitor *monitor, struct monitor_watch *watch,
                       const struct engine_facts *facts, int64_t now_ns)
{
    if (facts->models.is_known)
        monitor_learn_contexts(monitor, watch->views, watch->view_count, watch->asked_ns);
    if (facts->is_asleep && watch->is_busy)
        monitor->evidence.is_asleep = true;
    if (facts->load.running != UNKNOWN || facts->load.preemptions != UNKNOWN)
        monitor_add_sample(monitor, facts->load, process_usage_unknown, now_ns);
    if (!isnan(facts->progress))
        note_progress(&monitor->liveness, watch, facts->progress, now_ns);
}

void monitor_note_answer(struct monitor *monitor, struct monitor_watch *watch,
                         const struct asker_answer *answer, const struct engine_facts *facts,
                         int64_t now_ns)
{
    struct known_engine *known = &monitor->known;
    struct engine_question question = watch->question;
    watch->question = (struct engine_question){TOPIC_NONE, NULL};
    if (monitor->wants_connection) {
        monitor->wants_connection = false;
        pthread_cond_broadcast(&monitor->connected);
    }
    if (answer->is_refused) {
        known_engine_note_refusal(known, watch->asked_ns);
        return;
    }
    if (question.topic == TOPIC_CONNECTION) {
        if (answer->body.data)
            known_engine_note_contact(known, now_ns);
        return;
    }
    if (memcmp(&watch->asked_run, &known->run.id, sizeof(watch->asked_run)) != 0)
        return;
    if (!known_engine_note_facts(known, facts, now_ns))
        return;

    schedule_note_answer(&known->schedule, question, answer->status, facts, answer->body.len,
                         now_ns);
    if (!schedule_is_unsure(&known->schedule))
        known->doubted_since_ns = 0;
    if (question.topic == TOPIC_PROBE)
        liveness_note_probe(&monitor->liveness, probe_result_of(answer->status, facts),
                            watch->asked_ns);
    note_facts(monitor, watch, facts, now_ns);
}

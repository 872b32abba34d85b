#include "liveness.h"

#include <sys/param.h>

enum {
    PATIENCE_FACTOR = 3,      /* times the estimated wait, which is already that of the slowest */
    STEP_FACTOR = 2,          /* the same for a step, whose estimate allows for more */
    WORKING_FACTOR = 6,       /* a hung engine can spin, so using a CPU only earns it more time */
    MAX_JUDGED_REQUESTS = 64, /* the oldest, which are those that the engine is working on */
};

static const int64_t min_silence_ns = 10 * SECOND_NS;
static const int64_t min_stopped_ns = 2 * SECOND_NS;
static const int64_t min_idle_ns = 8 * SECOND_NS;
static const int64_t unknown_patience_ns = 300 * SECOND_NS;
static const int64_t load_patience_ns = 120 * SECOND_NS;
/* After this long without a request, an engine may have unloaded its model. */
static const int64_t unload_after_ns = 10 * SECOND_NS;
/* With nobody waiting for this long, there is no telling whether the engine is still silent. */
static const int64_t lapse_ns = 60 * SECOND_NS;

void liveness_init(struct liveness *liveness)
{
    *liveness = (struct liveness){.state = ENGINE_SERVING};
}

static void end_silence(struct liveness *liveness, int64_t at_ns)
{
    if (liveness->state != ENGINE_SERVING)
        liveness->spell.end_ns = at_ns;
    liveness->state = ENGINE_SERVING;
    liveness->silence = (struct silence){0};
}

void liveness_note_output(struct liveness *liveness, int64_t at_ns)
{
    if (at_ns <= liveness->last_output_ns)
        return;
    /* One silence that ends by itself may have been a freeze. Two are how this engine works. */
    if (liveness->state == ENGINE_SILENT && ++liveness->survived_spells >= 2)
        liveness->waits.trusts_silent_samples = true;
    liveness->last_output_ns = at_ns;
    end_silence(liveness, at_ns);
}

void liveness_note_probe(struct liveness *liveness, enum probe_result result, int64_t asked_ns)
{
    struct silence *silence = &liveness->silence;
    if (!silence->length_ns || asked_ns < silence->start_ns)
        return;
    silence->probe = result;
    if (result == PROBE_ANSWERED)
        silence->step_ns = 0;
}

/* Outputs are seen only at ticks, so the step that was under way at the last one may have lasted
 * until `to_ns`. */
static void note_step(struct liveness *liveness, int64_t from_ns, int64_t to_ns)
{
    int64_t unseen_ns = MAX(0, to_ns - MAX(from_ns, liveness->tick_ns));
    usual_waits_note_step(&liveness->waits, to_ns, liveness->ticked_step_ns + unseen_ns);
}

static void add_success(struct liveness *liveness, const struct record *record)
{
    note_step(liveness, record->dispatch_ns, record->end_ns);
    liveness_note_output(liveness, record->end_ns);
    const struct spell *spell = &liveness->spell;
    bool was_in_spell = record->dispatch_ns < spell->end_ns;
    if (!record->generated_nothing && !(was_in_spell && spell->state == ENGINE_HUNG))
        usual_waits_add(&liveness->waits, record, was_in_spell);
    /* A request that generates nothing may be one to unload the model. */
    liveness->last_model = record->generated_nothing ? 0 : wait_shape_of(record).model;
}

void liveness_add_record(struct liveness *liveness, const struct record *record)
{
    struct unanswered *unanswered = &liveness->unanswered;
    if (!record->dispatch_ns)
        return;
    if (record->outcome == OUTCOME_OK) {
        add_success(liveness, record);
        return;
    }
    liveness_note_output(liveness, record->last_output_ns);
    /* A front end can refuse a bad request while the engine behind it is frozen. */
    if (record->engine_status >= 400 && record->engine_status < 500) {
        liveness->has_refused = true;
        return;
    }
    if (record->outcome == OUTCOME_ERROR && !text_is(record->error_type, "engine_timeout")) {
        liveness->last_model = 0; /* its worker may have died, and have to be started again */
        return;
    }
    if (!unanswered->count++ || record->dispatch_ns < unanswered->start_ns)
        unanswered->start_ns = record->dispatch_ns;
    unanswered->end_ns = MAX(unanswered->end_ns, record->end_ns);
    if (record->demand.body_bytes >= unanswered->largest.body_bytes)
        unanswered->largest = wait_shape_of(record);
}

/* 0 unless the request is with the engine, and its client is ready for more. */
static int64_t waiting_since_ns(const struct attempt_view *view)
{
    if (view->phase <= PHASE_QUEUE || view->blocked_since_ns)
        return 0;
    return view->record->dispatch_ns;
}

static void extend_patience(struct patience *patience, struct patience more)
{
    patience->probe_ns = MAX(patience->probe_ns, more.probe_ns);
    patience->usual_ns = MAX(patience->usual_ns, more.usual_ns);
    patience->lone_ns = MAX(patience->lone_ns, more.lone_ns);
}

static void allow_for_first_output(struct liveness *liveness, const struct wait_shape *shape,
                                   const struct liveness_evidence *evidence)
{
    struct wait_estimate wait = usual_waits_estimate(&liveness->waits, shape);
    struct patience patience = {unknown_patience_ns, unknown_patience_ns, 0};
    if (wait.is_known)
        patience = (struct patience){STEP_FACTOR * wait.step_ns, PATIENCE_FACTOR * wait.output_ns,
                                     wait.longest_ns};
    bool may_be_unloaded = shape->model != liveness->last_model ||
                           liveness->silence.start_ns - liveness->last_output_ns > unload_after_ns;
    if (evidence->is_asleep || (evidence->loads_on_demand && may_be_unloaded))
        patience.usual_ns += load_patience_ns;
    extend_patience(&liveness->silence.patience, patience);
}

/* Some engines hold a tool call back until it is whole, so a stream can pause for long. */
static void allow_for_next_output(struct liveness *liveness, const struct attempt_view *view)
{
    struct wait_shape shape = wait_shape_of(view->record);
    int64_t stall_ns = usual_waits_estimate(&liveness->waits, &shape).stall_ns;
    int64_t usual_ns = PATIENCE_FACTOR * stall_ns;
    extend_patience(&liveness->silence.patience, (struct patience){usual_ns, usual_ns, 0});
}

/* Once the engine is in doubt, a request that could wait longer does not clear it. */
static void allow_for_requests(struct liveness *liveness, const struct attempt_view *views,
                               size_t count, const struct liveness_evidence *evidence)
{
    if (liveness->state != ENGINE_SERVING)
        return;
    if (liveness->unanswered.count)
        allow_for_first_output(liveness, &liveness->unanswered.largest, evidence);
    if (liveness->silence.length_ns < SECOND_NS)
        return;
    for (size_t i = 0, judged = 0; i < count && judged < MAX_JUDGED_REQUESTS; i++) {
        if (!waiting_since_ns(&views[i]))
            continue;
        judged++;
        struct wait_shape shape = wait_shape_of(views[i].record);
        if (views[i].last_output_ns)
            allow_for_next_output(liveness, &views[i]);
        else
            allow_for_first_output(liveness, &shape, evidence);
    }
}

static void lengthen_silence(struct liveness *liveness, int64_t from_ns, int64_t to_ns)
{
    struct silence *silence = &liveness->silence;
    from_ns = MAX(from_ns, MAX(liveness->tick_ns, liveness->last_output_ns));
    if (to_ns <= from_ns)
        return;
    if (!silence->length_ns)
        silence->start_ns = from_ns;
    silence->length_ns += to_ns - from_ns;
    silence->step_ns += to_ns - from_ns;
    liveness->last_waiting_ns = to_ns;
}

static bool shows_a_hang(const struct silence *silence, int64_t patience_ns,
                         const struct process_evidence *processes)
{
    if (processes->is_stopped && silence->length_ns >= min_stopped_ns)
        return true;
    if (processes->is_computing || silence->probe == PROBE_PAUSED)
        return false;
    if (silence->probe == PROBE_FAILED && silence->step_ns >= silence->patience.probe_ns)
        return true;
    bool is_idle = processes->is_idle_sure && processes->idle_ns >= min_idle_ns;
    return is_idle && silence->length_ns >= MAX(min_idle_ns, patience_ns);
}

static enum engine_state judge(const struct silence *silence, size_t waiting,
                               const struct process_evidence *processes)
{
    int64_t patience_ns = silence->patience.usual_ns;
    if (waiting + silence->abandoned_requests <= 1)
        patience_ns = MAX(patience_ns, silence->patience.lone_ns);
    if (shows_a_hang(silence, patience_ns, processes))
        return ENGINE_HUNG;

    bool seems_to_work = processes->is_computing || silence->probe == PROBE_ANSWERED;
    int64_t allowed_ns = (seems_to_work ? WORKING_FACTOR : 1) * MAX(min_silence_ns, patience_ns);
    /* A probe that has only just failed takes nothing from the time that earlier ones earned. */
    bool has_probe_failed = silence->probe == PROBE_FAILED;
    if ((has_probe_failed ? silence->step_ns : silence->length_ns) < allowed_ns)
        return ENGINE_SERVING;
    return has_probe_failed ? ENGINE_HUNG : ENGINE_SILENT;
}

static void enter(struct liveness *liveness, enum engine_state state)
{
    if (liveness->state == ENGINE_SERVING)
        liveness->spell = (struct spell){state, liveness->silence.start_ns, 0};
    else if (state == ENGINE_HUNG)
        liveness->spell.state = state;
    liveness->state = state;
}

size_t liveness_tick(struct liveness *liveness, const struct attempt_view *views, size_t count,
                     const struct liveness_evidence *evidence, int64_t now_ns)
{
    const struct unanswered *unanswered = &liveness->unanswered;
    size_t waiting = 0, with_engine = 0;
    int64_t from_ns = unanswered->count ? unanswered->start_ns : now_ns;
    for (size_t i = 0; i < count; i++) {
        int64_t since_ns = waiting_since_ns(&views[i]);
        liveness_note_output(liveness, views[i].last_output_ns);
        with_engine += views[i].phase > PHASE_QUEUE;
        waiting += since_ns != 0;
        if (since_ns && since_ns < from_ns)
            from_ns = since_ns;
    }
    if (waiting)
        note_step(liveness, from_ns, now_ns);
    if (waiting || unanswered->count)
        lengthen_silence(liveness, from_ns, waiting ? now_ns : unanswered->end_ns);
    if (unanswered->end_ns > liveness->last_output_ns) {
        liveness->silence.abandoned_requests += unanswered->count;
    } else {
        liveness->unanswered.count = 0;
    }
    allow_for_requests(liveness, views, count, evidence);

    bool has_evidence_of_hang =
        evidence->processes.is_stopped || liveness->silence.probe == PROBE_FAILED;
    bool has_recovered = liveness->had_evidence_of_hang && !has_evidence_of_hang;
    bool has_lapsed = !has_evidence_of_hang && now_ns - liveness->last_waiting_ns > lapse_ns;
    bool has_only_refused =
        liveness->has_refused && !waiting && !liveness->silence.abandoned_requests;
    if (has_recovered || has_lapsed || has_only_refused)
        end_silence(liveness, now_ns);
    enum engine_state state = judge(&liveness->silence, waiting, &evidence->processes);
    if (liveness->silence.length_ns && state != ENGINE_SERVING)
        enter(liveness, state);

    liveness->had_evidence_of_hang = has_evidence_of_hang;
    liveness->unanswered = (struct unanswered){0};
    liveness->has_refused = false;
    liveness->tick_ns = now_ns;
    liveness->ticked_step_ns = liveness->silence.step_ns;
    return with_engine;
}

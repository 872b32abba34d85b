#include "neighbours.h"

#include <math.h>
#include <stdlib.h>

/* A hand-over from one request to the next overlaps by a hair. */
static const double hair_s = 0.002;
static const double min_share = 0.1; /* of a stall, for one request to be named */
static const double min_cover = 0.5; /* of a stall, for it to be accounted for */

static struct interval intersection(struct interval a, struct interval b)
{
    return (struct interval){fmax(a.start_s, b.start_s), fmin(a.end_s, b.end_s)};
}

static double overlap(struct interval a, struct interval b)
{
    return fmax(length_of(intersection(a, b)), 0);
}

double end_of_wait_s(const struct record *record)
{
    double end_s = since_arrival(record, record->timeline.start_ns);
    for (enum stage_kind kind = STAGE_LOAD; kind <= STAGE_QUEUE; kind++) {
        if (has_stage(record, kind))
            end_s = fmax(end_s, interval_of(record, kind).end_s);
    }
    return fmax(end_s, 0);
}

static bool is_one_pass(enum request_type type)
{
    return type == REQUEST_EMBEDDINGS || type == REQUEST_RERANK || type == REQUEST_SCORE ||
           type == REQUEST_CLASSIFY || type == REQUEST_POOLING;
}

static bool never_ran(const struct record *record)
{
    enum phase phase = record->phase;
    bool was_refused = record->outcome == OUTCOME_ERROR && phase == PHASE_NONE;
    return was_refused || phase == PHASE_UPLOAD || phase == PHASE_QUEUE;
}

/* These two give times from the request's own arrival. */
static struct neighbour of_ended(const struct record *record)
{
    double end_s = since_arrival(record, record->end_ns);
    struct neighbour made = {
        .record = record,
        .life = {0, end_s},
        .running = {never_ran(record) ? end_s : end_of_wait_s(record), end_s},
        .first_output_s =
            record->first_output_ns ? since_arrival(record, record->first_output_ns) : INFINITY,
    };
    made.prompt = (struct interval){made.running.start_s, fmin(made.first_output_s, end_s)};
    if (has_stage(record, STAGE_PREFILL))
        made.prompt = interval_of(record, STAGE_PREFILL);

    if (is_one_pass(record->type))
        made.work = WORK_ONE_PASS;
    else if (record->outcome == OUTCOME_CANCELLED && !record->first_output_ns && record->stream)
        made.work = WORK_ABANDONED;
    else if (!has_stage(record, STAGE_PREFILL))
        made.work = record->stream ? WORK_UNSPLIT : WORK_WHOLE_REPLY;

    if (has_stage(record, STAGE_LOAD) &&
        length_of(interval_of(record, STAGE_LOAD)) > length_of(made.prompt)) {
        made.prompt.start_s = made.running.start_s = interval_of(record, STAGE_LOAD).start_s;
        made.work = WORK_LOAD;
    }
    return made;
}

static struct neighbour of_view(const struct attempt_view *view)
{
    double entered_s[PHASE_COUNT];
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        int64_t at_ns = view->entered_ns[phase];
        entered_s[phase] = at_ns ? since_arrival(view->record, at_ns) : INFINITY;
    }
    double start_s = entered_s[PHASE_PREFILL];
    enum work work = WORK_PREFILL;
    if (isinf(start_s)) {
        start_s = fmin(entered_s[PHASE_WAITING], entered_s[PHASE_COMPUTE]);
        work = isinf(entered_s[PHASE_COMPUTE]) ? WORK_UNSPLIT : WORK_WHOLE_REPLY;
    }
    return (struct neighbour){
        .record = view->record,
        .life = {0, INFINITY},
        .running = {start_s, INFINITY},
        .prompt = {start_s, entered_s[PHASE_DECODE]},
        .work = is_one_pass(view->record->type) ? WORK_ONE_PASS : work,
        .first_output_s = entered_s[PHASE_DECODE],
    };
}

static bool may_be_the_same(struct text a, struct text b)
{
    return !a.data || !b.data || text_equals(a, b);
}

static int compare_ids(const struct record *a, const struct record *b)
{
    int order = memcmp(&a->engine_span_id, &b->engine_span_id, sizeof(a->engine_span_id));
    return order ? order : memcmp(&a->trace_id, &b->trace_id, sizeof(a->trace_id));
}

static bool is_same_request(const struct record *a, const struct record *b)
{
    return !compare_ids(a, b) && text_equals(a->request_id, b->request_id);
}

static void add(struct neighbours *neighbours, const struct record *subject, struct neighbour made)
{
    const struct record *record = made.record;
    double shift_s = seconds_of((record->arrival_ns + record->unix_offset_ns) -
                                (subject->arrival_ns + subject->unix_offset_ns));
    struct interval *intervals[] = {&made.life, &made.running, &made.prompt};
    for (size_t i = 0; i < ARRAY_COUNT(intervals); i++) {
        intervals[i]->start_s += shift_s;
        intervals[i]->end_s += shift_s;
    }
    made.first_output_s += shift_s;
    if (!is_same_request(record, subject))
        neighbours->all[neighbours->count++] = made;
}

/* Of a request that is listed both as ended and as in flight, the former comes first. */
static int by_arrival(const void *left, const void *right)
{
    const struct neighbour *a = left, *b = right;
    if (a->life.start_s != b->life.start_s)
        return a->life.start_s < b->life.start_s ? -1 : 1;
    int order = compare_ids(a->record, b->record);
    return order ? order : (a->life.end_s > b->life.end_s) - (a->life.end_s < b->life.end_s);
}

bool neighbours_gather(struct neighbours *neighbours, const struct record *subject,
                       const struct surroundings *around)
{
    size_t room = around->records->count + around->in_flight_count + 1;
    *neighbours = (struct neighbours){malloc(room * sizeof(struct neighbour)), 0,
                                      since_arrival(subject, subject->end_ns)};
    if (!neighbours->all)
        return false;
    for (size_t i = 0; i < around->records->count; i++) {
        const struct record *record = queue_at(around->records, i);
        if (may_be_the_same(record->instance, subject->instance) &&
            may_be_the_same(text_of(record->engine.url), text_of(subject->engine.url)))
            add(neighbours, subject, of_ended(record));
    }
    for (size_t i = 0; i < around->in_flight_count; i++)
        add(neighbours, subject, of_view(&around->in_flight[i]));

    struct neighbour *all = neighbours->all;
    size_t distinct = 0;
    qsort(all, neighbours->count, sizeof(*all), by_arrival);
    for (size_t i = 0; i < neighbours->count; i++) {
        if (!distinct || !is_same_request(all[i].record, all[distinct - 1].record))
            all[distinct++] = all[i];
    }
    neighbours->count = distinct;
    return true;
}

void choose_slot_holders(struct neighbours *neighbours, const struct record *subject)
{
    EACH_NEIGHBOUR(other, neighbours) {
        for (size_t i = 0; i < subject->slot_holder_count; i++)
            other->is_chosen |= !memcmp(&subject->slot_holders[i].span_id,
                                        &other->record->engine_span_id, sizeof(struct span_id));
    }
}

/* Moves `reached_s` past the interval, and returns the part that is new. Intervals that come out of
 * order make a sum of these too small, never too large. */
static struct interval advance(double *reached_s, struct interval interval)
{
    struct interval fresh = {fmax(interval.start_s, *reached_s), fmax(interval.end_s, *reached_s)};
    *reached_s = fresh.end_s;
    return fresh;
}

static bool was_ahead(const struct neighbour *other, struct interval wait)
{
    return other->life.start_s < wait.start_s && overlap(other->running, wait) > hair_s;
}

bool choose_ahead(struct neighbours *neighbours, struct interval wait, double cover)
{
    double covered_s = 0, reached_s = -INFINITY;
    EACH_NEIGHBOUR(other, neighbours) {
        if (was_ahead(other, wait))
            covered_s += overlap(advance(&reached_s, other->running), wait);
    }
    if (covered_s <= cover * length_of(wait))
        return false;
    EACH_NEIGHBOUR(other, neighbours)
        other->is_chosen |= was_ahead(other, wait);
    return true;
}

bool was_overtaken(const struct neighbours *neighbours, struct interval wait)
{
    EACH_NEIGHBOUR(other, neighbours) {
        if (other->life.start_s > wait.start_s && other->first_output_s < wait.end_s - hair_s)
            return true;
    }
    return false;
}

static double overlap_outside(struct interval interval, struct interval during,
                              const struct interval *except, size_t except_count)
{
    double seconds = overlap(interval, during);
    for (size_t i = 0; i < except_count; i++)
        seconds -= overlap(intersection(interval, during), except[i]);
    return seconds;
}

double choose_prefills(struct neighbours *neighbours, struct interval during, double min_s,
                       const struct interval *except, size_t except_count)
{
    double covered_s = 0, reached_s = -INFINITY;
    EACH_NEIGHBOUR(other, neighbours) {
        if (other->work == WORK_PREFILL && length_of(other->prompt) > 0)
            covered_s +=
                overlap_outside(advance(&reached_s, other->prompt), during, except, except_count);
    }
    if (covered_s < min_s)
        return 0;
    EACH_NEIGHBOUR(other, neighbours)
        other->is_chosen |= other->work == WORK_PREFILL &&
                            overlap_outside(other->prompt, during, except, except_count) > hair_s;
    return covered_s;
}

/* The more loosely a prompt's time is known, the more it takes to suspect the request. */
enum suspicion {
    SUSPECT_KNOWN_WORK,
    SUSPECT_TIMELY,  /* it reached the engine as the stall began, or gave output as it ended */
    SUSPECT_WAITING, /* but not merely for the stalled request to end */
    SUSPECT_NOT,
};

static enum suspicion suspect(const struct neighbour *other, struct interval stall, double end_s,
                              struct interval *prompt)
{
    double slack_s = fmax(0.05, length_of(stall) / 4);
    bool came_then = fabs(other->prompt.start_s - stall.start_s) <= slack_s;
    bool ended_then = fabs(other->prompt.end_s - stall.end_s) <= slack_s;
    bool lies_within = other->prompt.start_s >= stall.start_s && other->prompt.end_s <= stall.end_s;
    *prompt = other->prompt;
    /* An engine finishes the step that it is in before it heeds a cancellation. */
    if (other->work == WORK_ABANDONED && came_then && length_of(*prompt) > 0)
        prompt->end_s = fmax(prompt->end_s, stall.end_s);
    if (overlap(*prompt, stall) <= min_share * length_of(stall))
        return SUSPECT_NOT;
    if (other->work <= WORK_ONE_PASS)
        return SUSPECT_KNOWN_WORK;
    if (came_then || lies_within || (ended_then && other->work == WORK_UNSPLIT))
        return SUSPECT_TIMELY;
    return other->first_output_s < end_s ? SUSPECT_WAITING : SUSPECT_NOT;
}

bool choose_stallers(struct neighbours *neighbours, struct interval stall)
{
    struct interval prompt;
    for (enum suspicion level = 0; level < SUSPECT_NOT; level++) {
        double covered_s = 0, reached_s = -INFINITY;
        EACH_NEIGHBOUR(other, neighbours) {
            if (suspect(other, stall, neighbours->end_s, &prompt) <= level)
                covered_s += overlap(advance(&reached_s, prompt), stall);
        }
        if (covered_s < min_cover * length_of(stall))
            continue;
        EACH_NEIGHBOUR(other, neighbours)
            other->is_chosen |= suspect(other, stall, neighbours->end_s, &prompt) <= level;
        return true;
    }
    return false;
}

bool choose_likely_stallers(struct neighbours *neighbours, struct interval decode, double stall_s)
{
    bool found = false;
    EACH_NEIGHBOUR(other, neighbours) {
        if (overlap(other->prompt, decode) >= min_cover * stall_s &&
            length_of(other->prompt) <= stall_s / min_cover)
            found = other->is_chosen = true;
    }
    return found;
}

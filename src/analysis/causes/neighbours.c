#include "neighbours.h"

#include <stdlib.h>

/* When one request takes over from another, their measured times can overlap by this much. */
static const double handover_s = 0.002;
static const double min_share = 0.1; /* of a stall, for one request to be named */
static const double min_cover = 0.5; /* of a stall, for it to be accounted for */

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

/* A request that was cut short with no output may never have left the engine's queue. */
static bool is_known_to_have_run(const struct record *record)
{
    if (record->outcome == OUTCOME_OK || record->first_output_ns || record->tokens.output > 0)
        return true;
    if (record->conditions &&
        (record->conditions->hung_ns > 0 || record->conditions->silent_ns > 0))
        return false;
    return record->phase != PHASE_WAITING || record->concurrency == 1 ||
           stage_is_known(record, STAGE_QUEUE);
}

static bool spent_all_in_queue(const struct record *record)
{
    return record->outcome != OUTCOME_OK && !record->first_output_ns &&
           stage_is_known(record, STAGE_QUEUE) &&
           record->end_ns - record->timeline.stages[STAGE_QUEUE].end_ns < 20 * MILLISECOND_NS;
}

/* This and the next give times from the request's own arrival, which add_neighbour then shifts. */
static struct neighbour neighbour_of_record(const struct record *record)
{
    double end_s = seconds_since_arrival(record, record->end_ns);
    struct neighbour neighbour = {
        .record = record,
        .life = {0, end_s},
        .may_only_have_waited = !is_known_to_have_run(record),
        .running = {never_ran(record) || spent_all_in_queue(record) ? end_s
                                                                    : known_wait_end_s(record),
                    end_s},
        .first_output_s = record->first_output_ns
                              ? seconds_since_arrival(record, record->first_output_ns)
                              : INFINITY,
    };
    neighbour.prompt =
        (struct interval){neighbour.running.start_s, fmin(neighbour.first_output_s, end_s)};
    if (stage_is_known(record, STAGE_PREFILL))
        neighbour.prompt = stage_interval(record, STAGE_PREFILL);

    if (is_one_pass(record->type))
        neighbour.work = WORK_ONE_PASS;
    else if (record->outcome == OUTCOME_CANCELLED && !record->first_output_ns && record->stream)
        neighbour.work = WORK_ABANDONED;
    else if (!stage_is_known(record, STAGE_PREFILL))
        neighbour.work = record->stream ? WORK_UNSPLIT : WORK_WHOLE_REPLY;

    if (stage_is_known(record, STAGE_LOAD) &&
        interval_length(stage_interval(record, STAGE_LOAD)) > interval_length(neighbour.prompt)) {
        neighbour.prompt.start_s = neighbour.running.start_s =
            stage_interval(record, STAGE_LOAD).start_s;
        neighbour.work = WORK_LOAD;
    }
    return neighbour;
}

static struct neighbour neighbour_in_flight(const struct attempt_view *view)
{
    double entered_s[PHASE_COUNT];
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        int64_t at_ns = view->entered_ns[phase];
        entered_s[phase] = at_ns ? seconds_since_arrival(view->record, at_ns) : INFINITY;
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

/* Older records have no run. The `host` of an engine on a Unix socket is the socket's path. */
static bool may_share_engine(const struct record *a, const struct record *b)
{
    const struct span_id *a_run = &a->engine.run_id, *b_run = &b->engine.run_id;
    if (!span_id_is_zero(a_run) && !span_id_is_zero(b_run))
        return memcmp(a_run, b_run, sizeof(*a_run)) == 0;
    return may_be_the_same(a->instance, b->instance) &&
           may_be_the_same(text_of(a->engine.url), text_of(b->engine.url)) &&
           may_be_the_same(text_of(a->engine.host), text_of(b->engine.host));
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

static void add_neighbour(struct neighbours *neighbours, const struct record *subject,
                          struct neighbour neighbour)
{
    const struct record *record = neighbour.record;
    double shift_s = seconds_of((record->arrival_ns + record->unix_offset_ns) -
                                (subject->arrival_ns + subject->unix_offset_ns));
    struct interval *intervals[] = {&neighbour.life, &neighbour.running, &neighbour.prompt};
    for (size_t i = 0; i < ARRAY_COUNT(intervals); i++) {
        intervals[i]->start_s += shift_s;
        intervals[i]->end_s += shift_s;
    }
    neighbour.first_output_s += shift_s;
    if (!is_same_request(record, subject))
        neighbours->all[neighbours->count++] = neighbour;
}

/* If a request is listed both as ended and as in flight, the ended one sorts first, and is kept. */
static int by_arrival(const void *left, const void *right)
{
    const struct neighbour *a = left, *b = right;
    if (a->life.start_s != b->life.start_s)
        return a->life.start_s < b->life.start_s ? -1 : 1;
    int order = compare_ids(a->record, b->record);
    return order ? order : (a->life.end_s > b->life.end_s) - (a->life.end_s < b->life.end_s);
}

bool neighbours_init(struct neighbours *neighbours, const struct record *subject,
                     const struct surroundings *around)
{
    size_t room = around->records->count + around->in_flight_count + 1;
    *neighbours = (struct neighbours){malloc(room * sizeof(struct neighbour)), 0,
                                      seconds_since_arrival(subject, subject->end_ns)};
    if (!neighbours->all)
        return false;
    for (size_t i = 0; i < around->records->count; i++) {
        const struct record *record = queue_at(around->records, i);
        if (may_share_engine(record, subject))
            add_neighbour(neighbours, subject, neighbour_of_record(record));
    }
    for (size_t i = 0; i < around->in_flight_count; i++)
        add_neighbour(neighbours, subject, neighbour_in_flight(&around->in_flight[i]));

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

void neighbours_fini(struct neighbours *neighbours)
{
    free(neighbours->all);
}

void neighbours_choose_slot_holders(struct neighbours *neighbours, const struct record *subject)
{
    EACH_NEIGHBOUR(other, neighbours) {
        for (size_t i = 0; i < subject->slot_holder_count; i++)
            other->is_chosen |= !memcmp(&subject->slot_holders[i].span_id,
                                        &other->record->engine_span_id, sizeof(struct span_id));
    }
}

/* For measuring the union of intervals: returns the part of this one that lies after `reached_s`,
 * and moves that to its end. Intervals that come out of order make the sum too small, never too
 * large. */
static struct interval take_uncovered(double *reached_s, struct interval interval)
{
    struct interval fresh = {fmax(interval.start_s, *reached_s), fmax(interval.end_s, *reached_s)};
    *reached_s = fresh.end_s;
    return fresh;
}

static double stalled_during(const struct neighbour *other, struct interval during)
{
    if (isinf(other->life.end_s)) /* the record of one in flight is still being written */
        return 0;
    double seconds = 0;
    for (size_t i = 0; i < other->record->stall_count; i++) {
        const struct stall *stall = &other->record->stalls[i];
        double start_s =
            other->life.start_s + seconds_since_arrival(other->record, stall->start_ns);
        seconds += interval_overlap(
            (struct interval){start_s, start_s + seconds_of(stall->length_ns)}, during);
    }
    return seconds;
}

/* One that was itself stalled for most of that time was not running. */
static bool was_ahead(const struct neighbour *other, struct interval wait)
{
    double overlap_s = interval_overlap(other->running, wait);
    return other->life.start_s < wait.start_s && overlap_s > handover_s &&
           !other->may_only_have_waited && stalled_during(other, wait) < 0.9 * overlap_s;
}

bool neighbours_choose_ahead(struct neighbours *neighbours, struct interval wait, double cover)
{
    double covered_s = 0, reached_s = -INFINITY;
    EACH_NEIGHBOUR(other, neighbours) {
        if (was_ahead(other, wait))
            covered_s += interval_overlap(take_uncovered(&reached_s, other->running), wait);
    }
    if (covered_s <= cover * interval_length(wait))
        return false;
    EACH_NEIGHBOUR(other, neighbours)
        other->is_chosen |= was_ahead(other, wait);
    return true;
}

bool neighbours_overtook(const struct neighbours *neighbours, struct interval wait)
{
    EACH_NEIGHBOUR(other, neighbours) {
        if (other->life.start_s > wait.start_s && other->first_output_s < wait.end_s - handover_s)
            return true;
    }
    return false;
}

static double overlap_outside(struct interval interval, struct interval during,
                              const struct interval *except, size_t except_count)
{
    double seconds = interval_overlap(interval, during);
    for (size_t i = 0; i < except_count; i++)
        seconds -= interval_overlap(interval_intersection(interval, during), except[i]);
    return seconds;
}

double neighbours_choose_prefills(struct neighbours *neighbours, struct interval during,
                                  double min_s, const struct interval *except, size_t except_count)
{
    double covered_s = 0, reached_s = -INFINITY;
    EACH_NEIGHBOUR(other, neighbours) {
        if (other->work == WORK_PREFILL && interval_length(other->prompt) > 0)
            covered_s += overlap_outside(take_uncovered(&reached_s, other->prompt), during, except,
                                         except_count);
    }
    if (covered_s < min_s)
        return 0;
    EACH_NEIGHBOUR(other, neighbours)
        other->is_chosen |=
            other->work == WORK_PREFILL &&
            overlap_outside(other->prompt, during, except, except_count) > handover_s;
    return covered_s;
}

static int64_t computed_tokens(const struct record *record)
{
    const struct token_counts *tokens = &record->tokens;
    return tokens->input > 0 && tokens->cached > 0 ? tokens->input - tokens->cached : tokens->input;
}

/* Of a request in flight, the count is not known yet. */
static bool has_far_longer_prompt(const struct neighbour *other, const struct record *subject)
{
    return other->work == WORK_PREFILL && !isinf(other->life.end_s) &&
           computed_tokens(subject) >= 0 &&
           computed_tokens(other->record) / LONG_PROMPT_FACTOR > computed_tokens(subject);
}

double neighbours_choose_longer_prefills(struct neighbours *neighbours,
                                         const struct record *subject, struct interval during)
{
    double covered_s = 0, reached_s = -INFINITY;
    EACH_NEIGHBOUR(other, neighbours) {
        if (has_far_longer_prompt(other, subject))
            covered_s += interval_overlap(take_uncovered(&reached_s, other->prompt), during);
    }
    if (covered_s < min_cover * interval_length(during))
        return 0;
    EACH_NEIGHBOUR(other, neighbours)
        other->is_chosen |= has_far_longer_prompt(other, subject) &&
                            interval_overlap(other->prompt, during) > handover_s;
    return covered_s;
}

/* How strong the evidence is that a request caused a stall, the strongest first. A weaker level is
 * tried only if the stronger ones do not account for the stall. */
enum suspicion {
    SUSPECT_KNOWN_WORK, /* it is known to have been at work on its prompt or a load */
    SUSPECT_TIMELY,     /* it reached the engine as the stall began, or gave output as it ended */
    SUSPECT_WAITING,    /* it awaited its first output, and got it before the stalled one ended */
    SUSPECT_NOT,
};

/* Sets `prompt` to the time within which the engine may have been at work on its prompt. */
static enum suspicion suspect(const struct neighbour *other, struct interval stall, double end_s,
                              struct interval *prompt)
{
    double slack_s = fmax(0.05, interval_length(stall) / 4);
    bool starts_with_stall = fabs(other->prompt.start_s - stall.start_s) <= slack_s;
    bool ends_with_stall = fabs(other->prompt.end_s - stall.end_s) <= slack_s;
    bool lies_within = other->prompt.start_s >= stall.start_s && other->prompt.end_s <= stall.end_s;
    *prompt = other->prompt;
    /* If neither had output again, nothing shows that the engine was at work at all. */
    if (other->may_only_have_waited && stall.end_s > end_s - handover_s)
        return SUSPECT_NOT;
    /* An engine finishes the step that it is in before it heeds a cancellation. */
    if (other->work == WORK_ABANDONED && starts_with_stall && interval_length(*prompt) > 0)
        prompt->end_s = fmax(prompt->end_s, stall.end_s);
    if (interval_overlap(*prompt, stall) <= min_share * interval_length(stall))
        return SUSPECT_NOT;
    if (other->work <= WORK_ONE_PASS)
        return SUSPECT_KNOWN_WORK;
    if (starts_with_stall || lies_within || (ends_with_stall && other->work == WORK_UNSPLIT))
        return SUSPECT_TIMELY;
    return other->first_output_s < end_s ? SUSPECT_WAITING : SUSPECT_NOT;
}

bool neighbours_choose_for_stall(struct neighbours *neighbours, struct interval stall)
{
    struct interval prompt;
    for (enum suspicion level = 0; level < SUSPECT_NOT; level++) {
        double covered_s = 0, reached_s = -INFINITY;
        EACH_NEIGHBOUR(other, neighbours) {
            if (suspect(other, stall, neighbours->end_s, &prompt) <= level)
                covered_s += interval_overlap(take_uncovered(&reached_s, prompt), stall);
        }
        if (covered_s < min_cover * interval_length(stall))
            continue;
        EACH_NEIGHBOUR(other, neighbours)
            other->is_chosen |= suspect(other, stall, neighbours->end_s, &prompt) <= level;
        return true;
    }
    return false;
}

enum work neighbours_chosen_work(const struct neighbours *neighbours)
{
    const struct neighbour *first = NULL;
    EACH_NEIGHBOUR(other, neighbours) {
        if (!other->is_chosen)
            continue;
        if (!first)
            first = other;
        if (other->work != first->work)
            return WORK_MIXED;
    }
    return first ? first->work : WORK_MIXED;
}

#include "record/stages.h"

/* The part of the request that no stage has claimed yet. Stages are taken off either end. */
struct layout {
    struct stage *stages;
    int64_t from_ns;
    int64_t to_ns;
    int64_t doubt_ns; /* the true end may be up to this much before `to_ns` */
};

/* A stage that the engine did not report is claimed only if it is true to 5% or 20 ms. */
enum {
    TOLERANCE_DIVISOR = 20
};
static const int64_t tolerance_ns = 20 * MILLISECOND_NS;

static bool is_tolerable(int64_t error_ns, int64_t duration_ns)
{
    return error_ns <= tolerance_ns || error_ns <= duration_ns / TOLERANCE_DIVISOR;
}

static int64_t fitted(const struct layout *layout, int64_t duration_ns)
{
    int64_t room_ns = layout->to_ns - layout->from_ns;
    return duration_ns < room_ns ? duration_ns : room_ns;
}

static void take_front(struct layout *layout, enum stage_kind kind, enum timing_source source,
                       int64_t duration_ns)
{
    if (duration_ns == UNKNOWN)
        return;
    int64_t end_ns = layout->from_ns + fitted(layout, duration_ns);
    layout->stages[kind] = (struct stage){source, layout->from_ns, end_ns, duration_ns};
    layout->from_ns = end_ns;
}

static void take_back(struct layout *layout, enum stage_kind kind, int64_t reported_ns)
{
    int64_t start_ns = layout->to_ns - fitted(layout, reported_ns);
    layout->stages[kind] = (struct stage){TIMING_ENGINE, start_ns, layout->to_ns, reported_ns};
    layout->to_ns = start_ns;
}

static void take_rest(struct layout *layout, enum stage_kind kind, enum timing_source source)
{
    int64_t rest_ns = layout->to_ns - layout->from_ns;
    if (is_tolerable(layout->doubt_ns, rest_ns))
        take_front(layout, kind, source, rest_ns);
}

static bool was_silent_before(const struct record *record, int64_t at_ns)
{
    return record->silence_start_ns && record->silence_start_ns < at_ns;
}

/* An engine also keeps a request waiting while it is frozen, wakes up or swaps a model. So a wait
 * that it did not report is a queue only if something was ahead, and the engine was at work. */
static bool is_queue(const struct record *record, int64_t start_ns, int64_t end_ns)
{
    const int64_t front_end_ns = 100 * MILLISECOND_NS; /* to read and tokenize a request */
    if (record->load_is_unreported)
        return false;
    if (end_ns - start_ns <= front_end_ns)
        return true;
    return !record->found_engine_idle && !was_silent_before(record, end_ns);
}

/* Without a finish reason, a reported decode is only the part up to some event. */
static int64_t reported_decode_ns(const struct record *record)
{
    bool is_whole = record->outcome == OUTCOME_OK || !record->first_output_ns ||
                    record_finish_reason(record).data;
    return is_whole && record->choice_count <= 1 ? record->reported.decode_ns : UNKNOWN;
}

static void place_wire_decode(struct layout *layout, const struct record *record)
{
    int64_t first_ns = record->first_output_ns;
    int64_t end_ns = record->outcome == OUTCOME_OK ? record->last_output_ns : record->end_ns;
    if (is_tolerable(record->first_output_lag_ns, end_ns - first_ns))
        layout->stages[STAGE_DECODE] = (struct stage){TIMING_WIRE, first_ns, end_ns, UNKNOWN};
    else if (record->reported.prefill_ns == UNKNOWN)
        return;
    layout->to_ns = first_ns;
    layout->doubt_ns = record->first_output_lag_ns;
}

static void place_reported_decode(struct layout *layout, const struct record *record,
                                  int64_t reported_ns)
{
    int64_t first_ns = record->first_output_ns;
    int64_t spare_ns = record->end_ns - first_ns - reported_ns;
    if (first_ns && spare_ns >= 0) {
        layout->to_ns = first_ns + reported_ns;
        layout->doubt_ns =
            spare_ns < record->first_output_lag_ns ? spare_ns : record->first_output_lag_ns;
    }
    /* Otherwise the first output was seen after the first token was made, and cutting the decode
     * would pass the difference off as queue. Only one that cannot be true is cut. */
    if (first_ns && reported_ns > record->end_ns - layout->from_ns) {
        layout->stages[STAGE_DECODE] =
            (struct stage){TIMING_ENGINE, first_ns, record->end_ns, reported_ns};
        layout->to_ns = first_ns;
    } else {
        take_back(layout, STAGE_DECODE, reported_ns);
    }
    if (record->decode_is_derived)
        layout->stages[STAGE_DECODE].source = TIMING_DERIVED;
}

/* The wait for a slot here and any that the engine reported are one queue. False if there was no
 * wait here to extend. */
static bool extend_slot_wait(struct layout *layout, const struct record *record)
{
    struct stage *queue = &layout->stages[STAGE_QUEUE];
    if (queue->source == TIMING_ABSENT)
        return false;
    if (record->reported.queue_ns != UNKNOWN) {
        queue->source = queue->end_ns > queue->start_ns ? TIMING_DERIVED : TIMING_ENGINE;
        queue->reported_ns = record->reported.queue_ns;
        layout->from_ns += fitted(layout, queue->reported_ns);
        queue->end_ns = layout->from_ns;
    }
    return true;
}

/* A wait for the requests that held the model's memory comes before the load. There is only one
 * queue, so it also takes in `later_wait_ns`, which came after the load. */
static void place_load(struct layout *layout, const struct record *record, int64_t later_wait_ns)
{
    int64_t wait_ns = record->load_wait_ns;
    if (!wait_ns)
        take_front(layout, STAGE_LOAD, TIMING_ENGINE, record->reported.load_ns);
    if (!wait_ns || wait_ns == UNKNOWN)
        return;
    struct stage slot_wait = layout->stages[STAGE_QUEUE];
    take_front(layout, STAGE_QUEUE, TIMING_DERIVED, wait_ns + later_wait_ns);
    if (slot_wait.source != TIMING_ABSENT)
        layout->stages[STAGE_QUEUE].start_ns = slot_wait.start_ns;
    take_front(layout, STAGE_LOAD, TIMING_DERIVED, record->reported.load_ns - wait_ns);
}

/* `work` is the prefill or compute stage, whose length the engine reported. */
static void place_before_reported_work(struct layout *layout, const struct record *record,
                                       enum stage_kind work, int64_t work_ns)
{
    take_back(layout, work, work_ns);
    bool has_queue = extend_slot_wait(layout, record);
    int64_t unexplained_ns = layout->to_ns - layout->from_ns - record->reported.load_ns;
    place_load(layout, record, unexplained_ns > 0 ? unexplained_ns : 0);
    if (has_queue || record->load_wait_ns)
        return;
    if (record->reported.queue_ns != UNKNOWN)
        take_back(layout, STAGE_QUEUE, record->reported.queue_ns);
    else if (is_queue(record, layout->from_ns, layout->to_ns))
        take_rest(layout, STAGE_QUEUE, TIMING_DERIVED);
}

/* vLLM and SGLang send their headers when they have read and tokenized the request, which is no
 * part of prefill. Headers that come late were held for the first token, and show nothing. */
static void skip_front_end(struct layout *layout, const struct record *record)
{
    const int64_t negligible_ns = 5 * MILLISECOND_NS;
    int64_t front_end_ns = record->head_ns - layout->from_ns;
    if (front_end_ns > negligible_ns && front_end_ns < (layout->to_ns - layout->from_ns) / 4)
        layout->from_ns = record->head_ns;
}

/* `work` is known only as what is left once the queue has ended, and only if the engine then began
 * at once. */
static void place_unreported_work(struct layout *layout, const struct record *record,
                                  enum stage_kind work)
{
    bool has_decode = layout->stages[STAGE_DECODE].source != TIMING_ABSENT;
    bool has_reported_neighbour = record->reported.load_ns != UNKNOWN ||
                                  record->reported.queue_ns != UNKNOWN ||
                                  (!record->first_output_ns && has_decode);
    enum timing_source source = has_reported_neighbour ? TIMING_DERIVED : TIMING_WIRE;
    bool has_queue = extend_slot_wait(layout, record);
    place_load(layout, record, 0);

    bool hides_load = record->load_is_unreported || record->load_wait_ns == UNKNOWN;
    bool starts_at_once = !hides_load && !was_silent_before(record, layout->to_ns);
    if (has_queue && starts_at_once) {
        if (source == TIMING_WIRE && has_decode)
            skip_front_end(layout, record);
        take_rest(layout, work, source);
    } else if (!has_queue && record->reported.queue_ns != UNKNOWN) {
        take_front(layout, STAGE_QUEUE, TIMING_ENGINE, record->reported.queue_ns);
        if (starts_at_once)
            take_rest(layout, work, source);
    } else if (record->engine_start_ns >= layout->from_ns) {
        int64_t wait_ns = record->engine_start_ns - layout->from_ns;
        if (!has_queue && is_queue(record, layout->from_ns, record->engine_start_ns))
            take_front(layout, STAGE_QUEUE, source, wait_ns);
        else
            layout->from_ns += fitted(layout, wait_ns);
        take_rest(layout, work, TIMING_WIRE);
    } else if (has_decode) {
        take_rest(layout, STAGE_TIME_TO_FIRST_TOKEN, source);
    }
}

static void place_engine_stages(struct layout *layout, const struct record *record)
{
    const struct reported_times *reported = &record->reported;
    int64_t decode_ns = reported_decode_ns(record);
    if (decode_ns != UNKNOWN)
        place_reported_decode(layout, record, decode_ns);
    else if (record->first_output_ns)
        place_wire_decode(layout, record);
    bool has_decode = layout->stages[STAGE_DECODE].source != TIMING_ABSENT;
    bool ended_in_prefill =
        record->stream && !record->first_output_ns && !record->first_output_lag_ns;

    if ((has_decode || record->first_output_ns) && reported->prefill_ns != UNKNOWN)
        place_before_reported_work(layout, record, STAGE_PREFILL, reported->prefill_ns);
    else if (!has_decode && reported->compute_ns != UNKNOWN)
        place_before_reported_work(layout, record, STAGE_COMPUTE, reported->compute_ns);
    else if (!record->generated_nothing)
        place_unreported_work(layout, record,
                              has_decode || ended_in_prefill ? STAGE_PREFILL : STAGE_COMPUTE);
}

static int64_t derive_tpot_ns(const struct record *record)
{
    int64_t gaps = record->tokens.output - 1, reported_ns = record->reported.decode_ns;
    if (gaps < 1 || record->choice_count > 1)
        return UNKNOWN;
    if (reported_ns != UNKNOWN && reported_ns <= record->end_ns - record->arrival_ns)
        return reported_ns / gaps;
    int64_t on_wire_ns = record->last_output_ns - record->first_output_ns;
    bool shows_pace = on_wire_ns && record->first_output_lag_ns <= on_wire_ns / TOLERANCE_DIVISOR;
    return shows_pace ? on_wire_ns / gaps : UNKNOWN;
}

void timeline_derive(struct timeline *timeline, const struct record *record)
{
    *timeline = (struct timeline){
        .start_ns = record->received_ns ? record->received_ns : record->arrival_ns,
        .tpot_ns = derive_tpot_ns(record),
    };
    struct layout layout = {timeline->stages, timeline->start_ns, record->end_ns, 0};
    /* If the engine may still have been busy when the request got its slot, the wait for the slot
     * is only a part of the queue. It is then used only if the engine reports the rest. */
    if (record_had_engine_to_itself(record) ||
        (record->waited_for_slot && record->reported.queue_ns != UNKNOWN)) {
        int64_t left_queue_ns = record->dispatch_ns ? record->dispatch_ns : record->end_ns;
        take_front(&layout, STAGE_QUEUE, TIMING_WIRE, left_queue_ns - layout.from_ns);
    }
    bool never_started = (record->outcome != OUTCOME_OK && record->phase == PHASE_NONE) ||
                         record->engine_status / 100 == 4;
    if (record->dispatch_ns && !never_started)
        place_engine_stages(&layout, record);
}

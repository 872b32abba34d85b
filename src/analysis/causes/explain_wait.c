#include "explain_wait.h"

/* Where nothing reports a queue, earlier requests must have run for this share of a wait. */
static const double min_queue_cover = 0.5;

/* Of the requests that were in flight when it arrived, the number that have no record here. */
static int64_t count_unrecorded(const struct inquiry *inquiry)
{
    int64_t count = inquiry->record->concurrency - 1;
    EACH_NEIGHBOUR(other, &inquiry->neighbours) {
        if (other->life.start_s <= 0.001 && other->life.end_s >= -0.001)
            count--;
    }
    return count > 0 ? count : 0;
}

/* No request was found ahead. That means that there was none only if all of them are known. */
static void note_none_found(const struct inquiry *inquiry, struct wait_evidence *evidence)
{
    if (inquiry->blames_nobody)
        return;
    evidence->unrecorded = count_unrecorded(inquiry);
    if (!record_has_clock_time(inquiry->record))
        evidence->ahead = AHEAD_NO_ARRIVAL_TIME;
    else if (inquiry->is_partial)
        evidence->ahead = AHEAD_TOO_MANY;
    else if (evidence->unrecorded)
        evidence->ahead = AHEAD_UNRECORDED;
    else
        evidence->ahead = AHEAD_NONE;
}

static void explain_slot_wait(struct inquiry *inquiry, struct interval wait)
{
    const struct record *record = inquiry->record;
    struct finding *finding = inquiry_add_stage(inquiry, SUBKIND_SLOT_WAIT, STAGE_QUEUE);
    neighbours_choose_slot_holders(&inquiry->neighbours, record);
    inquiry_blame_chosen(inquiry, finding);
    if (!finding->involved_count && neighbours_choose_ahead(&inquiry->neighbours, wait, 0))
        inquiry_blame_by_overlap(inquiry, finding);
    if (finding->involved_count < record->queued_behind)
        finding->involved_count = record->queued_behind;
}

void explain_queue(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    struct interval wait = stage_interval(record, STAGE_QUEUE);
    if (record->queued_behind > 0) {
        explain_slot_wait(inquiry, wait);
        return;
    }
    if (!inquiry_is_notable(inquiry, interval_length(wait)))
        return;
    bool is_reported =
        record->timeline.stages[STAGE_QUEUE].source == TIMING_ENGINE || record->queued_behind == 0;
    if (neighbours_choose_ahead(&inquiry->neighbours, wait, is_reported ? 0 : min_queue_cover)) {
        struct finding *finding = inquiry_add_stage(inquiry, SUBKIND_QUEUE_BEHIND, STAGE_QUEUE);
        inquiry_blame_by_overlap(inquiry, finding);
        return;
    }
    enum finding_subkind subkind = is_reported ? SUBKIND_QUEUE_REPORTED : SUBKIND_WAIT_UNEXPLAINED;
    struct finding *finding = inquiry_add_stage(inquiry, subkind, STAGE_QUEUE);
    note_none_found(inquiry, &finding->evidence.wait);
}

void explain_possible_queue(struct inquiry *inquiry, struct finding *finding, struct interval wait)
{
    if (!inquiry_is_notable(inquiry, finding->seconds) ||
        stage_is_known(inquiry->record, STAGE_QUEUE))
        return;
    if (neighbours_choose_ahead(&inquiry->neighbours, wait, 0)) {
        finding->evidence.wait.ahead = AHEAD_FOUND;
        inquiry_blame_by_overlap(inquiry, finding);
    } else {
        note_none_found(inquiry, &finding->evidence.wait);
    }
}

void explain_first_token(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    enum timing_source source = TIMING_WIRE;
    struct interval wait = {known_wait_end_s(record),
                            seconds_since_arrival(record, record->first_output_ns)};
    if (stage_is_known(record, STAGE_TIME_TO_FIRST_TOKEN)) {
        source = record->timeline.stages[STAGE_TIME_TO_FIRST_TOKEN].source;
        wait = stage_interval(record, STAGE_TIME_TO_FIRST_TOKEN);
    }
    struct finding *finding =
        inquiry_add_finding(inquiry, SUBKIND_FIRST_TOKEN, fmax(interval_length(wait), 0), source);
    finding->evidence.wait.may_include_queue = !stage_is_known(record, STAGE_QUEUE);
    explain_possible_queue(inquiry, finding, wait);
}

void explain_no_output(struct inquiry *inquiry)
{
    struct interval wait = {known_wait_end_s(inquiry->record), inquiry->total_s};
    double seconds = interval_length(wait);
    if (seconds < notable_s)
        return;
    if (!neighbours_overtook(&inquiry->neighbours, wait) &&
        neighbours_choose_ahead(&inquiry->neighbours, wait, min_queue_cover)) {
        struct finding *finding =
            inquiry_add_finding(inquiry, SUBKIND_QUEUE_UNTIL_END, seconds, TIMING_DERIVED);
        inquiry_blame_by_overlap(inquiry, finding);
        return;
    }
    struct finding *finding = inquiry_add_finding(inquiry, SUBKIND_NO_OUTPUT, seconds, TIMING_WIRE);
    finding->evidence.wait.may_include_queue = true;
    explain_possible_queue(inquiry, finding, wait);
}

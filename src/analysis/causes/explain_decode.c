#include "explain_decode.h"

#include <stdlib.h>

/* An engine holds tokens back while they may be a tool call or a stop string, and then sends them
 * in one output. This asks whether the tokens that had no output of their own, at the stream's
 * usual pace, would fill half of the stalls. */
static bool may_have_held_tokens(const struct record *record, double stalled_s)
{
    int64_t chunks = record->output_chunks;
    int64_t extra_tokens = record->tokens.output - chunks;
    if (!stage_is_known(record, STAGE_DECODE) || chunks <= 1 || extra_tokens <= 1)
        return false;
    double flowing_s = interval_length(stage_interval(record, STAGE_DECODE)) - stalled_s;
    return (double)extra_tokens * flowing_s / (double)chunks >= stalled_s / 2;
}

static int by_start(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return (a->start_s > b->start_s) - (a->start_s < b->start_s);
}

static struct finding *explain_stalls(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    size_t count = record->stall_count;
    struct interval stalls[MAX_STALLS] = {0};
    double seconds = 0, accounted_s = 0;
    for (size_t i = 0; i < count; i++) {
        double start_s = seconds_since_arrival(record, record->stalls[i].start_ns);
        stalls[i] = (struct interval){start_s, start_s + seconds_of(record->stalls[i].length_ns)};
        seconds += interval_length(stalls[i]);
        if (neighbours_choose_for_stall(&inquiry->neighbours, stalls[i]))
            accounted_s += interval_length(stalls[i]);
    }
    struct finding *finding = inquiry_add_finding(inquiry, SUBKIND_STALL, seconds, TIMING_WIRE);
    memcpy(finding->intervals, stalls, sizeof(stalls));
    qsort(finding->intervals, count, sizeof(*stalls), by_start);
    finding->interval_count = count;

    bool reaches_end = finding->intervals[count - 1].end_s > inquiry->total_s - 0.001;
    finding->evidence.stall = (struct stall_evidence){
        .longest_s = interval_length(stalls[0]),
        .accounted_s = accounted_s,
        .work = neighbours_chosen_work(&inquiry->neighbours),
        .may_be_held_output = may_have_held_tokens(record, seconds),
        .output_chunks = record->output_chunks,
        .never_resumed = record->outcome != OUTCOME_OK && reaches_end,
    };
    if (accounted_s > 0)
        inquiry_blame_by_overlap(inquiry, finding);
    return finding;
}

/* An engine that computes prompts in chunks slows every step of a decode, and stalls none. */
static void find_shared_prefills(struct inquiry *inquiry, struct finding *decode,
                                 const struct finding *stalls)
{
    const struct interval *except = stalls ? stalls->intervals : NULL;
    size_t except_count = stalls ? stalls->interval_count : 0;
    decode->evidence.decode.shared_s = neighbours_choose_prefills(
        &inquiry->neighbours, stage_interval(inquiry->record, STAGE_DECODE), decode->seconds / 4,
        except, except_count);
    if (decode->evidence.decode.shared_s > 0)
        inquiry_blame_by_overlap(inquiry, decode);
}

/* `stalls` may be NULL. */
static void explain_decode(struct inquiry *inquiry, const struct finding *stalls,
                           double slow_reader_s)
{
    const struct record *record = inquiry->record;
    struct interval decode = stage_interval(record, STAGE_DECODE);
    double whole_s = interval_length(decode), own_s = whole_s;
    /* A stall before the stream's finish can lie after the decode. */
    for (size_t i = 0; stalls && i < stalls->interval_count; i++)
        own_s -= interval_overlap(stalls->intervals[i], decode);
    /* The slow reader's time is not simply subtracted: an engine that timed its own decode may have
     * finished it while the client held up the stream. */
    if (slow_reader_s > 0)
        own_s = fmin(own_s, inquiry->unexplained_s);
    bool is_reduced = own_s < whole_s;
    enum timing_source source = record->timeline.stages[STAGE_DECODE].source;
    if (is_reduced && source == TIMING_ENGINE)
        source = TIMING_DERIVED;

    struct finding *finding = inquiry_add_finding(inquiry, SUBKIND_DECODE, fmax(own_s, 0), source);
    finding->evidence.decode = (struct decode_evidence){
        .excludes_stalls = is_reduced && stalls,
        .excludes_slow_reader = is_reduced && slow_reader_s > 0,
        .tpot_ns = record->timeline.tpot_ns,
        .ended_at_length = record->choice_count <= 1 && symptoms_ended_at_length(record),
        .max_tokens = record->max_tokens,
    };
    if (own_s >= notable_s && slow_reader_s == 0)
        find_shared_prefills(inquiry, finding, stalls);
}

void explain_stalls_and_decode(struct inquiry *inquiry, double slow_reader_s)
{
    const struct finding *stalls = NULL;
    if (inquiry->record->stall_count)
        stalls = explain_stalls(inquiry);
    if (stage_is_known(inquiry->record, STAGE_DECODE))
        explain_decode(inquiry, stalls, slow_reader_s);
}

/* Divides a request's time among findings. */
#include "analysis/causes/explain.h"

#include <stdlib.h>

#include "cache/verdict.h"
#include "explain_causes.h"
#include "explain_decode.h"
#include "explain_wait.h"

static void explain_upload(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    double upload_s = record->phase == PHASE_UPLOAD
                          ? inquiry->total_s
                          : seconds_since_arrival(record, record->timeline.start_ns);
    if (upload_s >= notable_s)
        inquiry_add_finding(inquiry, SUBKIND_SLOW_UPLOAD, upload_s, TIMING_WIRE);
}

/* Returns the seconds of the finding, or 0 if there is none. */
static double explain_slow_reader(struct inquiry *inquiry)
{
    double blocked_s = seconds_of(inquiry->record->client_blocked_ns);
    if (blocked_s < notable_s)
        return 0;
    inquiry_add_finding(inquiry, SUBKIND_SLOW_READER, blocked_s, TIMING_WIRE);
    return blocked_s;
}

static void blame_evictors(struct finding *finding, const struct eviction *eviction)
{
    finding->involved_count = eviction->requests;
    for (size_t i = 0; i < eviction->evictor_count && i < ARRAY_COUNT(finding->culprits); i++) {
        const struct evictor *evictor = &eviction->evictors[i];
        finding->culprits[finding->culprit_count++] =
            (struct culprit){evictor->request_id, evictor->span};
    }
}

/* Returns the seconds that it takes out of the prefill. */
static double explain_cache_miss(struct inquiry *inquiry)
{
    const struct cache_miss *miss = &inquiry->record->cache_miss;
    if (!miss_reason_is_miss(miss->reason))
        return 0;
    double seconds = cache_miss_record_seconds(inquiry->record);
    struct finding *finding =
        inquiry_add_finding(inquiry, SUBKIND_CACHE_MISS, seconds, TIMING_DERIVED);
    finding->evidence.cache_miss = *miss;
    if (miss->eviction && miss->eviction->evictor_count) {
        blame_evictors(finding, miss->eviction);
    } else if (miss->previous_request_id.data) {
        finding->culprits[0] = (struct culprit){miss->previous_request_id, miss->previous};
        finding->culprit_count = 1;
        finding->involved_count = 1;
    }
    return isnan(seconds) ? 0 : seconds;
}

static void explain_prefill(struct inquiry *inquiry, double missed_s)
{
    const struct record *record = inquiry->record;
    double whole_s = interval_length(stage_interval(record, STAGE_PREFILL));
    enum timing_source source =
        missed_s > 0 ? TIMING_DERIVED : record->timeline.stages[STAGE_PREFILL].source;
    struct finding *finding =
        inquiry_add_finding(inquiry, SUBKIND_PREFILL, fmax(whole_s - missed_s, 0), source);
    finding->evidence.prefill = (struct prefill_evidence){.whole_s = whole_s, .missed_s = missed_s};
    if (whole_s < notable_s)
        return;
    /* An engine may count the time that a short prompt spends behind a long one as its prefill. */
    finding->evidence.prefill.shared_s = neighbours_choose_longer_prefills(
        &inquiry->neighbours, record, stage_interval(record, STAGE_PREFILL));
    if (finding->evidence.prefill.shared_s > 0)
        inquiry_blame_by_overlap(inquiry, finding);
}

static void explain_phases(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    explain_upload(inquiry);
    double slow_reader_s = explain_slow_reader(inquiry);
    if (stage_is_known(record, STAGE_LOAD))
        inquiry_add_stage(inquiry, SUBKIND_LOAD, STAGE_LOAD);
    if (stage_is_known(record, STAGE_QUEUE))
        explain_queue(inquiry);
    double missed_s = explain_cache_miss(inquiry);
    if (stage_is_known(record, STAGE_PREFILL))
        explain_prefill(inquiry, missed_s);
    else if (stage_is_known(record, STAGE_COMPUTE))
        inquiry_add_stage(inquiry, SUBKIND_COMPUTE, STAGE_COMPUTE);
    else if (stage_is_known(record, STAGE_TIME_TO_FIRST_TOKEN) || record->first_output_ns)
        explain_first_token(inquiry);
    else if (record->phase == PHASE_WAITING && record->stream)
        explain_no_output(inquiry);
    explain_stalls_and_decode(inquiry, slow_reader_s);
}

static bool has_timings(const struct record *record)
{
    return record->first_output_ns || stage_is_known(record, STAGE_PREFILL) ||
           stage_is_known(record, STAGE_COMPUTE) || stage_is_known(record, STAGE_DECODE);
}

static void explain_remaining_time(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    double rest_s = inquiry->unexplained_s;
    bool ran = record->outcome == OUTCOME_OK || record->phase > PHASE_QUEUE;
    if (!ran || !inquiry_is_notable(inquiry, rest_s))
        return;
    if (!has_timings(record)) {
        struct finding *finding =
            inquiry_add_finding(inquiry, SUBKIND_NO_TIMINGS, rest_s, TIMING_WIRE);
        struct interval wait = {known_wait_end_s(record), inquiry->total_s};
        explain_possible_queue(inquiry, finding, wait);
    } else if (rest_s > inquiry->total_s / 10) {
        inquiry_add_finding(inquiry, SUBKIND_OUTSIDE_PHASES, rest_s, TIMING_DERIVED);
    }
}

/* The ending gets whatever time no other finding has. */
static void explain_ending(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    struct finding *finding =
        inquiry_add_finding(inquiry, SUBKIND_ENDING, fmax(inquiry->unexplained_s, 0), TIMING_WIRE);
    finding->evidence.ending = (struct ending_evidence){.outcome = record->outcome,
                                                        .phase = record->phase,
                                                        .latency_s = inquiry->total_s,
                                                        .error = record->error};
}

/* A finding of unknown length comes last. */
static int largest_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    double a_s = isnan(a->seconds) ? -1 : a->seconds;
    double b_s = isnan(b->seconds) ? -1 : b->seconds;
    if (a_s != b_s)
        return a_s > b_s ? -1 : 1;
    return (int)a->kind - (int)b->kind;
}

/* Engines count such work under different phases, so it goes to the longest that comes before the
 * first token. */
static void note_extra_work(struct explanation *explanation)
{
    for (size_t i = 0; i < explanation->count; i++) {
        struct finding *finding = &explanation->findings[i];
        enum finding_kind kind = finding->kind;
        bool may_hold_it = kind == FINDING_QUEUE || kind == FINDING_PREFILL ||
                           kind == FINDING_TIME_TO_FIRST_TOKEN || kind == FINDING_COMPUTE ||
                           kind == FINDING_UNKNOWN;
        if (may_hold_it && finding->subkind != SUBKIND_SLOT_WAIT && finding->seconds >= notable_s) {
            finding->extra_work = explanation->record->demand.extra_work;
            return;
        }
    }
}

static void add_findings(struct inquiry *inquiry, const struct survey *survey)
{
    struct explanation *explanation = inquiry->explanation;
    struct troubles troubles;
    if (inquiry->total_s <= 0) {
        inquiry_add_finding(inquiry, SUBKIND_NO_DURATION, NAN, TIMING_ABSENT);
        return;
    }
    diagnose(&troubles, &explanation->row, survey);
    inquiry->blames_nobody = explain_rules_out_culprits(&troubles);
    if (inquiry->blames_nobody)
        inquiry->neighbours.count = 0;
    explain_phases(inquiry);
    explain_remaining_time(inquiry);
    if (inquiry->record->outcome != OUTCOME_OK)
        explain_ending(inquiry);
    qsort(explanation->findings, explanation->count, sizeof(struct finding), largest_first);
    note_extra_work(explanation);
    explain_causes(inquiry, &troubles, survey);
}

struct explanation *explanation_new(const struct record *record, const struct surroundings *around)
{
    struct explanation *explanation = calloc(1, sizeof(*explanation));
    if (!explanation)
        return NULL;
    explanation->record = record;
    summary_row_of_record(&explanation->row, record);
    explanation->latency_s = seconds_since_arrival(record, record->end_ns);
    struct inquiry inquiry = {.record = record,
                              .explanation = explanation,
                              .is_partial = around->is_partial,
                              .total_s = explanation->latency_s,
                              .unexplained_s = explanation->latency_s};
    if (!neighbours_init(&inquiry.neighbours, record, around)) {
        explanation_free(explanation);
        return NULL;
    }
    add_findings(&inquiry, around->survey);
    neighbours_fini(&inquiry.neighbours);
    return explanation;
}

void explanation_free(struct explanation *explanation)
{
    free(explanation);
}

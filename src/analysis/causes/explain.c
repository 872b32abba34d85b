#include "analysis/causes/explain.h"

#include <math.h>
#include <stdlib.h>

#include "cache/verdict.h"
#include "explain_decode.h"
#include "explain_wait.h"

const char *const finding_names[FINDING_KIND_COUNT] = {
    [FINDING_LOAD] = "load",
    [FINDING_QUEUE] = "queue",
    [FINDING_CACHE_MISS] = "cache_miss",
    [FINDING_PREFILL] = "prefill",
    [FINDING_STALL] = "stall",
    [FINDING_DECODE] = "decode",
    [FINDING_CLIENT] = "client",
    [FINDING_TIME_TO_FIRST_TOKEN] = "time_to_first_token",
    [FINDING_COMPUTE] = "compute",
    [FINDING_ENDING] = "ending",
    [FINDING_UNKNOWN] = "unknown",
};

/* Returns the seconds that it takes out of the prefill. */
static double find_cache_miss(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    const struct cache_miss *miss = &record->cache_miss;
    double seconds = cache_miss_record_seconds(record);
    if (!reason_is_miss(miss->reason))
        return 0;
    struct finding *finding = add_finding(inquiry, FINDING_CACHE_MISS, seconds, TIMING_DERIVED,
                                          "on a cache miss, by estimate: ");
    cache_miss_name_cause(&finding->gist, miss->reason, miss->at, miss->offset);
    cache_miss_describe(&finding->text, record, ' ');
    finding->advice = cache_miss_advice(miss->reason);
    if (miss->previous_request_id.data)
        finding->culprits[finding->culprit_count++] =
            (struct culprit){miss->previous_request_id, miss->previous};
    return isnan(seconds) ? 0 : seconds;
}

static void find_prefill(struct inquiry *inquiry, double missed_s)
{
    double whole_s = length_of(interval_of(inquiry->record, STAGE_PREFILL));
    enum timing_source source = inquiry->record->timeline.stages[STAGE_PREFILL].source;
    struct finding *finding = add_finding(inquiry, FINDING_PREFILL, fmax(whole_s - missed_s, 0),
                                          missed_s > 0 ? TIMING_DERIVED : source, "in prefill");
    buf_printf(&finding->text, "Prefill took %s", phrase_duration(whole_s).text);
    add_prompt_size(&finding->text, &inquiry->record->tokens);
    if (missed_s > 0)
        buf_printf(&finding->text, "; %s without the cache miss",
                   phrase_duration(finding->seconds).text);
    buf_putc(&finding->text, '.');
}

static void find_compute(struct inquiry *inquiry)
{
    const struct token_counts *tokens = &inquiry->record->tokens;
    struct finding *finding = add_stage(inquiry, FINDING_COMPUTE, STAGE_COMPUTE, "in compute");
    buf_printf(&finding->text, "Compute took %s", phrase_duration(finding->seconds).text);
    add_prompt_size(&finding->text, tokens);
    if (tokens->output > 0)
        buf_printf(&finding->text, ", and gave %s", phrase_counted(tokens->output, "token").text);
    buf_putc(&finding->text, '.');
}

static double blocked_s(const struct record *record)
{
    return record->client_blocked_ns > 0 ? seconds_of(record->client_blocked_ns) : 0;
}

/* Returns the time for which the client held the reply up, if that is worth a finding. */
static double find_slow_client(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    double upload_s = record->phase == PHASE_UPLOAD
                          ? inquiry->total_s
                          : since_arrival(record, record->timeline.start_ns);
    if (upload_s >= notable_s)
        buf_printf(
            &add_finding(inquiry, FINDING_CLIENT, upload_s, TIMING_WIRE, "on the client's upload")
                 ->text,
            "The client spent %s sending the request.", phrase_duration(upload_s).text);
    if (blocked_s(record) < notable_s)
        return 0;
    buf_printf(&add_finding(inquiry, FINDING_CLIENT, blocked_s(record), TIMING_WIRE,
                            "held up by a slow client")
                    ->text,
               "The client read the reply slowly, which held it up for %s.",
               phrase_duration(blocked_s(record)).text);
    return blocked_s(record);
}

static void find_phases(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    double held_s = find_slow_client(inquiry);
    if (has_stage(record, STAGE_LOAD)) {
        struct finding *finding = add_stage(inquiry, FINDING_LOAD, STAGE_LOAD, "loading the model");
        buf_printf(&finding->text, "Loading the model took %s.",
                   phrase_duration(finding->seconds).text);
    }
    if (has_stage(record, STAGE_QUEUE))
        find_queue(inquiry);
    double missed_s = find_cache_miss(inquiry);
    if (has_stage(record, STAGE_PREFILL))
        find_prefill(inquiry, missed_s);
    else if (has_stage(record, STAGE_COMPUTE))
        find_compute(inquiry);
    else if (has_stage(record, STAGE_TIME_TO_FIRST_TOKEN) || record->first_output_ns)
        find_first_token(inquiry);
    else if (record->phase == PHASE_WAITING && record->stream)
        find_unseen_queue(inquiry);
    find_stalls_and_decode(inquiry, held_s);
}

static bool has_work_phase(const struct record *record)
{
    return record->first_output_ns || has_stage(record, STAGE_PREFILL) ||
           has_stage(record, STAGE_COMPUTE) || has_stage(record, STAGE_DECODE);
}

static void find_rest(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    double rest_s = inquiry->unexplained_s;
    struct phrase length = phrase_duration(rest_s);
    bool ran = record->outcome == OUTCOME_OK || record->phase > PHASE_QUEUE;
    if (!ran || !is_notable(inquiry, rest_s))
        return;
    if (has_work_phase(record)) {
        if (rest_s > inquiry->total_s / 10)
            buf_printf(&add_finding(inquiry, FINDING_UNKNOWN, rest_s, TIMING_DERIVED,
                                    "outside every known phase")
                            ->text,
                       "Nothing is known of %s, which no phase covers.", length.text);
        return;
    }
    struct finding *finding = add_finding(inquiry, FINDING_UNKNOWN, rest_s, TIMING_WIRE,
                                          "in the engine, which reported no timings");
    buf_printf(&finding->text, "The engine had it for %s", length.text);
    add_prompt_size(&finding->text, &record->tokens);
    buf_puts(&finding->text, ", and reported no timings, so its phases are unknown");
    say_who_was_ahead(inquiry, finding, (struct interval){end_of_wait_s(record), inquiry->total_s});
}

static void say_how_it_ended(struct buf *out, const struct inquiry *inquiry)
{
    static const char *const verbs[OUTCOME_COUNT] = {
        [OUTCOME_OK] = "Took",
        [OUTCOME_CANCELLED] = "The client left after",
        [OUTCOME_ERROR] = "Failed after",
    };
    buf_printf(out, "%s %s", verbs[inquiry->record->outcome],
               phrase_duration(inquiry->total_s).text);
}

/* It has whatever time no other finding has. */
static void find_ending(struct inquiry *inquiry)
{
    static const char *const whereabouts[PHASE_COUNT] = {
        [PHASE_NONE] = "",
        [PHASE_UPLOAD] = ", while the request was still arriving",
        [PHASE_QUEUE] = ", in the queue",
        [PHASE_PREFILL] = ", in prefill",
        [PHASE_COMPUTE] = ", in compute",
        [PHASE_WAITING] = ", before any output",
        [PHASE_DECODE] = ", in decode",
    };
    const struct record *record = inquiry->record;
    struct finding *finding =
        add_finding(inquiry, FINDING_ENDING, fmax(inquiry->unexplained_s, 0), TIMING_WIRE, "");
    say_how_it_ended(&finding->text, inquiry);
    buf_puts(&finding->text, whereabouts[record->phase]);
    if (record->outcome == OUTCOME_ERROR && record->error.len) {
        buf_puts(&finding->text, ": ");
        buf_add(&finding->text, record->error);
    }
    if (!text_ends_with(buf_text(&finding->text), TEXT(".")))
        buf_putc(&finding->text, '.');
}

static int largest_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    double a_s = isnan(a->seconds) ? -1 : a->seconds, b_s = isnan(b->seconds) ? -1 : b->seconds;
    return a_s != b_s ? (a_s < b_s) - (a_s > b_s) : (int)a->kind - (int)b->kind;
}

static void write_headline(const struct inquiry *inquiry)
{
    struct explanation *explanation = inquiry->explanation;
    const struct finding *largest = explanation->findings;
    struct buf *out = &explanation->headline;
    if (largest->kind == FINDING_ENDING) {
        buf_add(out, buf_text(&largest->text));
        return;
    }
    say_how_it_ended(out, inquiry);
    if (explanation->count && largest->seconds > 0 && inquiry->total_s > 0) {
        buf_printf(out, ", %s of it ", phrase_percent(largest->seconds / inquiry->total_s).text);
        buf_add(out, buf_text(&largest->gist));
    }
    buf_putc(out, '.');
}

static void inquire(struct inquiry *inquiry)
{
    struct explanation *explanation = inquiry->explanation;
    if (inquiry->total_s <= 0) {
        static const char unknown[] = "Its record does not say how long it took.";
        buf_puts(&add_finding(inquiry, FINDING_UNKNOWN, NAN, TIMING_ABSENT, "")->text, unknown);
        buf_puts(&explanation->headline, unknown);
        return;
    }
    find_phases(inquiry);
    find_rest(inquiry);
    if (inquiry->record->outcome != OUTCOME_OK)
        find_ending(inquiry);
    qsort(explanation->findings, explanation->count, sizeof(struct finding), largest_first);
    write_headline(inquiry);
}

static bool is_whole(const struct explanation *explanation)
{
    bool failed = explanation->headline.error;
    for (size_t i = 0; i < explanation->count; i++)
        failed |= explanation->findings[i].gist.error || explanation->findings[i].text.error;
    return !failed;
}

struct explanation *explanation_new(const struct record *record, const struct surroundings *around)
{
    double total_s = since_arrival(record, record->end_ns);
    struct inquiry inquiry = {.record = record,
                              .explanation = calloc(1, sizeof(struct explanation)),
                              .is_partial = around->is_partial,
                              .total_s = total_s,
                              .unexplained_s = total_s};
    bool done = inquiry.explanation && neighbours_gather(&inquiry.neighbours, record, around);
    if (done) {
        inquiry.explanation->record = record;
        inquiry.explanation->headline = BUF(MAX_SENTENCE_BYTES);
        inquire(&inquiry);
    }
    free(inquiry.neighbours.all);
    if (done && is_whole(inquiry.explanation))
        return inquiry.explanation;
    explanation_free(inquiry.explanation);
    return NULL;
}

void explanation_free(struct explanation *explanation)
{
    if (!explanation)
        return;
    for (size_t i = 0; i < explanation->count; i++) {
        buf_fini(&explanation->findings[i].gist);
        buf_fini(&explanation->findings[i].text);
    }
    buf_fini(&explanation->headline);
    free(explanation);
}

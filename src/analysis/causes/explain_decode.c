#include "explain_decode.h"

#include <math.h>
#include <stdlib.h>

/* " while request a was in prefill", of the chosen ones. */
static void say_who_worked(struct inquiry *inquiry, struct finding *finding)
{
    static const char *const doings[WORK_COUNT + 1] = {
        [WORK_PREFILL] = "in prefill",
        [WORK_LOAD] = "loading a model",
        [WORK_ONE_PASS] = "being embedded or scored",
        [WORK_ABANDONED] = "sent and then cancelled before any output",
        [WORK_WHOLE_REPLY] = "starting a reply that is not streamed",
        [WORK_UNSPLIT] = "waiting for a first token",
        [WORK_COUNT] = "at the prompt",
    };
    enum work work = WORK_COUNT;
    bool is_first = true;
    EACH_NEIGHBOUR(other, &inquiry->neighbours) {
        if (other->is_chosen)
            work = is_first || work == other->work ? other->work : WORK_COUNT;
        is_first &= !other->is_chosen;
    }
    int64_t count = blame_chosen(inquiry, finding);
    buf_puts(&finding->text, " while ");
    name_culprits(&finding->text, finding, count);
    buf_printf(&finding->text, " %s %s", count > 1 ? "were" : "was", doings[work]);
    buf_puts(&finding->gist, ", apparently held up by ");
    name_culprits(&finding->gist, finding, count);
    end_as_inferred(finding);
}

/* The first release's log has only the length of the longest gap. */
static bool has_unplaced_stall(const struct record *record)
{
    if (record->max_stall_start_ns || record->max_stall_ns <= 0 || record->output_chunks < 2)
        return false;
    struct gaps gaps = {0};
    gaps_add(&gaps, (struct stall){0, record->max_stall_ns});
    gaps.count = record->output_chunks - 1;
    gaps.total_ns = timeline_duration_ns(&record->timeline, STAGE_DECODE);
    return gaps.total_ns > 0 && gaps_count_stalls(&gaps, record->choice_count);
}

static struct finding *find_unplaced_stall(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    struct finding *finding = add_finding(inquiry, FINDING_STALL, seconds_of(record->max_stall_ns),
                                          TIMING_WIRE, "stalled");
    buf_printf(&finding->text, "Decode stalled for %s. This log does not say when",
               phrase_duration(finding->seconds).text);
    if (choose_likely_stallers(&inquiry->neighbours, interval_of(record, STAGE_DECODE),
                               finding->seconds)) {
        buf_puts(&finding->text, "; by its length, it may have been");
        say_who_worked(inquiry, finding);
    } else {
        buf_puts(&finding->text, ", and no other request in it accounts for that.");
    }
    return finding;
}

/* An engine holds tokens back while they may be a tool call or a stop string. */
static bool may_have_held_tokens(const struct record *record, double stalled_s)
{
    int64_t chunks = record->output_chunks, unshown = record->tokens.output - chunks;
    double flowing_s = length_of(interval_of(record, STAGE_DECODE)) - stalled_s;
    return has_stage(record, STAGE_DECODE) && chunks > 1 && unshown > 1 &&
           (double)unshown * flowing_s / (double)chunks >= stalled_s / 2;
}

static int by_start(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return (a->start_s > b->start_s) - (a->start_s < b->start_s);
}

static struct finding *find_stalls(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    size_t count = record->stall_count;
    struct interval stalls[MAX_STALLS] = {0};
    double seconds = 0, accounted_s = 0;
    for (size_t i = 0; i < count; i++) {
        double start_s = since_arrival(record, record->stalls[i].start_ns);
        stalls[i] = (struct interval){start_s, start_s + seconds_of(record->stalls[i].length_ns)};
        seconds += length_of(stalls[i]);
        if (choose_stallers(&inquiry->neighbours, stalls[i]))
            accounted_s += length_of(stalls[i]);
    }
    struct finding *finding = add_finding(inquiry, FINDING_STALL, seconds, TIMING_WIRE, "stalled");
    struct buf *text = &finding->text;
    if (count == 1)
        buf_printf(text, "Decode stalled for %s", phrase_duration(seconds).text);
    else
        buf_printf(text, "Decode stalled %s%zu times, for %s in all and %s at most",
                   count == MAX_STALLS ? "at least " : "", count, phrase_duration(seconds).text,
                   phrase_duration(length_of(stalls[0])).text);
    if (accounted_s > 0 && accounted_s < seconds)
        buf_printf(text, "; %s of that was", phrase_duration(accounted_s).text);
    else if (accounted_s > 0 && count > 1)
        buf_putc(text, ',');
    if (accounted_s > 0)
        say_who_worked(inquiry, finding);
    else if (may_have_held_tokens(record, seconds))
        buf_printf(
            text, ". The engine may only have held output back, as for a tool call: %s came in %s.",
            phrase_counted(record->tokens.output, "token").text,
            phrase_counted(record->output_chunks, "output").text);
    else
        buf_puts(text, ". No request seen here accounts for that.");

    qsort(memcpy(finding->intervals, stalls, count * sizeof(*stalls)), count, sizeof(*stalls),
          by_start);
    finding->interval_count = count;
    if (record->outcome != OUTCOME_OK &&
        finding->intervals[count - 1].end_s > inquiry->total_s - 0.001)
        buf_puts(text, " The output never resumed.");
    return finding;
}

static void find_decode(struct inquiry *inquiry, const struct finding *stalls, double held_s)
{
    const struct record *record = inquiry->record;
    enum timing_source source = record->timeline.stages[STAGE_DECODE].source;
    struct interval decode = interval_of(record, STAGE_DECODE);
    /* An engine that timed its own decode may have finished it while the client held the stream. */
    double whole_s = length_of(decode), own_s = whole_s - (stalls ? stalls->seconds : 0);
    if (held_s > 0)
        own_s = fmin(own_s, inquiry->unexplained_s);
    if (own_s < whole_s && source == TIMING_ENGINE)
        source = TIMING_DERIVED;
    struct finding *finding =
        add_finding(inquiry, FINDING_DECODE, fmax(own_s, 0), source, "in decode");
    struct buf *text = &finding->text;
    buf_printf(text, "Decode took %s", phrase_duration(finding->seconds).text);
    if (record->tokens.output != UNKNOWN)
        buf_printf(text, " for %s", phrase_counted(record->tokens.output, "token").text);
    if (own_s < whole_s)
        buf_printf(text, ", not counting %s",
                   !stalls      ? "the slow client"
                   : held_s > 0 ? "stalls and the slow client"
                                : "stalls");
    else if (record->timeline.tpot_ns > 0)
        buf_printf(text, ", %s apart on average",
                   phrase_duration(seconds_of(record->timeline.tpot_ns)).text);
    buf_putc(text, '.');

    /* An engine that computes prompts in chunks slows every step, and stalls none. */
    if (own_s < notable_s || held_s > 0 || (stalls && !stalls->interval_count))
        return;
    double shared_s =
        choose_prefills(&inquiry->neighbours, decode, own_s / 4, stalls ? stalls->intervals : NULL,
                        stalls ? stalls->interval_count : 0);
    if (shared_s > 0) {
        buf_printf(text, " For %s of that it shared the engine with the prefill of ",
                   phrase_percent(shared_s / own_s).text);
        name_culprits(text, finding, blame_chosen(inquiry, finding));
        end_as_inferred(finding);
    }
}

void find_stalls_and_decode(struct inquiry *inquiry, double held_s)
{
    const struct record *record = inquiry->record;
    const struct finding *stalls = record->stall_count          ? find_stalls(inquiry)
                                   : has_unplaced_stall(record) ? find_unplaced_stall(inquiry)
                                                                : NULL;
    if (has_stage(record, STAGE_DECODE))
        find_decode(inquiry, stalls, held_s);
}

#include "analysis/causes/finding_words.h"

#include "analysis/causes/cause_words.h"
#include "base/phrase.h"
#include "cache/miss_words.h"

enum {
    MAX_NAMED = 3 /* culprits in one sentence */
};

/* "request a", "requests a, b, c and 4 more", or "2 requests" if none is known by its id. */
static void write_culprits(struct buf *out, const struct finding *finding)
{
    int64_t count = finding->involved_count;
    int64_t named =
        finding->culprit_count < MAX_NAMED ? (int64_t)finding->culprit_count : MAX_NAMED;
    if (!named) {
        buf_puts(out, phrase_counted(count, "request").text);
        return;
    }
    buf_puts(out, count > 1 ? "requests " : "request ");
    for (int64_t i = 0; i < named; i++) {
        if (i > 0)
            buf_puts(out, i == count - 1 ? " and " : ", ");
        buf_add(out, phrase_short_id(finding->culprits[i].request_id));
    }
    if (count > named)
        buf_printf(out, " and %s more", phrase_count(count - named).text);
}

/* Ends a sentence that names the culprits. */
static void end_with_certainty(struct buf *out, const struct finding *finding)
{
    buf_puts(out, finding->is_inferred ? " (inferred from overlap in time)." : ".");
}

static void write_prompt_size(struct buf *out, const struct token_counts *tokens)
{
    if (tokens->input == UNKNOWN)
        return;
    buf_printf(out, " for %s", phrase_counted(tokens->input, "prompt token").text);
    if (tokens->cached != UNKNOWN)
        buf_printf(out, ", %s of them cached",
                   tokens->cached ? phrase_count(tokens->cached).text : "none");
}

static void write_outcome(struct buf *out, enum outcome outcome, double latency_s)
{
    static const char *const verbs[OUTCOME_COUNT] = {
        [OUTCOME_OK] = "Took",
        [OUTCOME_CANCELLED] = "The client left after",
        [OUTCOME_ERROR] = "Failed after",
    };
    buf_printf(out, "%s %s", verbs[outcome], phrase_duration(latency_s).text);
}

static bool was_held_up(const struct finding *finding)
{
    if (finding->subkind == SUBKIND_DECODE)
        return finding->evidence.decode.shared_s >= finding->seconds / 2 && finding->involved_count;
    return (finding->subkind == SUBKIND_STALL || finding->subkind == SUBKIND_PREFILL) &&
           finding->involved_count;
}

/* The short form of a finding, which follows "80% of it". */
static void write_clause(struct buf *out, const struct finding *finding)
{
    static const struct {
        const char *words;
        bool names_culprits;
    } clauses[SUBKIND_COUNT] = {
        [SUBKIND_SLOW_UPLOAD] = {"on the client's upload", false},
        [SUBKIND_SLOW_READER] = {"held up by a slow client", false},
        [SUBKIND_LOAD] = {"loading the model", false},
        [SUBKIND_SLOT_WAIT] = {"queued behind ", true},
        [SUBKIND_QUEUE_BEHIND] = {"queued, apparently behind ", true},
        [SUBKIND_QUEUE_REPORTED] = {"in the engine's queue", false},
        [SUBKIND_QUEUE_UNTIL_END] = {"apparently in the engine's queue, behind ", true},
        [SUBKIND_WAIT_UNEXPLAINED] = {"before the engine began the prompt", false},
        [SUBKIND_FIRST_TOKEN] = {"before the first token", false},
        [SUBKIND_NO_OUTPUT] = {"waiting for a first token", false},
        [SUBKIND_CACHE_MISS] = {"on a cache miss, by estimate: ", false},
        [SUBKIND_PREFILL] = {"in prefill", false},
        [SUBKIND_COMPUTE] = {"in compute", false},
        [SUBKIND_STALL] = {"stalled", false},
        [SUBKIND_DECODE] = {"in decode", false},
        [SUBKIND_NO_TIMINGS] = {"in the engine, which reported no timings", false},
        [SUBKIND_OUTSIDE_PHASES] = {"outside every known phase", false},
    };
    buf_puts(out, clauses[finding->subkind].words);
    if (clauses[finding->subkind].names_culprits) {
        write_culprits(out, finding);
    } else if (finding->subkind == SUBKIND_WAIT_UNEXPLAINED && !finding->trouble.cause) {
        buf_puts(out, ", for no known reason");
    } else if (was_held_up(finding)) {
        buf_puts(out, ", apparently held up by ");
        write_culprits(out, finding);
    } else if (finding->subkind == SUBKIND_CACHE_MISS) {
        cache_miss_name_cause(out, &finding->evidence.cache_miss);
    }
}

static void write_earlier_culprits(struct buf *out, const struct finding *finding)
{
    write_culprits(out, finding);
    buf_puts(out, ", which arrived earlier and ran meanwhile");
    end_with_certainty(out, finding);
}

/* Ends the sentence about a wait, and adds one about the requests that were ahead. */
static void end_wait(struct buf *out, const struct finding *finding)
{
    const struct wait_evidence *wait = &finding->evidence.wait;
    bool is_before_prefill =
        finding->subkind == SUBKIND_QUEUE_REPORTED || finding->subkind == SUBKIND_WAIT_UNEXPLAINED;
    if (wait->may_include_queue)
        buf_puts(out, "; queue and prefill cannot be told apart here");
    buf_putc(out, '.');
    switch (wait->ahead) {
    case AHEAD_NOT_SOUGHT:
        break;
    case AHEAD_FOUND:
        buf_puts(out, " It may have waited for ");
        write_earlier_culprits(out, finding);
        break;
    case AHEAD_NONE:
        buf_puts(out, is_before_prefill ? " No request seen here accounts for it."
                                        : " No request seen here was ahead of it.");
        break;
    case AHEAD_NO_ARRIVAL_TIME:
        buf_puts(out, " Its record has no time of arrival, so what was ahead of it is unknown.");
        break;
    case AHEAD_TOO_MANY:
        buf_puts(out, " Too many requests overlap it to tell which were ahead.");
        break;
    case AHEAD_UNRECORDED:
        buf_printf(out, " There is no record here of %s in flight when it arrived.",
                   phrase_counted(wait->unrecorded, "other request").text);
        break;
    }
}

static void write_sharing(struct buf *out, const struct finding *finding, double share)
{
    if (!(share > 0))
        return;
    buf_printf(out, " For %s of that it shared the engine with the prefill of ",
               phrase_percent(share).text);
    write_culprits(out, finding);
    end_with_certainty(out, finding);
}

static void describe_prefill(struct buf *out, const struct finding *finding)
{
    const struct prefill_evidence *prefill = &finding->evidence.prefill;
    buf_printf(out, "Prefill took %s", phrase_duration(prefill->whole_s).text);
    write_prompt_size(out, &finding->tokens);
    if (prefill->missed_s > 0)
        buf_printf(out, "; %s without the cache miss", phrase_duration(finding->seconds).text);
    buf_putc(out, '.');
    write_sharing(out, finding, prefill->shared_s / prefill->whole_s);
}

static void describe_compute(struct buf *out, const struct finding *finding)
{
    buf_printf(out, "Compute took %s", phrase_duration(finding->seconds).text);
    write_prompt_size(out, &finding->tokens);
    if (finding->tokens.output > 0)
        buf_printf(out, ", and gave %s", phrase_counted(finding->tokens.output, "token").text);
    buf_putc(out, '.');
}

static void write_stall_culprits(struct buf *out, const struct finding *finding)
{
    static const char *const activities[WORK_COUNT] = {
        [WORK_PREFILL] = "in prefill",
        [WORK_LOAD] = "loading a model",
        [WORK_ONE_PASS] = "being embedded or scored",
        [WORK_ABANDONED] = "sent and then cancelled before any output",
        [WORK_WHOLE_REPLY] = "starting a reply that is not streamed",
        [WORK_UNSPLIT] = "waiting for a first token",
        [WORK_MIXED] = "at the prompt",
    };
    const struct stall_evidence *stall = &finding->evidence.stall;
    if (stall->accounted_s < finding->seconds)
        buf_printf(out, "; %s of that was", phrase_duration(stall->accounted_s).text);
    else if (finding->interval_count > 1)
        buf_putc(out, ',');
    buf_puts(out, " while ");
    write_culprits(out, finding);
    buf_printf(out, " %s %s", finding->involved_count > 1 ? "were" : "was",
               activities[stall->work]);
    end_with_certainty(out, finding);
}

static void describe_stalls(struct buf *out, const struct finding *finding)
{
    const struct stall_evidence *stall = &finding->evidence.stall;
    size_t count = finding->interval_count;
    struct phrase length = phrase_duration(finding->seconds);
    if (count == 1)
        buf_printf(out, "Decode stalled for %s", length.text);
    else
        buf_printf(out, "Decode stalled %s%zu times, for %s in all and %s at most",
                   count == MAX_STALLS ? "at least " : "", count, length.text,
                   phrase_duration(stall->longest_s).text);
    if (stall->accounted_s > 0)
        write_stall_culprits(out, finding);
    else if (stall->may_be_held_output)
        buf_printf(
            out, ". The engine may only have held output back, as for a tool call: %s came in %s.",
            phrase_counted(finding->tokens.output, "token").text,
            phrase_counted(stall->output_chunks, "output").text);
    else
        buf_puts(out, finding->trouble.cause ? "." : ". No request seen here accounts for that.");
    if (stall->never_resumed)
        buf_puts(out, " The output never resumed.");
}

static void describe_decode(struct buf *out, const struct finding *finding)
{
    const struct decode_evidence *decode = &finding->evidence.decode;
    buf_printf(out, "Decode took %s", phrase_duration(finding->seconds).text);
    if (finding->tokens.output != UNKNOWN)
        buf_printf(out, " for %s", phrase_counted(finding->tokens.output, "token").text);
    if (decode->excludes_stalls && decode->excludes_slow_reader)
        buf_puts(out, ", not counting stalls and the slow client");
    else if (decode->excludes_stalls)
        buf_puts(out, ", not counting stalls");
    else if (decode->excludes_slow_reader)
        buf_puts(out, ", not counting the slow client");
    else if (decode->tpot_ns > 0)
        buf_printf(out, ", %s apart on average", phrase_duration(seconds_of(decode->tpot_ns)).text);
    buf_putc(out, '.');
    write_sharing(out, finding, decode->shared_s / finding->seconds);
    if (!decode->ended_at_length || finding->tokens.output == UNKNOWN ||
        decode->max_tokens == UNKNOWN)
        return;
    if (finding->tokens.output >= decode->max_tokens)
        buf_puts(out, " It ran to its limit.");
    else
        buf_printf(out, " The engine cut it short of the %s that it was allowed.",
                   phrase_count(decode->max_tokens).text);
}

static void describe_ending(struct buf *out, const struct ending_evidence *ending)
{
    static const char *const phases[PHASE_COUNT] = {
        [PHASE_NONE] = "",
        [PHASE_UPLOAD] = ", while the request was still arriving",
        [PHASE_QUEUE] = ", in the queue",
        [PHASE_PREFILL] = ", in prefill",
        [PHASE_COMPUTE] = ", in compute",
        [PHASE_WAITING] = ", before any output",
        [PHASE_DECODE] = ", in decode",
    };
    write_outcome(out, ending->outcome, ending->latency_s);
    buf_puts(out, phases[ending->phase]);
    if (ending->outcome == OUTCOME_ERROR && ending->error.len) {
        buf_puts(out, ": ");
        buf_add(out, ending->error);
    }
    if (!text_ends_with(buf_text(out), TEXT(".")))
        buf_putc(out, '.');
}

static void describe_time(struct buf *out, const struct finding *finding)
{
    struct phrase length = phrase_duration(finding->seconds);
    switch (finding->subkind) {
    case SUBKIND_SLOW_UPLOAD:
        buf_printf(out, "The client spent %s sending the request.", length.text);
        break;
    case SUBKIND_SLOW_READER:
        buf_printf(out, "The client read the reply slowly, which held it up for %s.", length.text);
        break;
    case SUBKIND_LOAD:
        buf_printf(out, "Loading the model took %s.", length.text);
        break;
    case SUBKIND_SLOT_WAIT:
        buf_printf(out, "Waited %s for a slot, ", length.text);
        write_clause(out, finding);
        end_with_certainty(out, finding);
        break;
    case SUBKIND_QUEUE_BEHIND:
        buf_printf(out, "Waited %s behind ", length.text);
        write_earlier_culprits(out, finding);
        break;
    case SUBKIND_QUEUE_REPORTED:
        buf_printf(out, "The engine reported %s in its queue", length.text);
        end_wait(out, finding);
        break;
    case SUBKIND_QUEUE_UNTIL_END:
        buf_printf(out, "No output came in %s: it was ", length.text);
        write_clause(out, finding);
        end_with_certainty(out, finding);
        break;
    case SUBKIND_WAIT_UNEXPLAINED:
        buf_printf(out, "%s passed ", length.text);
        write_clause(out, finding);
        end_wait(out, finding);
        break;
    case SUBKIND_FIRST_TOKEN:
        buf_printf(out, "The first token took %s", length.text);
        write_prompt_size(out, &finding->tokens);
        end_wait(out, finding);
        break;
    case SUBKIND_NO_OUTPUT:
        buf_printf(out, "No output came in %s", length.text);
        end_wait(out, finding);
        break;
    case SUBKIND_CACHE_MISS:
        cache_miss_describe(out, &finding->evidence.cache_miss, finding->seconds, ' ');
        break;
    case SUBKIND_PREFILL:
        describe_prefill(out, finding);
        break;
    case SUBKIND_COMPUTE:
        describe_compute(out, finding);
        break;
    case SUBKIND_STALL:
        describe_stalls(out, finding);
        break;
    case SUBKIND_DECODE:
        describe_decode(out, finding);
        break;
    case SUBKIND_NO_TIMINGS:
        buf_printf(out, "The engine had it for %s", length.text);
        write_prompt_size(out, &finding->tokens);
        buf_puts(out, ", and reported no timings, so its phases are unknown");
        end_wait(out, finding);
        break;
    case SUBKIND_OUTSIDE_PHASES:
        buf_printf(out, "Nothing is known of %s, which no phase covers.", length.text);
        break;
    case SUBKIND_NO_DURATION:
        buf_puts(out, "Its record does not say how long it took.");
        break;
    case SUBKIND_ENDING:
        describe_ending(out, &finding->evidence.ending);
        break;
    case SUBKIND_CONDITION:
    case SUBKIND_COUNT:
        break;
    }
}

/* The other causes are what the finding's own sentence already says. */
static bool has_cause_to_state(const struct finding *finding)
{
    const struct trouble *trouble = &finding->trouble;
    if (finding->subkind == SUBKIND_CONDITION)
        return true;
    return trouble->cause && trouble->cause != CAUSE_ERRORS && trouble->cause != CAUSE_CACHE_MISS &&
           trouble->cause != CAUSE_SLOW_CLIENT && finding->subkind != SUBKIND_SLOT_WAIT;
}

void finding_describe(struct buf *out, const struct finding *finding)
{
    static const char *const extra_work[EXTRA_WORK_COUNT] = {
        [EXTRA_WORK_NONE] = "",
        [EXTRA_WORK_GRAMMAR] = " It asked for structured output, whose grammar the engine may have "
                               "had to compile first.",
        [EXTRA_WORK_PROMPT_LOGPROBS] = " It asked for the prompt's log probabilities, which take "
                                       "longer than a prefill and cannot come from the cache.",
    };
    describe_time(out, finding);
    buf_puts(out, extra_work[finding->extra_work]);
    if (!has_cause_to_state(finding))
        return;
    buf_printf(out, "%s%s ", finding->subkind == SUBKIND_CONDITION ? "" : " ",
               trouble_statement(&finding->trouble));
    size_t start = out->len;
    trouble_write_evidence(out, &finding->trouble, finding->row, finding->run);
    if (out->len == start && !out->error)
        out->len--;
}

const char *finding_advice(const struct finding *finding)
{
    if (finding->subkind == SUBKIND_CACHE_MISS)
        return cache_miss_advice(&finding->evidence.cache_miss);
    bool may_hide_queue = finding->subkind == SUBKIND_FIRST_TOKEN ||
                          finding->subkind == SUBKIND_NO_OUTPUT ||
                          finding->subkind == SUBKIND_NO_TIMINGS;
    if (may_hide_queue && finding->evidence.wait.ahead == AHEAD_FOUND)
        return "Set --engine-slots to the engine's batch size to measure the queue.";
    return NULL;
}

/* The one whose cause harmed the answer, or else cost the most. NULL if none has a cause. */
static const struct finding *find_worst(const struct explanation *explanation)
{
    const struct finding *worst = NULL;
    for (size_t i = 0; i < explanation->count; i++) {
        const struct finding *finding = &explanation->findings[i];
        if (!finding->trouble.cause)
            continue;
        if (finding->trouble.harmed == HARMED_ANSWER)
            return finding;
        if (!worst || finding->trouble.seconds > fmax(worst->trouble.seconds, 0))
            worst = finding;
    }
    return worst;
}

void finding_write_headline(struct buf *out, const struct explanation *explanation)
{
    const struct finding *largest = explanation->count ? &explanation->findings[0] : NULL;
    const struct finding *worst = find_worst(explanation);
    enum cause cause = worst ? worst->trouble.cause : CAUSE_NONE;
    /* For these two, the clause below says more, since it names the culprits. */
    bool has_culprits =
        (cause == CAUSE_SLOTS_FULL || cause == CAUSE_LONG_PREFILL) && worst->involved_count;
    if (worst && has_cause_to_state(worst) && !(has_culprits && worst == largest)) {
        write_outcome(out, explanation->record->outcome, explanation->latency_s);
        buf_printf(out, ". %s", trouble_statement(&worst->trouble));
        return;
    }
    if (cause == CAUSE_ERRORS)
        largest = worst;
    if (largest &&
        (largest->subkind == SUBKIND_ENDING || largest->subkind == SUBKIND_NO_DURATION)) {
        finding_describe(out, largest);
        return;
    }
    write_outcome(out, explanation->record->outcome, explanation->latency_s);
    if (largest && largest->seconds > 0) {
        buf_printf(out, ", %s of it ",
                   phrase_percent(largest->seconds / explanation->latency_s).text);
        write_clause(out, largest);
    }
    buf_putc(out, '.');
}

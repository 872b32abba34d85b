#include "span_figures.h"

#include "otlp/engine_span.h"
#include "record/stages.h"

enum trait {
    TRAIT_SHOWN = 1,         /* the span has our name for its stage */
    TRAIT_REPEATS = 2,       /* on each rank, and after a preemption: the first one counts */
    TRAIT_WHOLE = 4,         /* nothing follows it */
    TRAIT_FINISHED_ONLY = 8, /* see is_of_finished_only */
};

/* A mark is a span's own extent, or else the seconds in one of its attributes. */
static const struct shape {
    const char *span_name;
    const char *attribute;
    enum mark mark;
    unsigned traits;
} shapes[] = {
    /* vLLM. SGLang's root has attributes of the same names, but its prefill includes the queue. */
    {"llm_request", "gen_ai.latency.time_in_queue", MARK_QUEUE, TRAIT_WHOLE | TRAIT_FINISHED_ONLY},
    {"llm_request", "gen_ai.latency.time_in_model_prefill", MARK_PREFILL, 0},
    {"llm_request", "gen_ai.latency.time_in_model_decode", MARK_DECODE, 0},
    /* SGLang */
    {"prefill_waiting", NULL, MARK_QUEUE, TRAIT_REPEATS},
    {"prefill_forward", NULL, MARK_PREFILL, TRAIT_REPEATS},
    {"decode_waiting", NULL, MARK_DECODE_WAIT, TRAIT_REPEATS},
    {"decode_forward", NULL, MARK_DECODE, TRAIT_REPEATS},
    /* openinfer */
    {"queue", NULL, MARK_QUEUE, TRAIT_SHOWN},
    {"prefill", NULL, MARK_PREFILL, TRAIT_SHOWN},
    {"decode", NULL, MARK_DECODE, TRAIT_SHOWN},
    /* Triton, whose queue is the time from an event of the parent span: see MARK_MODEL. */
    {"compute", NULL, MARK_COMPUTE, TRAIT_SHOWN | TRAIT_WHOLE},
    /* TGI */
    {"queued", NULL, MARK_QUEUE, TRAIT_WHOLE},
};

static const enum stage_kind stage_of_mark[MARK_COUNT] = {
    [MARK_QUEUE] = STAGE_QUEUE,
    [MARK_PREFILL] = STAGE_PREFILL,
    [MARK_DECODE] = STAGE_DECODE,
    [MARK_COMPUTE] = STAGE_COMPUTE,
};

/* Larger values are mistakes, and sums of smaller ones cannot overflow. */
static const int64_t longest_ns = 30 * 24 * 3600 * SECOND_NS;
static const double most_tokens = 1e12;

static bool has(const struct findings *findings, enum mark mark)
{
    return findings->present & 1U << mark;
}

static bool set_mark(struct findings *findings, enum mark mark, int64_t start_ns, int64_t end_ns)
{
    if (start_ns < 0 || end_ns < start_ns || end_ns - start_ns > longest_ns)
        return false;
    findings->marks[mark] = (struct interval){start_ns, end_ns};
    findings->present |= 1U << mark;
    return true;
}

static bool read_mark(struct findings *findings, const struct engine_span *span,
                      const struct shape *shape)
{
    double seconds;
    if (!shape->attribute)
        return span->start_unix_ns &&
               set_mark(findings, shape->mark, span->start_unix_ns, span->end_unix_ns);
    return engine_span_number(span, shape->attribute, &seconds) && seconds >= 0 &&
           seconds <= seconds_of(longest_ns) &&
           set_mark(findings, shape->mark, 0, (int64_t)(seconds * (double)SECOND_NS));
}

static int64_t read_count(const struct engine_span *span, const char *key)
{
    double count;
    bool is_count = engine_span_number(span, key, &count) && count >= 0 && count <= most_tokens;
    return is_count ? (int64_t)count : UNKNOWN;
}

struct findings findings_of(const struct engine_span *span)
{
    struct findings findings = {0};
    for (const struct shape *shape = shapes; shape < shapes + ARRAY_COUNT(shapes); shape++) {
        if (!engine_span_is_named(span, shape->span_name) || !read_mark(&findings, span, shape))
            continue;
        if (shape->traits & TRAIT_SHOWN)
            findings.stages_shown |= 1U << stage_of_mark[shape->mark];
        findings.may_repeat |= shape->traits & TRAIT_REPEATS;
        findings.is_whole |= shape->traits & TRAIT_WHOLE;
        findings.is_of_finished_only |= shape->traits & TRAIT_FINISHED_ONLY;
    }
    int64_t queued_ns = engine_span_event_ns(span, "QUEUE_START");
    if (queued_ns > 0)
        set_mark(&findings, MARK_MODEL, queued_ns, span->end_unix_ns);

    findings.input_tokens = read_count(span, "gen_ai.usage.prompt_tokens");
    findings.has_tokens = findings.input_tokens != UNKNOWN;
    if (findings.has_tokens) {
        findings.cached_tokens = read_count(span, "gen_ai.usage.cached_tokens");
        findings.output_tokens = read_count(span, "gen_ai.usage.completion_tokens");
    }
    return findings;
}

void findings_merge(struct findings *findings, const struct findings *more)
{
    findings->is_of_several |= more->is_of_several || (findings->has_tokens && more->has_tokens) ||
                               (findings->present & more->present && !more->may_repeat);
    for (enum mark mark = 0; mark < MARK_COUNT; mark++) {
        if (has(more, mark) &&
            (!has(findings, mark) || more->marks[mark].start_ns < findings->marks[mark].start_ns))
            findings->marks[mark] = more->marks[mark];
    }
    if (more->has_tokens) {
        findings->input_tokens = more->input_tokens;
        findings->cached_tokens = more->cached_tokens;
        findings->output_tokens = more->output_tokens;
    }
    findings->present |= more->present;
    findings->stages_shown |= more->stages_shown;
    findings->has_tokens |= more->has_tokens;
    findings->may_repeat |= more->may_repeat;
    findings->is_whole |= more->is_whole;
    findings->is_of_finished_only |= more->is_of_finished_only;
}

static bool makes_tokens(const struct record *record)
{
    return record->type == REQUEST_CHAT || record->type == REQUEST_TEXT_COMPLETION ||
           record->first_output_ns || record->tokens.output > 0;
}

static bool has_several_choices(const struct record *record)
{
    return record->choice_count > 1 || record->choices_per_prompt > 1;
}

bool findings_could_add(const struct record *record)
{
    const struct reported_times *reported = &record->reported;
    bool has_work = reported->compute_ns != UNKNOWN ||
                    (reported->prefill_ns != UNKNOWN && reported->decode_ns != UNKNOWN);
    return !has_several_choices(record) && !(has_work && reported->queue_ns != UNKNOWN);
}

static int64_t output_tokens(const struct findings *findings, const struct record *record)
{
    return record->tokens.output == UNKNOWN && findings->has_tokens ? findings->output_tokens
                                                                    : record->tokens.output;
}

bool findings_are_complete(const struct findings *findings, const struct record *record)
{
    bool decoded = record->outcome == OUTCOME_OK
                       ? makes_tokens(record) && output_tokens(findings, record) != 1
                       : record->output_chunks > 1;
    return findings->is_whole || (has(findings, MARK_QUEUE) && has(findings, MARK_PREFILL) &&
                                  (has(findings, MARK_DECODE) || !decoded));
}

static int64_t length_ns(const struct findings *findings, enum mark mark)
{
    const struct interval *interval = &findings->marks[mark];
    return has(findings, mark) ? interval->end_ns - interval->start_ns : UNKNOWN;
}

/* A model that answers from a thread of its own goes on working after its compute span. */
static void read_model_times(struct reported_times *times, const struct findings *findings,
                             const struct record *record)
{
    const int64_t slack_ns = 100 * MILLISECOND_NS;
    const struct interval *model = &findings->marks[MARK_MODEL];
    const struct interval *compute = &findings->marks[MARK_COMPUTE];
    if (!has(findings, MARK_MODEL) || !has(findings, MARK_COMPUTE) ||
        compute->start_ns < model->start_ns || compute->start_ns > model->end_ns)
        return;
    times->queue_ns = compute->start_ns - model->start_ns;
    int64_t compute_ns = length_ns(findings, MARK_COMPUTE);
    int64_t rest_ns = record->end_ns - record->dispatch_ns - times->queue_ns - compute_ns;
    if (rest_ns <= slack_ns || rest_ns <= compute_ns)
        times->compute_ns = compute_ns;
}

static struct reported_times times_of(const struct findings *findings, const struct record *record)
{
    struct reported_times times = UNKNOWN_TIMES;
    int64_t prefill_ns = length_ns(findings, MARK_PREFILL);
    int64_t decode_ns = length_ns(findings, MARK_DECODE);
    times.queue_ns = length_ns(findings, MARK_QUEUE);
    read_model_times(&times, findings, record);
    if (prefill_ns == UNKNOWN)
        return times;
    if (decode_ns != UNKNOWN && has(findings, MARK_DECODE_WAIT))
        decode_ns += length_ns(findings, MARK_DECODE_WAIT);
    if (!makes_tokens(record)) {
        times.compute_ns = prefill_ns + (decode_ns == UNKNOWN ? 0 : decode_ns);
    } else {
        times.prefill_ns = prefill_ns;
        times.decode_ns =
            decode_ns == UNKNOWN && output_tokens(findings, record) == 1 ? 0 : decode_ns;
    }
    return times;
}

/* An engine goes on for a while after its client has gone. Only the phases that had ended by then
 * are the request's. */
static struct reported_times times_before_cut(const struct findings *findings,
                                              const struct record *record)
{
    struct reported_times all = times_of(findings, record), times = UNKNOWN_TIMES;
    bool began_work = has(findings, MARK_PREFILL) || has(findings, MARK_COMPUTE);
    if (findings->is_of_finished_only || !began_work ||
        all.queue_ns >= record->end_ns - record->dispatch_ns)
        return times;
    times.queue_ns = all.queue_ns;
    if (record->first_output_ns)
        times.prefill_ns = all.prefill_ns;
    return times;
}

/* One input of a batch has fewer tokens than the reply counts. The instance that only prefills for
 * another has no decode. */
static bool is_of_a_part(const struct findings *findings, const struct record *record)
{
    if (findings->is_of_several || has_several_choices(record))
        return true;
    if (makes_tokens(record))
        return length_ns(findings, MARK_DECODE) == 0 && record->tokens.output > 1;
    return findings->has_tokens && findings->input_tokens < record->tokens.input;
}

/* What the reply said stands. */
static void fill(int64_t *known, int64_t found)
{
    if (*known == UNKNOWN)
        *known = found;
}

static void apply_figures(const struct findings *findings, struct record *record)
{
    bool finished = record->outcome == OUTCOME_OK;
    struct reported_times times =
        finished ? times_of(findings, record) : times_before_cut(findings, record);
    if (record->decode_is_derived && times.decode_ns != UNKNOWN) {
        record->decode_is_derived = false;
        record->reported.decode_ns = UNKNOWN;
    }
    fill(&record->reported.queue_ns, times.queue_ns);
    fill(&record->reported.prefill_ns, times.prefill_ns);
    fill(&record->reported.decode_ns, times.decode_ns);
    fill(&record->reported.compute_ns, times.compute_ns);
    if (!finished || !findings->has_tokens)
        return;
    fill(&record->tokens.input, findings->input_tokens);
    if (findings->cached_tokens <= record->tokens.input)
        fill(&record->tokens.cached, findings->cached_tokens);
    /* Divided into a decode from the wire, it could give a false time for each token. */
    if (times.decode_ns != UNKNOWN)
        fill(&record->tokens.output, findings->output_tokens);
}

void findings_apply(const struct findings *findings, struct record *record)
{
    const unsigned queue_and_prefill = 1U << STAGE_QUEUE | 1U << STAGE_PREFILL;
    if (!is_of_a_part(findings, record))
        apply_figures(findings, record);
    timeline_derive(&record->timeline, record);

    record->stages_shown_by_engine = findings->stages_shown;
    if ((findings->stages_shown & queue_and_prefill) == queue_and_prefill)
        record->stages_shown_by_engine |= 1U << STAGE_TIME_TO_FIRST_TOKEN | 1U << STAGE_COMPUTE;
}

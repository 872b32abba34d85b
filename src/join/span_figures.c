#include "span_figures.h"

#include "observe/outcome.h"
#include "otlp/engine_span.h"
#include "record/stages.h"

static const enum stage_kind stage_of_part[PART_COUNT] = {
    [PART_QUEUE] = STAGE_QUEUE,
    [PART_PREFILL] = STAGE_PREFILL,
    [PART_DECODE] = STAGE_DECODE,
    [PART_COMPUTE] = STAGE_COMPUTE,
};

/* Larger values are taken for errors. These limits also keep sums from overflowing. */
static const int64_t longest_ns = 30 * 24 * 3600 * SECOND_NS;
static const double most_tokens = 1e12;

static bool has(const struct span_figures *figures, enum span_part part)
{
    return figures->present & 1U << part;
}

static bool set_part(struct span_figures *figures, enum span_part part, int64_t start_ns,
                     int64_t end_ns)
{
    if (start_ns < 0 || end_ns < start_ns || end_ns - start_ns > longest_ns)
        return false;
    figures->parts[part] = (struct part_interval){start_ns, end_ns};
    figures->present |= 1U << part;
    return true;
}

static bool read_part(struct span_figures *figures, const struct engine_span *span,
                      const struct span_shape *shape)
{
    if (shape->span_name && !engine_span_is_named(span, shape->span_name))
        return false;
    if (shape->attribute) {
        double seconds;
        if (!engine_span_number(span, shape->attribute, &seconds) || seconds < 0 ||
            seconds > seconds_of(longest_ns))
            return false;
        return set_part(figures, shape->part, 0, (int64_t)(seconds * (double)SECOND_NS));
    }
    int64_t start_ns =
        shape->event ? engine_span_event_ns(span, shape->event) : span->start_unix_ns;
    return start_ns && set_part(figures, shape->part, start_ns, span->end_unix_ns);
}

static void read_shapes(struct span_figures *figures, const struct engine_span *span,
                        const struct span_shape *shapes)
{
    for (const struct span_shape *shape = shapes; shape->span_name || shape->event; shape++) {
        if (!read_part(figures, span, shape))
            continue;
        if (shape->has_our_name)
            figures->stages_shown |= 1U << stage_of_part[shape->part];
        figures->may_repeat |= shape->may_repeat;
        figures->is_whole |= shape->is_last;
        figures->is_of_finished_only |= shape->is_of_finished_only;
    }
}

static int64_t read_count(const struct engine_span *span, const char *key)
{
    double count;
    bool is_count = engine_span_number(span, key, &count) && count >= 0 && count <= most_tokens;
    return is_count ? (int64_t)count : UNKNOWN;
}

/* SGLang writes the list as one string of JSON. */
static bool shows_abort(const struct engine_span *span)
{
    struct buf reasons = BUF(MAX_LABEL_BYTES);
    bool has_reasons = engine_span_text(span, "gen_ai.response.finish_reasons", &reasons);
    bool is_abort = has_reasons && text_contains(buf_text(&reasons), TEXT("\"abort\""));
    buf_fini(&reasons);
    return is_abort;
}

struct span_figures span_figures_of(const struct engine_span *span)
{
    struct span_figures figures = {0};
    /* Any engine's shapes may come, since one server can wrap another, as Triton does. */
    for (const struct engine *const *engine = engine_list; *engine; engine++) {
        if ((*engine)->span_shapes)
            read_shapes(&figures, span, (*engine)->span_shapes);
    }
    figures.input_tokens = read_count(span, "gen_ai.usage.prompt_tokens");
    figures.has_tokens = figures.input_tokens != UNKNOWN;
    if (figures.has_tokens) {
        figures.was_aborted = shows_abort(span);
        figures.cached_tokens = read_count(span, "gen_ai.usage.cached_tokens");
        figures.output_tokens = read_count(span, "gen_ai.usage.completion_tokens");
    }
    return figures;
}

void span_figures_merge(struct span_figures *figures, const struct span_figures *more)
{
    figures->is_of_several |= more->is_of_several || (figures->has_tokens && more->has_tokens) ||
                              (figures->present & more->present && !more->may_repeat);
    for (enum span_part part = 0; part < PART_COUNT; part++) {
        if (has(more, part) &&
            (!has(figures, part) || more->parts[part].start_ns < figures->parts[part].start_ns))
            figures->parts[part] = more->parts[part];
    }
    if (more->has_tokens) {
        figures->input_tokens = more->input_tokens;
        figures->cached_tokens = more->cached_tokens;
        figures->output_tokens = more->output_tokens;
    }
    figures->present |= more->present;
    figures->stages_shown |= more->stages_shown;
    figures->has_tokens |= more->has_tokens;
    figures->may_repeat |= more->may_repeat;
    figures->was_aborted |= more->was_aborted;
    figures->is_whole |= more->is_whole;
    figures->is_of_finished_only |= more->is_of_finished_only;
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

bool span_figures_could_add(const struct record *record)
{
    const struct reported_times *reported = &record->reported;
    bool has_work = reported->compute_ns != UNKNOWN ||
                    (reported->prefill_ns != UNKNOWN && reported->decode_ns != UNKNOWN);
    return !has_several_choices(record) && !(has_work && reported->queue_ns != UNKNOWN);
}

static int64_t output_tokens(const struct span_figures *figures, const struct record *record)
{
    return record->tokens.output == UNKNOWN && figures->has_tokens ? figures->output_tokens
                                                                   : record->tokens.output;
}

bool span_figures_are_complete(const struct span_figures *figures, const struct record *record)
{
    bool decoded = record->outcome == OUTCOME_OK
                       ? makes_tokens(record) && output_tokens(figures, record) != 1
                       : record->output_chunks > 1;
    return figures->is_whole || (has(figures, PART_QUEUE) && has(figures, PART_PREFILL) &&
                                 (has(figures, PART_DECODE) || !decoded));
}

static int64_t length_ns(const struct span_figures *figures, enum span_part part)
{
    const struct part_interval *interval = &figures->parts[part];
    return has(figures, part) ? interval->end_ns - interval->start_ns : UNKNOWN;
}

/* A model that answers from a thread of its own goes on working after its compute span. */
static void read_model_times(struct reported_times *times, const struct span_figures *figures,
                             const struct record *record)
{
    const int64_t slack_ns = 100 * MILLISECOND_NS;
    const struct part_interval *model = &figures->parts[PART_MODEL];
    const struct part_interval *compute = &figures->parts[PART_COMPUTE];
    if (!has(figures, PART_MODEL) || !has(figures, PART_COMPUTE) ||
        compute->start_ns < model->start_ns || compute->start_ns > model->end_ns)
        return;
    times->queue_ns = compute->start_ns - model->start_ns;
    int64_t compute_ns = length_ns(figures, PART_COMPUTE);
    int64_t rest_ns = record->end_ns - record->dispatch_ns - times->queue_ns - compute_ns;
    if (rest_ns <= slack_ns || rest_ns <= compute_ns)
        times->compute_ns = compute_ns;
}

static struct reported_times times_of(const struct span_figures *figures,
                                      const struct record *record)
{
    struct reported_times times = UNKNOWN_TIMES;
    int64_t prefill_ns = length_ns(figures, PART_PREFILL);
    int64_t decode_ns = length_ns(figures, PART_DECODE);
    times.queue_ns = length_ns(figures, PART_QUEUE);
    read_model_times(&times, figures, record);
    if (prefill_ns == UNKNOWN)
        return times;
    if (decode_ns != UNKNOWN && has(figures, PART_DECODE_WAIT))
        decode_ns += length_ns(figures, PART_DECODE_WAIT);
    if (!makes_tokens(record)) {
        times.compute_ns = prefill_ns + (decode_ns == UNKNOWN ? 0 : decode_ns);
    } else {
        times.prefill_ns = prefill_ns;
        times.decode_ns =
            decode_ns == UNKNOWN && output_tokens(figures, record) == 1 ? 0 : decode_ns;
    }
    return times;
}

/* An engine goes on for a while after its client has gone. Only the phases that had ended by then
 * are the request's. */
static struct reported_times times_before_cut(const struct span_figures *figures,
                                              const struct record *record)
{
    struct reported_times all = times_of(figures, record), times = UNKNOWN_TIMES;
    bool began_work = has(figures, PART_PREFILL) || has(figures, PART_COMPUTE);
    if (figures->is_of_finished_only || !began_work ||
        all.queue_ns >= record->end_ns - record->dispatch_ns)
        return times;
    times.queue_ns = all.queue_ns;
    if (record->first_output_ns)
        times.prefill_ns = all.prefill_ns;
    return times;
}

/* Whether the spans cover only a part of the request. That shows as several choices, as fewer input
 * tokens than the reply counts (one input of a batch), or as no decode (an instance that only
 * prefills for another). */
static bool is_of_a_part(const struct span_figures *figures, const struct record *record)
{
    if (figures->is_of_several || has_several_choices(record))
        return true;
    if (makes_tokens(record))
        return length_ns(figures, PART_DECODE) == 0 && record->tokens.output > 1;
    return figures->has_tokens && figures->input_tokens < record->tokens.input;
}

/* A figure from the reply takes precedence over one from a span. */
static void fill(int64_t *known, int64_t found)
{
    if (*known == UNKNOWN)
        *known = found;
}

static void apply_figures(const struct span_figures *figures, struct record *record)
{
    bool finished = record->outcome == OUTCOME_OK;
    struct reported_times times =
        finished ? times_of(figures, record) : times_before_cut(figures, record);
    if (record->decode_is_derived && times.decode_ns != UNKNOWN) {
        record->decode_is_derived = false;
        record->reported.decode_ns = UNKNOWN;
    }
    fill(&record->reported.queue_ns, times.queue_ns);
    fill(&record->reported.prefill_ns, times.prefill_ns);
    fill(&record->reported.decode_ns, times.decode_ns);
    fill(&record->reported.compute_ns, times.compute_ns);
    if (!finished || !figures->has_tokens)
        return;
    fill(&record->tokens.input, figures->input_tokens);
    if (figures->cached_tokens <= record->tokens.input)
        fill(&record->tokens.cached, figures->cached_tokens);
    /* The output count is taken only with the engine's decode time. With a decode time from the
     * wire, it could give a wrong time per token. */
    if (times.decode_ns != UNKNOWN)
        fill(&record->tokens.output, figures->output_tokens);
}

void span_figures_apply(const struct span_figures *figures, struct record *record)
{
    const unsigned queue_and_prefill = 1U << STAGE_QUEUE | 1U << STAGE_PREFILL;
    if (!is_of_a_part(figures, record))
        apply_figures(figures, record);
    /* Some replies call an abort a proper end. */
    if (figures->was_aborted && record->outcome == OUTCOME_OK)
        outcome_amend_to_abort(record);
    timeline_derive(&record->timeline, record);

    record->stages_shown_by_engine = figures->stages_shown;
    if ((figures->stages_shown & queue_and_prefill) == queue_and_prefill)
        record->stages_shown_by_engine |= 1U << STAGE_TIME_TO_FIRST_TOKEN | 1U << STAGE_COMPUTE;
}

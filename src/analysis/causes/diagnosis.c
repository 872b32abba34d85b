#include "analysis/causes/diagnosis.h"

#include "analysis/causes/interval.h"

/* A cause must have cost a request this share of its time. */
static const double min_share = 0.2;
static const double slow_factor = 3; /* over the usual pace, for a slowness with no cause */
static const double exit_window_s = 10;

struct examination {
    struct troubles *troubles;
    const struct summary_row *row;
    const double *of;
    unsigned flags;
    const struct survey *survey; /* or NULL */
    double left_s;               /* the time that no cause has yet */
    double scale;                /* the share of each phase that is not put down to the CPU */
};

static bool is_harmful(const struct examination *exam, double seconds)
{
    return seconds >= notable_s && seconds >= min_share * exam->row->duration_s;
}

static void add_trouble(struct examination *exam, struct trouble trouble)
{
    struct troubles *troubles = exam->troubles;
    if (troubles->count < MAX_TROUBLES)
        troubles->all[troubles->count++] = trouble;
}

/* False if it cost too little to count. */
static bool add_delay(struct examination *exam, struct trouble trouble)
{
    if (!is_harmful(exam, trouble.seconds))
        return false;
    trouble.seconds = fmin(trouble.seconds * exam->scale, exam->left_s);
    if (trouble.seconds < notable_s)
        return false;
    exam->left_s -= trouble.seconds;
    add_trouble(exam, trouble);
    return true;
}

/* A connection can break for other reasons, so something else must show that the engine ended. */
static void look_for_exit(const struct examination *exam, struct trouble *trouble)
{
    const struct summary_row *row = exam->row;
    const struct engine_run *run = survey_run(exam->survey, row->symptoms.run_id);
    bool ended_then = run && fabs(seconds_of(run->end_unix_ns) - row->arrival_s - row->duration_s) <
                                 exit_window_s;
    if (ended_then && run->ending == RUN_EXITED) {
        trouble->cause = CAUSE_ENGINE_EXITED;
    } else if (exam->flags & SYMPTOM_DISCONNECTED &&
               ((ended_then && run->ending == RUN_UNREACHABLE) ||
                survey_was_refused_next(exam->survey, row))) {
        trouble->cause = CAUSE_ENGINE_EXITED;
        trouble->is_inferred = true;
    }
}

static void examine_answer(struct examination *exam, bool is_runaway)
{
    struct trouble trouble = {
        .cause = exam->row->symptoms.harm, .harmed = HARMED_ANSWER, .seconds = NAN};
    if (!trouble.cause || (trouble.cause == CAUSE_CONTEXT_FULL && is_runaway))
        return;
    /* A file may name any cause, but the others have no evidence here. */
    if (trouble.cause > CAUSE_ERRORS && trouble.cause != CAUSE_KV_FULL)
        trouble.cause = CAUSE_ERRORS;
    bool is_engine_failure = trouble.cause == CAUSE_ENGINE_DOWN ||
                             (trouble.cause == CAUSE_ERRORS && exam->row->status / 100 != 4);
    if (exam->survey && is_engine_failure)
        look_for_exit(exam, &trouble);
    if (trouble.cause == CAUSE_ENGINE_HUNG)
        trouble.seconds = exam->of[SYMPTOM_HUNG_S];
    trouble.is_set_by_client = exam->flags & SYMPTOM_OWN_CONTEXT;
    add_trouble(exam, trouble);
}

/* The time before its first output, or its whole reply, that its own work does not account for. */
static double estimate_wait_s(const struct examination *exam)
{
    const struct summary_row *row = exam->row;
    if (!exam->survey)
        return NAN;
    double seconds = exam->flags & SYMPTOM_STREAM ? row->values[MEASURE_TTFT] : row->duration_s;
    return seconds - 2 * survey_usual(exam->survey, row, USUAL_PACE_ALONE) * survey_work(row);
}

static bool has_no_output(const struct examination *exam)
{
    return exam->flags & SYMPTOM_STREAM && exam->row->cancelled &&
           isnan(exam->row->values[MEASURE_TTFT]);
}

static bool was_over_slots(const struct examination *exam)
{
    if (!(exam->row->concurrency > exam->of[SYMPTOM_SLOTS]))
        return false;
    return !exam->survey || !survey_has_other_models(exam->survey, exam->row);
}

/* The queue is the runaways' if they held half of the slots for half of it. */
static void blame_runaways(const struct examination *exam, struct trouble *trouble)
{
    const struct summary_row *row = exam->row;
    struct overlap runaways =
        survey_runaways(exam->survey, row, row->arrival_s, row->arrival_s + trouble->seconds);
    double slots = isnan(exam->of[SYMPTOM_SLOTS]) ? row->concurrency - 1 : exam->of[SYMPTOM_SLOTS];
    if (runaways.seconds < trouble->seconds / 2 || !(2 * (double)runaways.count >= slots))
        return;
    *trouble = (struct trouble){.cause = CAUSE_RUNAWAY,
                                .harmed = HARMED_WAIT,
                                .seconds = trouble->seconds,
                                .is_inferred = true,
                                .figure = runaways.figure,
                                .is_set_by_client = runaways.is_limit_set_by_client};
}

/* Returns whether it queued at a limit. */
static bool examine_wait(struct examination *exam)
{
    const struct summary_row *row = exam->row;
    struct trouble trouble = {
        .cause = CAUSE_NONE, .harmed = HARMED_WAIT, .seconds = row->values[MEASURE_QUEUE]};
    bool is_measured = !isnan(trouble.seconds);
    /* One that arrived alone may have been overtaken, which only the engine can show. */
    bool is_seen = exam->flags & (SYMPTOM_SLOTS_FULL | SYMPTOM_KV_FULL) && is_measured;
    if (!(row->concurrency > 1) && !(exam->flags & SYMPTOM_SLOT_WAIT) && !is_seen)
        return false;
    if (!is_measured)
        trouble.seconds = has_no_output(exam) ? row->duration_s : estimate_wait_s(exam);
    if (!is_harmful(exam, trouble.seconds))
        return false;

    if (exam->flags & SYMPTOM_SLOT_WAIT) {
        trouble.cause = CAUSE_SLOTS_FULL;
        trouble.variant = VARIANT_OWN_SLOTS;
    } else if (exam->flags & SYMPTOM_KV_FULL) {
        trouble.cause = CAUSE_KV_FULL;
        trouble.is_inferred = !is_measured;
    } else if (is_seen || was_over_slots(exam)) {
        trouble.cause = CAUSE_SLOTS_FULL;
        trouble.is_inferred = !is_measured || exam->flags & SYMPTOM_QUEUE_DERIVED;
    }
    bool is_limit_unknown = is_measured && isnan(exam->of[SYMPTOM_SLOTS]);
    if (exam->survey && (trouble.cause || is_limit_unknown))
        blame_runaways(exam, &trouble);
    if (!trouble.cause) {
        exam->troubles->unexplained_wait_s = is_limit_unknown ? trouble.seconds : 0;
        return false;
    }
    add_delay(exam, trouble);
    return true;
}

/* An engine may count the time that a short prompt spends behind a long one as its prefill. */
static void examine_held_prompt(struct examination *exam, bool has_queued)
{
    const struct summary_row *row = exam->row;
    double prefill_s = row->values[MEASURE_PREFILL];
    double start_s = has_queued ? exam->of[SYMPTOM_PREFILL_START_S] : 0;
    double end_s = exam->of[SYMPTOM_PREFILL_START_S] + prefill_s;
    double tokens = row->input_tokens - fmax(row->values[MEASURE_CACHED_TOKENS], 0);
    if (!is_harmful(exam, end_s - start_s) || isnan(tokens))
        return;
    struct overlap prefills = survey_prefills(exam->survey, row, row->arrival_s + start_s,
                                              row->arrival_s + end_s, LONG_PROMPT_FACTOR * tokens);
    if (prefills.seconds < (end_s - start_s) / 2)
        return;
    enum harmed harmed = 2 * prefill_s > end_s - start_s ? HARMED_PREFILL : HARMED_WAIT;
    if (add_delay(exam,
                  (struct trouble){.cause = CAUSE_LONG_PREFILL,
                                   .harmed = harmed,
                                   .seconds = prefills.seconds * (1 - tokens / prefills.figure),
                                   .is_inferred = true,
                                   .figure = prefills.figure}))
        exam->troubles->unexplained_wait_s = 0;
}

/* The time by which its decode exceeded that many times the usual. */
static double excess_decode_s(const struct examination *exam, double factor)
{
    const struct summary_row *row = exam->row;
    double usual_s = survey_usual(exam->survey, row, USUAL_TPOT);
    return (row->values[MEASURE_TPOT] - factor * usual_s) *
           (row->values[MEASURE_OUTPUT_TOKENS] - 1);
}

/* Overlap alone shows nothing: the stream must have paused then, or the decode been slow. */
static bool examine_held_decode(struct examination *exam)
{
    const struct summary_row *row = exam->row;
    double end_s = row->arrival_s + row->duration_s;
    double lost_s = exam->of[SYMPTOM_STALLED_S];
    if (is_harmful(exam, lost_s)) {
        double start_s = row->arrival_s + exam->of[SYMPTOM_LONGEST_STALL_START_S];
        double length_s = exam->of[SYMPTOM_LONGEST_STALL_S];
        if (survey_prefills(exam->survey, row, start_s, start_s + length_s, 0).seconds <
            length_s / 2)
            return false;
    } else if (exam->flags & SYMPTOM_STREAM || !(row->concurrency > 0)) {
        return false;
    } else {
        lost_s = excess_decode_s(exam, slow_factor) > 0 ? excess_decode_s(exam, 1) : NAN;
    }
    if (!is_harmful(exam, lost_s))
        return false;
    struct overlap prefills =
        survey_prefills(exam->survey, row, end_s - row->values[MEASURE_DECODE], end_s, 0);
    return add_delay(exam, (struct trouble){.cause = CAUSE_LONG_PREFILL,
                                            .harmed = HARMED_DECODE,
                                            .seconds = fmin(lost_s, prefills.seconds),
                                            .is_inferred = true,
                                            .figure = prefills.figure});
}

static void examine_decode(struct examination *exam)
{
    if (exam->of[SYMPTOM_PREEMPTIONS] > 0 &&
        add_delay(exam, (struct trouble){.cause = CAUSE_KV_FULL,
                                         .harmed = HARMED_DECODE,
                                         .seconds = exam->of[SYMPTOM_STALLED_S],
                                         .is_inferred = true}))
        return;
    if (!exam->survey || examine_held_decode(exam) || exam->troubles->count)
        return;
    if (excess_decode_s(exam, slow_factor) > 0 && !survey_load_rose(exam->survey, exam->row))
        add_delay(exam,
                  (struct trouble){.cause = CAUSE_UNEXPLAINED,
                                   .harmed = HARMED_DECODE,
                                   .seconds = excess_decode_s(exam, 1),
                                   .is_inferred = true,
                                   .figure = survey_usual(exam->survey, exam->row, USUAL_TPOT)});
}

/* Returns whether the model was loaded again. Any queue was then a wait for room to do so. */
static bool examine_load(struct examination *exam)
{
    const struct summary_row *row = exam->row;
    struct reload reload;
    if (!exam->survey || !survey_find_reload(exam->survey, row, &reload))
        return false;
    struct trouble trouble = {
        .cause = CAUSE_MODEL_LOAD,
        .harmed = HARMED_LOAD,
        .seconds = exam->of[SYMPTOM_LOAD_S] + fmax(row->values[MEASURE_QUEUE], 0),
        .is_inferred = true,
        .variant = (int)reload.reason,
        .figure = reload.reason == RELOAD_IDLE ? reload.idle_s : (double)reload.models,
    };
    if (!isnan(trouble.seconds)) {
        add_delay(exam, trouble);
        return true;
    }
    /* A load that was not timed lies somewhere before the first output. */
    trouble.harmed = HARMED_WAIT;
    if (is_harmful(exam,
                   exam->flags & SYMPTOM_STREAM ? row->values[MEASURE_TTFT] : row->duration_s))
        add_trouble(exam, trouble);
    return true;
}

/* Many routes give no time for the prefill, and some no cached count. What the miss cost is then
 * unknown, but it is no more than its share of the wait for the first output. */
static double most_missed_s(const struct examination *exam)
{
    const double *values = exam->row->values;
    double wait_s = values[MEASURE_PREFILL];
    if (isnan(wait_s))
        wait_s = values[MEASURE_TTFT] - fmax(values[MEASURE_QUEUE], 0);
    double computed = exam->row->input_tokens - values[MEASURE_CACHED_TOKENS];
    double share = fmin(exam->row->miss.missed_tokens / computed, 1); /* 1 if either is unknown */
    return (wait_s > exam->left_s ? exam->left_s : wait_s) * share;
}

/* A load empties the cache, and a truncation changes the prompt's start, so the miss is theirs. */
static void examine_cache(struct examination *exam)
{
    const struct summary_row *row = exam->row;
    if (!miss_is_avoidable(row->miss.reason, row->miss.detail) || survey_had_load(row) ||
        row->symptoms.harm == CAUSE_CONTEXT_TRUNCATED)
        return;
    struct trouble trouble = {.cause = CAUSE_CACHE_MISS,
                              .harmed = HARMED_PREFILL,
                              .seconds = row->miss.seconds,
                              .variant = trouble_variant_of_miss(row)};
    if (!isnan(trouble.seconds))
        add_delay(exam, trouble);
    else if (is_harmful(exam, most_missed_s(exam)))
        add_trouble(exam, trouble);
}

/* While nobody had output, no request was holding up another. Returns whether that was so for long
 * enough to spoil every other figure. */
static bool examine_silence(struct examination *exam)
{
    double hung_s = exam->of[SYMPTOM_HUNG_S], silent_s = exam->of[SYMPTOM_SILENT_S];
    if (exam->row->symptoms.harm == CAUSE_ENGINE_HUNG)
        return true;
    if (hung_s > 0)
        return add_delay(
            exam,
            (struct trouble){.cause = CAUSE_ENGINE_HUNG, .harmed = HARMED_ANY, .seconds = hung_s});
    return silent_s > 0 && add_delay(exam, (struct trouble){.cause = CAUSE_UNEXPLAINED,
                                                            .harmed = HARMED_ANY,
                                                            .seconds = silent_s,
                                                            .is_inferred = true,
                                                            .figure = NAN});
}

/* An engine that lacks a CPU is slower in every phase, and its queue is longer. */
static void examine_host(struct examination *exam)
{
    double share = exam->of[SYMPTOM_STARVED_SHARE];
    struct trouble starved = {.cause = CAUSE_CPU_STARVED,
                              .harmed = HARMED_ANY,
                              .seconds = share * exam->left_s,
                              .variant = exam->flags & SYMPTOM_THROTTLED ? VARIANT_CPU_QUOTA : 0};
    if (share > 0 && add_delay(exam, starved))
        exam->scale = 1 - share;
    if (exam->of[SYMPTOM_GPU_SHARE] > 0)
        add_trouble(exam, (struct trouble){
                              .cause = CAUSE_CPU_OFFLOAD, .harmed = HARMED_ANY, .seconds = NAN});
}

void diagnose(struct troubles *troubles, const struct summary_row *row, const struct survey *survey)
{
    const struct symptoms *symptoms = &row->symptoms;
    struct examination exam = {troubles,        row, symptoms->of, symptoms->flags, survey,
                               row->duration_s, 1};
    troubles->count = 0;
    troubles->unexplained_wait_s = 0;
    if (!symptoms->flags)
        return;
    double overrun_s = survey ? survey_overrun_s(survey, row) : 0;
    examine_answer(&exam, is_harmful(&exam, overrun_s));
    if ((row->failed && !row->cancelled) || examine_silence(&exam))
        return;
    add_delay(&exam, (struct trouble){.cause = CAUSE_SLOW_CLIENT,
                                      .harmed = HARMED_TRANSFER,
                                      .seconds = exam.of[SYMPTOM_CLIENT_S]});
    if (overrun_s > 0)
        add_delay(&exam, (struct trouble){.cause = CAUSE_RUNAWAY,
                                          .harmed = HARMED_DECODE,
                                          .seconds = overrun_s,
                                          .is_inferred = true,
                                          .figure = survey_usual(survey, row, USUAL_OUTPUT_TOKENS),
                                          .is_set_by_client = !isnan(exam.of[SYMPTOM_MAX_TOKENS])});
    examine_host(&exam);
    bool has_queued = examine_load(&exam) || examine_wait(&exam);
    if (survey)
        examine_held_prompt(&exam, has_queued);
    examine_cache(&exam);
    examine_decode(&exam);
}

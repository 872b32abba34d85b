#include "analysis/causes/survey.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/queue.h"
#include "engines/engine.h"
#include "medians.h"
#include "stretches.h"

enum {
    MIN_RUNAWAY_TOKENS = 256,
    MIN_RUNAWAY_LIMIT = 1024, /* an answer that reaches a lower limit did little harm */
    RUNAWAY_FACTOR = 8,
    MIN_LONG_PREFILL_TOKENS = 512,
    MAX_SEARCHED_STRETCHES = 256, /* for one request */
    MAX_COUNTED_MODELS = 16,
    PEAK_SLOTS = 1 << 20,
};

static const double min_load_s = 0.25;
static const double refusal_window_s = 10;

struct survey {
    struct rough_medians medians;
    struct stretches
        runaways; /* the figure is the tokens produced, and once finished the usual ones */
    struct stretches prefills; /* the figure is the tokens computed */
    struct stretches uses; /* of models that are loaded on demand; the figure is the context size */
    struct stretches refusals;
    struct queue runs;
    /* The highest band of concurrency at any arrival in each second, by engine and time. Seconds
     * that share a slot make the load look higher, never lower. */
    uint8_t peak_bands[PEAK_SLOTS];
};

static uint64_t hash_with(uint64_t seed, struct text text)
{
    return XXH3_64bits_withSeed(text.data ? text.data : "", text.len, seed);
}

static uint64_t mix(uint64_t hash, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof(number), hash);
}

/* Of one start of an engine. Older records have only the instance to go by. */
static uint64_t engine_hash(const struct summary_row *row)
{
    uint64_t id;
    memcpy(&id, &row->symptoms.run_id, sizeof(id));
    return id ? id : hash_with(0, row->labels[LABEL_INSTANCE]);
}

/* The same across restarts. */
static uint64_t model_hash(const struct summary_row *row)
{
    return hash_with(hash_with(0, row->labels[LABEL_INSTANCE]), row->labels[LABEL_MODEL]);
}

static uint64_t band_of(double figure)
{
    return figure >= 1 ? (uint64_t)ilogb(figure) + 1 : 0;
}

static uint64_t usual_key(uint64_t model, const struct summary_row *row, enum usual what)
{
    uint64_t kind = 0;
    if (what == USUAL_PACE_ALONE)
        kind = row->symptoms.flags & SYMPTOM_STREAM;
    if (what == USUAL_TPOT)
        kind = band_of(row->concurrency) << 16 |
               band_of((row->input_tokens + row->values[MEASURE_OUTPUT_TOKENS]) / 256);
    /* How many of those in flight run at once depends on the limits of that start of the engine. */
    if (what == USUAL_TPOT && row->concurrency > 1)
        model = mix(mix(model, engine_hash(row)), band_of(row->symptoms.of[SYMPTOM_SLOTS]));
    return mix(model, kind << 8 | what);
}

static size_t peak_slot(uint64_t engine, double time_s)
{
    return (engine + (uint64_t)fmin(fmax(time_s, 0), 0x1p62)) % PEAK_SLOTS;
}

struct survey *survey_new(void)
{
    return calloc(1, sizeof(struct survey));
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    medians_fini(&survey->medians);
    stretches_fini(&survey->runaways);
    stretches_fini(&survey->prefills);
    stretches_fini(&survey->uses);
    stretches_fini(&survey->refusals);
    queue_fini(&survey->runs);
    free(survey);
}

/* In decode steps. A prompt's tokens are computed many at a time. */
double survey_work(const struct summary_row *row)
{
    double steps = row->symptoms.flags & SYMPTOM_STREAM ? 1 : row->values[MEASURE_OUTPUT_TOKENS];
    return steps + row->input_tokens / 4;
}

bool survey_may_be_runaway(const struct summary_row *row)
{
    const struct symptoms *symptoms = &row->symptoms;
    return symptoms->flags & SYMPTOM_UNFINISHED &&
           symptoms->of[SYMPTOM_PRODUCED] >= MIN_RUNAWAY_TOKENS &&
           !(symptoms->of[SYMPTOM_MAX_TOKENS] < MIN_RUNAWAY_LIMIT);
}

bool survey_had_load(const struct summary_row *row)
{
    unsigned flags = row->symptoms.flags;
    if (flags & (SYMPTOM_MODEL_PRESENT | SYMPTOM_MODEL_ABSENT))
        return flags & SYMPTOM_MODEL_ABSENT;
    return flags & SYMPTOM_LOADS_MODELS && row->symptoms.of[SYMPTOM_LOAD_S] >= min_load_s;
}

static bool add_usual(struct survey *survey, const struct summary_row *row, uint64_t model)
{
    struct rough_medians *medians = &survey->medians;
    const struct symptoms *symptoms = &row->symptoms;
    if (!medians_add(medians, usual_key(model, row, USUAL_OUTPUT_TOKENS),
                     symptoms->of[SYMPTOM_PRODUCED], symptoms->flags & SYMPTOM_UNFINISHED))
        return false;
    if (!medians_add(medians, usual_key(model, row, USUAL_TPOT), row->values[MEASURE_TPOT], false))
        return false;
    if (row->concurrency != 1)
        return true;
    double seconds = symptoms->flags & SYMPTOM_STREAM ? row->values[MEASURE_TTFT] : row->duration_s;
    return medians_add(medians, usual_key(model, row, USUAL_PACE_ALONE), seconds / survey_work(row),
                       false);
}

static struct stretch stretch_between(struct stretch stretch, double start_s, double end_s,
                                      double figure)
{
    stretch.start_s = start_s;
    stretch.end_s = end_s;
    stretch.weight = end_s - start_s;
    stretch.figure = figure;
    return stretch;
}

static double computed_tokens(const struct summary_row *row)
{
    return row->input_tokens - fmax(row->values[MEASURE_CACHED_TOKENS], 0);
}

bool survey_add_row(void *context, const struct summary_row *row)
{
    struct survey *survey = context;
    const struct symptoms *symptoms = &row->symptoms;
    if (!symptoms->flags)
        return true;
    double end_s = row->arrival_s + row->duration_s;
    struct stretch own = {.engine = engine_hash(row),
                          .model = model_hash(row),
                          .span_id = symptoms->span_id,
                          .has_limit = !isnan(symptoms->of[SYMPTOM_MAX_TOKENS])};
    if (symptoms->harm == CAUSE_ENGINE_DOWN) {
        own.engine = hash_with(0, row->labels[LABEL_INSTANCE]);
        own = stretch_between(own, row->arrival_s, end_s, NAN);
        own.weight = end_s; /* the latest are kept */
        return stretches_add(&survey->refusals, own);
    }
    uint8_t *peak = &survey->peak_bands[peak_slot(own.engine, row->arrival_s)];
    if (band_of(row->concurrency) > *peak)
        *peak = (uint8_t)band_of(row->concurrency);
    if (!row->failed && !add_usual(survey, row, own.model))
        return false;

    if (survey_may_be_runaway(row)) {
        double start_s = row->arrival_s + fmax(row->values[MEASURE_QUEUE], 0);
        if (!stretches_add(&survey->runaways,
                           stretch_between(own, start_s, end_s, symptoms->of[SYMPTOM_PRODUCED])))
            return false;
    }
    if (computed_tokens(row) >= MIN_LONG_PREFILL_TOKENS && isnan(symptoms->of[SYMPTOM_HUNG_S])) {
        double start_s = row->arrival_s + symptoms->of[SYMPTOM_PREFILL_START_S];
        double prefill_end_s = start_s + row->values[MEASURE_PREFILL];
        if (!stretches_add(&survey->prefills,
                           stretch_between(own, start_s, prefill_end_s, computed_tokens(row))))
            return false;
    }
    if (!(symptoms->flags & SYMPTOM_LOADS_MODELS) || (row->failed && !row->cancelled))
        return true;
    own = stretch_between(own, end_s, end_s, symptoms->of[SYMPTOM_CONTEXT_TOKENS]);
    own.weight = end_s;
    return stretches_add(&survey->uses, own);
}

bool survey_add_run(struct survey *survey, const struct engine_run *run)
{
    return queue_push(&survey->runs, (void *)run);
}

/* Returns the usual length, or NAN if it was no runaway. Where most answers run to their limit, as
 * in a benchmark, one that reaches a higher limit was asked to. */
static double judge_runaway(const struct survey *survey, uint64_t model, double tokens,
                            bool has_limit)
{
    const struct median_sample *lengths =
        medians_find(&survey->medians, mix(model, USUAL_OUTPUT_TOKENS));
    if (!lengths || lengths->count < 3 || tokens < RUNAWAY_FACTOR * lengths->median)
        return NAN;
    return has_limit && 2 * lengths->marked > lengths->count ? NAN : lengths->median;
}

void survey_finish(struct survey *survey)
{
    medians_finish(&survey->medians);
    struct stretches *runaways = &survey->runaways;
    size_t kept = 0;
    for (size_t i = 0; i < runaways->count; i++) {
        struct stretch stretch = runaways->all[i];
        stretch.figure = judge_runaway(survey, stretch.model, stretch.figure, stretch.has_limit);
        if (!isnan(stretch.figure))
            runaways->all[kept++] = stretch;
    }
    runaways->count = kept;
    stretches_sort(runaways);
    stretches_sort(&survey->prefills);
    stretches_sort(&survey->uses);
    stretches_sort(&survey->refusals);
}

double survey_usual(const struct survey *survey, const struct summary_row *row, enum usual what)
{
    const struct median_sample *sample =
        medians_find(&survey->medians, usual_key(model_hash(row), row, what));
    return sample && sample->count >= (what == USUAL_TPOT ? 20 : 3) ? sample->median : NAN;
}

unsigned survey_peak_band(const struct survey *survey, const struct summary_row *row)
{
    const int most_seconds = 3600;
    uint64_t engine = engine_hash(row), band = band_of(row->concurrency);
    for (int second = 0; second < row->duration_s + 1 && second < most_seconds; second++) {
        if (survey->peak_bands[peak_slot(engine, row->arrival_s + second)] > band)
            band = survey->peak_bands[peak_slot(engine, row->arrival_s + second)];
    }
    return (unsigned)band;
}

bool survey_load_rose(const struct survey *survey, const struct summary_row *row)
{
    return survey_peak_band(survey, row) > band_of(row->concurrency);
}

double survey_overrun_s(const struct survey *survey, const struct summary_row *row)
{
    if (!survey_may_be_runaway(row))
        return 0;
    const double *of = row->symptoms.of;
    double usual = judge_runaway(survey, model_hash(row), of[SYMPTOM_PRODUCED],
                                 !isnan(of[SYMPTOM_MAX_TOKENS]));
    double decode_s = row->values[MEASURE_DECODE];
    if (isnan(decode_s))
        decode_s = row->duration_s - fmax(row->values[MEASURE_QUEUE], 0);
    return fmax(decode_s * (1 - usual / of[SYMPTOM_PRODUCED]), 0);
}

static bool is_own(const struct stretch *stretch, const struct summary_row *row)
{
    return memcmp(&stretch->span_id, &row->symptoms.span_id, sizeof(stretch->span_id)) == 0;
}

struct model_set {
    uint64_t hashes[MAX_COUNTED_MODELS];
    int64_t count;
};

static void include_model(struct model_set *set, uint64_t model)
{
    for (int64_t i = 0; i < set->count; i++) {
        if (set->hashes[i] == model)
            return;
    }
    if (set->count < MAX_COUNTED_MODELS)
        set->hashes[set->count++] = model;
}

/* Finds the last use of the request's model that ended before that time, and gathers the other
 * models that were used since. NULL if there was none in this run. */
static const struct stretch *find_last_use(const struct survey *survey,
                                           const struct summary_row *row, double before_s,
                                           struct model_set *others)
{
    uint64_t engine = engine_hash(row), model = model_hash(row);
    size_t at = stretches_count_before(&survey->uses, before_s);
    for (size_t searched = 0; at-- > 0 && searched < MAX_SEARCHED_STRETCHES; searched++) {
        const struct stretch *use = &survey->uses.all[at];
        if (use->engine != engine || is_own(use, row))
            continue;
        if (use->model == model)
            return use;
        include_model(others, use->model);
    }
    return NULL;
}

bool survey_find_reload(const struct survey *survey, const struct summary_row *row,
                        struct reload *reload)
{
    if (!survey_had_load(row))
        return false;
    struct model_set others = {0};
    double first_output_s =
        isnan(row->values[MEASURE_TTFT]) ? row->duration_s : row->values[MEASURE_TTFT];
    const struct stretch *last =
        find_last_use(survey, row, row->arrival_s + first_output_s, &others);
    if (!last)
        return false;
    const struct engine *engine = engine_named(row->symptoms.engine);
    const struct engine_run *run = survey_run(survey, row->symptoms.run_id);
    *reload = (struct reload){.idle_s = row->arrival_s - last->end_s, .models = others.count + 1};
    double context_tokens = row->symptoms.of[SYMPTOM_CONTEXT_TOKENS];
    if (engine->idle_unload_s &&
        reload->idle_s >= engine->idle_unload_s(run ? run->settings : NO_TEXT))
        reload->reason = RELOAD_IDLE;
    else if (fabs(context_tokens - last->figure) > 0)
        reload->reason = RELOAD_OTHER_OPTION;
    else if (row->symptoms.flags & SYMPTOM_MODEL_ABSENT)
        reload->reason = others.count ? RELOAD_OTHER_MODEL : RELOAD_IDLE;
    else
        return false; /* an engine can take this long to find a model that is in memory */
    return true;
}

bool survey_has_other_models(const struct survey *survey, const struct summary_row *row)
{
    if (!(row->symptoms.flags & SYMPTOM_LOADS_MODELS))
        return false;
    uint64_t engine = engine_hash(row), model = model_hash(row);
    const struct stretches *uses = &survey->uses;
    size_t first = stretches_first_after(uses, row->arrival_s);
    for (size_t i = first; i < uses->count && i < first + MAX_SEARCHED_STRETCHES; i++) {
        if (uses->all[i].engine == engine && uses->all[i].model != model)
            return true;
    }
    return false;
}

static struct overlap find_overlap(const struct stretches *stretches, const struct summary_row *row,
                                   double start_s, double end_s, double min_figure)
{
    struct overlap overlap = {0};
    if (!stretches->count || !(end_s > start_s))
        return overlap;
    uint64_t engine = engine_hash(row);
    size_t first = stretches_first_after(stretches, start_s);
    double reached_s = start_s;
    for (size_t i = first; i < stretches->count && i < first + MAX_SEARCHED_STRETCHES; i++) {
        const struct stretch *stretch = &stretches->all[i];
        if (stretch->start_s >= end_s)
            break;
        if (stretch->end_s <= start_s || stretch->engine != engine ||
            stretch->figure < min_figure || is_own(stretch, row))
            continue;
        double until_s = fmin(stretch->end_s, end_s);
        overlap.seconds += fmax(until_s - fmax(stretch->start_s, reached_s), 0);
        reached_s = fmax(reached_s, until_s);
        overlap.count++;
        overlap.figure = fmax(overlap.figure, stretch->figure);
        overlap.is_limit_set_by_client |= stretch->has_limit;
    }
    return overlap;
}

struct overlap survey_runaways(const struct survey *survey, const struct summary_row *row,
                               double start_s, double end_s)
{
    return find_overlap(&survey->runaways, row, start_s, end_s, 0);
}

struct overlap survey_prefills(const struct survey *survey, const struct summary_row *row,
                               double start_s, double end_s, double min_tokens)
{
    return find_overlap(&survey->prefills, row, start_s, end_s, min_tokens);
}

bool survey_was_refused_next(const struct survey *survey, const struct summary_row *row)
{
    const struct stretches *refusals = &survey->refusals;
    double end_s = row->arrival_s + row->duration_s;
    uint64_t instance = hash_with(0, row->labels[LABEL_INSTANCE]);
    size_t first = stretches_first_after(refusals, end_s);
    for (size_t i = first; i < refusals->count && i < first + MAX_SEARCHED_STRETCHES; i++) {
        if (refusals->all[i].engine == instance)
            return refusals->all[i].start_s < end_s + refusal_window_s;
    }
    return false;
}

const struct engine_run *survey_run(const struct survey *survey, struct span_id id)
{
    for (size_t i = 0; i < survey->runs.count; i++) {
        const struct engine_run *run = queue_at(&survey->runs, i);
        if (memcmp(&run->id, &id, sizeof(id)) == 0)
            return run;
    }
    return NULL;
}

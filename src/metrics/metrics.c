#include "metrics/metrics.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/queue.h"
#include "histogram.h"
#include "record/measures.h"

enum {
    MAX_MODEL_LABEL_BYTES = 200,
    MAX_LABELS_BYTES = 1024,
    MAX_ERROR_TYPES = 12,
    MAX_ERROR_TYPE_BYTES = 32,
    /* Names that the engine has never accepted get this few labels, apart from the real ones. */
    MAX_UNPROVEN_MODELS = 8,
};

#define OTHER "_OTHER"

#define BUCKETS(...)                             \
    {                                            \
        ARRAY_COUNT(((int64_t[]){__VA_ARGS__})), \
        {                                        \
            __VA_ARGS__                          \
        }                                        \
    }

/* The GenAI conventions' boundaries in microseconds, continued upwards. */
static const struct buckets long_buckets =
    BUCKETS(10000, 20000, 40000, 80000, 160000, 320000, 640000, 1280000, 2560000, 5120000, 10240000,
            20480000, 40960000, 81920000, 163840000, 327680000, 655360000, 1310720000, 2621440000);
static const struct buckets wait_buckets = BUCKETS(
    1000, 5000, 10000, 20000, 40000, 60000, 80000, 100000, 250000, 500000, 750000, 1000000, 2500000,
    5000000, 7500000, 10000000, 20000000, 40000000, 80000000, 160000000, 320000000);
static const struct buckets token_buckets =
    BUCKETS(10000, 25000, 50000, 75000, 100000, 150000, 200000, 300000, 400000, 500000, 750000,
            1000000, 2500000, 5000000, 10000000);

static const struct buckets *buckets_of(enum measure measure)
{
    static const struct buckets *const by_scale[] = {
        [SCALE_TOKEN] = &token_buckets, [SCALE_WAIT] = &wait_buckets, [SCALE_LONG] = &long_buckets};
    return by_scale[measures[measure].metric.scale];
}

struct failed_durations {
    char type[MAX_ERROR_TYPE_BYTES];
    struct histogram histogram;
};

/* A series is never removed, and its labels never change. */
struct series {
    enum request_type type;
    const char *provider;
    char *labels;
    bool is_unproven;

    uint64_t requests[OUTCOME_COUNT][PHASE_COUNT];
    uint64_t verdicts[SLO_VERDICT_COUNT];
    double cache_misses[MISS_REASON_COUNT], missed_tokens[MISS_REASON_COUNT];
    struct histogram figures[MEASURE_COUNT]; /* a total is one with a single bucket */
    size_t failed_count;
    struct failed_durations failed[MAX_ERROR_TYPES];

    size_t model_len;
    char model[MAX_MODEL_LABEL_BYTES];
};

struct metrics {
    pthread_mutex_t lock;
    const struct slo *slo;
    size_t max_models;
    size_t proven_count;
    size_t unproven_count;
    struct queue series;
};

struct metrics *metrics_new(size_t max_models, const struct slo *slo)
{
    struct metrics *metrics = calloc(1, sizeof(*metrics));
    if (!metrics)
        return NULL;
    pthread_mutex_init(&metrics->lock, NULL);
    metrics->max_models = max_models;
    metrics->slo = slo;
    return metrics;
}

void metrics_free(struct metrics *metrics)
{
    if (!metrics)
        return;
    while (metrics->series.count) {
        struct series *series = queue_pop(&metrics->series);
        free(series->labels);
        free(series);
    }
    queue_fini(&metrics->series);
    pthread_mutex_destroy(&metrics->lock);
    free(metrics);
}

static struct series *find_series(struct metrics *metrics, const struct record *record,
                                  struct text model)
{
    for (size_t i = 0; i < metrics->series.count; i++) {
        struct series *series = queue_at(&metrics->series, i);
        if (series->type == record->type &&
            text_equals((struct text){series->model, series->model_len}, model) &&
            strcmp(series->provider, record->provider) == 0)
            return series;
    }
    return NULL;
}

static struct series *add_series(struct metrics *metrics, const struct record *record,
                                 struct text model)
{
    struct buf labels = BUF(MAX_LABELS_BYTES);
    exposition_add_label(&labels, "gen_ai_operation_name",
                         text_of(request_type_names[record->type]));
    exposition_add_label(&labels, "gen_ai_provider_name", text_of(record->provider));
    exposition_add_label(&labels, "gen_ai_request_model", model);
    struct series *series = buf_string(&labels) ? calloc(1, sizeof(*series)) : NULL;
    if (!series || !queue_push(&metrics->series, series)) {
        buf_fini(&labels);
        free(series);
        return NULL;
    }
    series->labels = buf_take(&labels);
    series->type = record->type;
    series->provider = record->provider;
    series->model_len = model.len;
    memcpy(series->model, model.data, model.len);
    return series;
}

/* A name that a label cannot spell exactly could collide with another. */
static bool fits_a_label(struct text model)
{
    if (model.len > MAX_MODEL_LABEL_BYTES)
        return false;
    for (size_t len; model.len; model = text_after(model, len)) {
        len = text_char_len(model);
        if (!len || ((unsigned char)model.data[0] < ' ' && model.data[0] != '\n'))
            return false;
    }
    return true;
}

static struct series *series_for(struct metrics *metrics, const struct record *record)
{
    struct text model = record_model(record).data ? record_model(record) : TEXT("");
    bool proven = record->outcome == OUTCOME_OK || record->first_output_ns;
    bool has_room = proven ? metrics->proven_count < metrics->max_models
                           : metrics->unproven_count < MAX_UNPROVEN_MODELS;
    struct series *series = find_series(metrics, record, model);
    if (series && series->is_unproven && proven && has_room) {
        series->is_unproven = false;
        metrics->unproven_count--;
        metrics->proven_count++;
    }
    if (!series && has_room && fits_a_label(model) &&
        (series = add_series(metrics, record, model))) {
        series->is_unproven = !proven;
        (*(proven ? &metrics->proven_count : &metrics->unproven_count))++;
    }
    if (!series)
        series = find_series(metrics, record, TEXT(OTHER));
    return series ? series : add_series(metrics, record, TEXT(OTHER));
}

static struct histogram *failed_histogram(struct series *series, struct text type)
{
    for (size_t i = 0; i < series->failed_count; i++) {
        if (text_is(type, series->failed[i].type))
            return &series->failed[i].histogram;
    }
    if (series->failed_count == MAX_ERROR_TYPES)
        return &series->failed[MAX_ERROR_TYPES - 1].histogram;
    struct failed_durations *added = &series->failed[series->failed_count++];
    type = series->failed_count == MAX_ERROR_TYPES ? TEXT(OTHER)
                                                   : text_clip(type, sizeof(added->type) - 1);
    memcpy(added->type, type.data, type.len);
    return &added->histogram;
}

static void count_cache_miss(struct series *series, const struct cache_miss *miss)
{
    series->cache_misses[miss->reason]++;
    if (miss->missed_tokens != UNKNOWN)
        series->missed_tokens[miss->reason] += (double)miss->missed_tokens;
}

static void count(struct series *series, const struct record *record)
{
    bool succeeded = record->outcome == OUTCOME_OK;
    series->requests[record->outcome][record->phase]++;
    if (succeeded) /* as in the summary */
        count_cache_miss(series, &record->cache_miss);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        struct histogram *figure = &series->figures[measure];
        int64_t value = measures[measure].metric.name ? measure_of(record, measure) : UNKNOWN;
        if (value == UNKNOWN || !measure_is_sampled(measure, record->generated_nothing))
            continue;
        if (!buckets_of(measure)) {
            figure->counts[0]++;
            figure->sum += (double)value;
        } else if (succeeded) {
            histogram_add(figure, buckets_of(measure), value, record);
        } else if (measure == MEASURE_LATENCY) {
            struct text type = record->error_type.data ? record->error_type
                                                       : text_of(outcome_names[record->outcome]);
            histogram_add(failed_histogram(series, type), buckets_of(measure), value, record);
        }
    }
}

static void count_verdict(struct series *series, const struct slo *slo, const struct record *record)
{
    struct summary_row row;
    summary_row_of_record(&row, record);
    series->verdicts[slo_judge_row(slo, &row)]++;
}

void metrics_add(struct metrics *metrics, const struct record *record)
{
    pthread_mutex_lock(&metrics->lock);
    struct series *series = series_for(metrics, record);
    if (series)
        count(series, record);
    if (series && slo_is_set(metrics->slo))
        count_verdict(series, metrics->slo, record);
    pthread_mutex_unlock(&metrics->lock);
}

/* A copy to render at leisure. The lock is held for one series at a time. */
static struct series *snapshot(struct metrics *metrics, size_t *count)
{
    pthread_mutex_lock(&metrics->lock);
    *count = metrics->series.count;
    pthread_mutex_unlock(&metrics->lock);
    struct series *copies = reallocarray(NULL, *count + 1, sizeof(*copies));
    for (size_t i = 0; copies && i < *count; i++) {
        pthread_mutex_lock(&metrics->lock);
        copies[i] = *(struct series *)queue_at(&metrics->series, i);
        pthread_mutex_unlock(&metrics->lock);
    }
    return copies;
}

static void with_label(struct buf *labels, const char *base, const char *name, const char *value)
{
    buf_clear(labels);
    buf_puts(labels, base);
    exposition_add_label(labels, name, text_of(value));
}

static void expose_failures(struct exposition *exposition, const struct series *series)
{
    struct buf labels = BUF(MAX_LABELS_BYTES);
    for (size_t i = 0; i < series->failed_count; i++) {
        with_label(&labels, series->labels, "error_type", series->failed[i].type);
        if (buf_string(&labels))
            histogram_expose(&series->failed[i].histogram, buckets_of(MEASURE_LATENCY), exposition,
                             measures[MEASURE_LATENCY].metric.name, labels.data);
    }
    buf_fini(&labels);
}

static void expose_endings(struct exposition *exposition, const struct series *series)
{
    struct buf labels = BUF(MAX_LABELS_BYTES);
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        /* Zeros too: rate() cannot see the first count of a series that it has never seen. */
        for (enum phase phase = 0; phase < (outcome == OUTCOME_OK ? 1 : PHASE_COUNT); phase++) {
            if (outcome == OUTCOME_CANCELLED && phase == PHASE_NONE)
                continue;
            with_label(&labels, series->labels, "outcome", outcome_names[outcome]);
            exposition_add_label(&labels, "phase", text_of(phase ? phase_names[phase] : "none"));
            if (buf_string(&labels))
                exposition_sample(exposition, "tracecar_requests_total", labels.data,
                                  (double)series->requests[outcome][phase]);
        }
    }
    buf_fini(&labels);
}

static void expose_by_reason(struct exposition *exposition, const char *name,
                             const struct series *series, const double *values)
{
    struct buf labels = BUF(MAX_LABELS_BYTES);
    bool has_prompts = series->type == REQUEST_CHAT || series->type == REQUEST_TEXT_COMPLETION;
    for (enum miss_reason reason = MISS_NONE + 1; has_prompts && reason < MISS_REASON_COUNT;
         reason++) {
        with_label(&labels, series->labels, "reason", miss_reason_names[reason]);
        if (buf_string(&labels))
            exposition_sample(exposition, name, labels.data, values[reason]);
    }
    buf_fini(&labels);
}

static void expose_cache_misses(struct exposition *exposition, const struct series *all,
                                size_t count)
{
    const char *misses = "tracecar_cache_misses_total",
               *tokens = "tracecar_cache_missed_tokens_total";
    exposition_family(exposition, misses, "counter",
                      "Successful requests that missed the prefix cache, by reason.");
    for (size_t i = 0; i < count; i++)
        expose_by_reason(exposition, misses, &all[i], all[i].cache_misses);
    exposition_family(exposition, tokens, "counter",
                      "At most this many prompt tokens were computed again.");
    for (size_t i = 0; i < count; i++)
        expose_by_reason(exposition, tokens, &all[i], all[i].missed_tokens);
}

static void expose_slo(struct exposition *exposition, const struct slo *slo,
                       const struct series *all, size_t count)
{
    const char *requests = "tracecar_slo_requests_total", *bounds = "tracecar_slo_bound_seconds";
    struct buf labels = BUF(MAX_LABELS_BYTES);
    exposition_family(exposition, requests, "counter",
                      "Inference requests, by whether they met --slo.");
    for (size_t i = 0; i < count; i++) {
        for (enum slo_verdict verdict = 0; verdict < SLO_VERDICT_COUNT; verdict++) {
            with_label(&labels, all[i].labels, "result", slo_verdict_names[verdict]);
            if (buf_string(&labels))
                exposition_sample(exposition, requests, labels.data,
                                  (double)all[i].verdicts[verdict]);
        }
    }
    exposition_family(exposition, bounds, "gauge", "The bounds of --slo.");
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        with_label(&labels, "", "figure", slo_figure_names[figure]);
        if (slo->bounds_s[figure] && buf_string(&labels))
            exposition_sample(exposition, bounds, labels.data, slo->bounds_s[figure]);
    }
    buf_fini(&labels);
}

static void expose_measure(struct exposition *exposition, enum measure measure,
                           const struct series *all, size_t count)
{
    const char *name = measures[measure].metric.name;
    const struct buckets *buckets = buckets_of(measure);
    exposition_family(exposition, name, buckets ? "histogram" : "counter",
                      measures[measure].metric.help);
    for (size_t i = 0; i < count; i++) {
        const struct histogram *figure = &all[i].figures[measure];
        if (buckets)
            histogram_expose(figure, buckets, exposition, name, all[i].labels);
        else if (figure->counts[0])
            exposition_sample(exposition, name, all[i].labels, figure->sum);
        if (measure == MEASURE_LATENCY)
            expose_failures(exposition, &all[i]);
    }
}

bool metrics_expose(struct metrics *metrics, struct exposition *exposition)
{
    size_t count;
    struct series *all = snapshot(metrics, &count);
    if (!all)
        return false;
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        if (measures[measure].metric.name)
            expose_measure(exposition, measure, all, count);
    }
    exposition_family(exposition, "tracecar_requests_total", "counter",
                      "Inference requests, by how they ended and in which phase.");
    for (size_t i = 0; i < count; i++)
        expose_endings(exposition, &all[i]);
    expose_cache_misses(exposition, all, count);
    if (slo_is_set(metrics->slo))
        expose_slo(exposition, metrics->slo, all, count);
    free(all);
    return true;
}

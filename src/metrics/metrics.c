#include "metrics/metrics.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/queue.h"
#include "model_metrics.h"

enum {
    /* Names that the engine has never accepted have a small limit of their own, so that wrong names
     * cannot use up --max-model-labels. */
    MAX_UNACCEPTED_MODELS = 8,
};

struct metrics {
    pthread_mutex_t lock;
    const struct slo *slo;
    size_t max_models;
    size_t accepted_count;
    size_t unaccepted_count;
    struct queue series; /* of struct model_metrics */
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
        struct model_metrics *series = queue_pop(&metrics->series);
        free(series->labels);
        free(series);
    }
    queue_fini(&metrics->series);
    pthread_mutex_destroy(&metrics->lock);
    free(metrics);
}

static struct model_metrics *find_series(struct metrics *metrics, const struct record *record,
                                         struct text model)
{
    for (size_t i = 0; i < metrics->series.count; i++) {
        struct model_metrics *series = queue_at(&metrics->series, i);
        if (series->type == record->type &&
            text_equals((struct text){series->model, series->model_len}, model) &&
            strcmp(series->provider, record->provider) == 0)
            return series;
    }
    return NULL;
}

static struct model_metrics *add_series(struct metrics *metrics, const struct record *record,
                                        struct text model)
{
    struct buf labels = BUF(MAX_LABELS_BYTES);
    exposition_add_label(&labels, "gen_ai_operation_name",
                         text_of(request_type_names[record->type]));
    exposition_add_label(&labels, "gen_ai_provider_name", text_of(record->provider));
    exposition_add_label(&labels, "gen_ai_request_model", model);
    struct model_metrics *series = buf_string(&labels) ? calloc(1, sizeof(*series)) : NULL;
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

/* NULL if the limits leave the model no label of its own, or memory ran out. */
static struct model_metrics *own_series(struct metrics *metrics, const struct record *record)
{
    struct text model = record_model(record).data ? record_model(record) : TEXT("");
    bool is_accepted = record->outcome == OUTCOME_OK || record->first_output_ns;
    size_t *used = is_accepted ? &metrics->accepted_count : &metrics->unaccepted_count;
    bool has_room = *used < (is_accepted ? metrics->max_models : MAX_UNACCEPTED_MODELS);
    struct model_metrics *series = find_series(metrics, record, model);
    if (series) {
        if (series->is_unaccepted && is_accepted && has_room) {
            series->is_unaccepted = false;
            metrics->unaccepted_count--;
            metrics->accepted_count++;
        }
        return series;
    }
    if (!has_room || !fits_a_label(model))
        return NULL;
    series = add_series(metrics, record, model);
    if (series) {
        series->is_unaccepted = !is_accepted;
        ++*used;
    }
    return series;
}

static struct model_metrics *series_for(struct metrics *metrics, const struct record *record)
{
    struct model_metrics *series = own_series(metrics, record);
    if (!series)
        series = find_series(metrics, record, TEXT(OTHER));
    if (!series)
        series = add_series(metrics, record, TEXT(OTHER));
    return series;
}

void metrics_add(struct metrics *metrics, const struct record *record)
{
    pthread_mutex_lock(&metrics->lock);
    struct model_metrics *series = series_for(metrics, record);
    if (series)
        model_metrics_count(series, record, metrics->slo);
    pthread_mutex_unlock(&metrics->lock);
}

/* A copy, so that a scrape does not hold the lock while it formats. The lock is taken for one
 * model at a time, and so delays a request only briefly. */
static struct model_metrics *snapshot(struct metrics *metrics, size_t *count)
{
    pthread_mutex_lock(&metrics->lock);
    *count = metrics->series.count;
    pthread_mutex_unlock(&metrics->lock);
    struct model_metrics *copies = reallocarray(NULL, *count + 1, sizeof(*copies));
    for (size_t i = 0; copies && i < *count; i++) {
        pthread_mutex_lock(&metrics->lock);
        copies[i] = *(struct model_metrics *)queue_at(&metrics->series, i);
        pthread_mutex_unlock(&metrics->lock);
    }
    return copies;
}

bool metrics_expose(struct metrics *metrics, struct exposition *exposition)
{
    size_t count;
    struct model_metrics *all = snapshot(metrics, &count);
    if (!all)
        return false;
    model_metrics_expose(exposition, all, count, metrics->slo);
    free(all);
    return true;
}

#include "model_metrics.h"

#include <stdio.h>

#include "analysis/causes/diagnosis.h"

static struct histogram *failed_histogram(struct model_metrics *model, struct text type)
{
    for (size_t i = 0; i < model->failed_count; i++) {
        if (text_is(type, model->failed[i].type))
            return &model->failed[i].histogram;
    }
    if (model->failed_count == MAX_ERROR_TYPES)
        return &model->failed[MAX_ERROR_TYPES - 1].histogram;
    struct failed_durations *added = &model->failed[model->failed_count++];
    type = model->failed_count == MAX_ERROR_TYPES ? TEXT(OTHER)
                                                  : text_clip(type, sizeof(added->type) - 1);
    memcpy(added->type, type.data, type.len);
    return &added->histogram;
}

static void count_cache_miss(struct model_metrics *model, const struct cache_miss *miss)
{
    if (!miss_is_avoidable(miss->reason, miss->detail))
        return;
    model->cache_misses[miss->reason]++;
    if (miss->missed_tokens != UNKNOWN)
        model->missed_tokens[miss->reason] += (double)miss->missed_tokens;
}

static void count_measures(struct model_metrics *model, const struct record *record)
{
    bool succeeded = record->outcome == OUTCOME_OK;
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        struct histogram *figure = &model->figures[measure];
        int64_t value = measures[measure].metric.name ? measure_of(record, measure) : UNKNOWN;
        if (value == UNKNOWN || !measure_is_sampled(measure, record->generated_nothing))
            continue;
        if (!histogram_buckets_of(measure)) {
            figure->counts[0]++;
            figure->sum += (double)value;
        } else if (succeeded) {
            histogram_add(figure, histogram_buckets_of(measure), value, record);
        } else if (measure == MEASURE_LATENCY) {
            struct text type = record->error_type.data ? record->error_type
                                                       : text_of(outcome_names[record->outcome]);
            histogram_add(failed_histogram(model, type), histogram_buckets_of(measure), value,
                          record);
        }
    }
}

static void count_causes(struct model_metrics *model, const struct summary_row *row)
{
    struct troubles troubles;
    diagnose(&troubles, row, NULL);
    unsigned seen = 0;
    for (size_t i = 0; i < troubles.count; i++) {
        enum cause cause = troubles.all[i].cause;
        model->causes[cause] += !(seen & 1u << cause);
        seen |= 1u << cause;
    }
}

void model_metrics_count(struct model_metrics *model, const struct record *record,
                         const struct slo *slo)
{
    model->requests[record->outcome][record->phase]++;
    count_measures(model, record);
    if (record->outcome == OUTCOME_OK) /* as in the summary */
        count_cache_miss(model, &record->cache_miss);
    struct summary_row row;
    summary_row_of_record(&row, record);
    count_causes(model, &row);
    if (slo_is_set(slo))
        model->verdicts[slo_judge_row(slo, &row)]++;
}

static void with_label(struct buf *labels, const char *base, const char *name, const char *value)
{
    buf_clear(labels);
    buf_puts(labels, base);
    exposition_add_label(labels, name, text_of(value));
}

static void expose_failures(struct exposition *exposition, const struct model_metrics *model)
{
    struct buf labels = BUF(MAX_LABELS_BYTES);
    for (size_t i = 0; i < model->failed_count; i++) {
        with_label(&labels, model->labels, "error_type", model->failed[i].type);
        if (buf_string(&labels))
            histogram_expose(&model->failed[i].histogram, histogram_buckets_of(MEASURE_LATENCY),
                             exposition, measures[MEASURE_LATENCY].metric.name, labels.data);
    }
    buf_fini(&labels);
}

static void expose_endings(struct exposition *exposition, const struct model_metrics *model)
{
    struct buf labels = BUF(MAX_LABELS_BYTES);
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        /* Zeros are written too, or rate() would miss the first count of each series. */
        for (enum phase phase = 0; phase < (outcome == OUTCOME_OK ? 1 : PHASE_COUNT); phase++) {
            if (outcome == OUTCOME_CANCELLED && phase == PHASE_NONE)
                continue;
            with_label(&labels, model->labels, "outcome", outcome_names[outcome]);
            exposition_add_label(&labels, "phase", text_of(phase ? phase_names[phase] : "none"));
            if (buf_string(&labels))
                exposition_sample(exposition, "tracecar_requests_total", labels.data,
                                  (double)model->requests[outcome][phase]);
        }
    }
    buf_fini(&labels);
}

static void expose_by_reason(struct exposition *exposition, const char *name,
                             const struct model_metrics *model, const double *values)
{
    struct buf labels = BUF(MAX_LABELS_BYTES);
    bool has_prompts = model->type == REQUEST_CHAT || model->type == REQUEST_TEXT_COMPLETION;
    for (enum miss_reason reason = MISS_NONE + 1; has_prompts && reason < MISS_REASON_COUNT;
         reason++) {
        with_label(&labels, model->labels, "reason", miss_reason_names[reason]);
        if (buf_string(&labels))
            exposition_sample(exposition, name, labels.data, values[reason]);
    }
    buf_fini(&labels);
}

static void expose_cache_misses(struct exposition *exposition, const struct model_metrics *all,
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

/* The causes that only several requests can show are never counted here, so they have no series. */
static void expose_causes(struct exposition *exposition, const struct model_metrics *all,
                          size_t count)
{
    const char *name = "tracecar_cause_requests_total";
    exposition_family(exposition, name, "counter",
                      "Requests whose own record shows this cause of trouble.");
    for (enum cause cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++) {
        if (cause == CAUSE_LONG_PREFILL || cause == CAUSE_RUNAWAY || cause == CAUSE_MODEL_LOAD)
            continue;
        if (cause == CAUSE_CACHE_MISS && exposition->is_for_stranger)
            continue;
        uint64_t total = 0;
        for (size_t i = 0; i < count; i++)
            total += all[i].causes[cause];
        char label[64];
        snprintf(label, sizeof(label), "cause=\"%s\"", cause_names[cause]);
        exposition_sample(exposition, name, label, (double)total);
    }
}

static void expose_slo(struct exposition *exposition, const struct slo *slo,
                       const struct model_metrics *all, size_t count)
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
                           const struct model_metrics *all, size_t count)
{
    const char *name = measures[measure].metric.name;
    const struct histogram_buckets *buckets = histogram_buckets_of(measure);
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

void model_metrics_expose(struct exposition *exposition, const struct model_metrics *all,
                          size_t count, const struct slo *slo)
{
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        if (measures[measure].metric.name)
            expose_measure(exposition, measure, all, count);
    }
    exposition_family(exposition, "tracecar_requests_total", "counter",
                      "Inference requests, by how they ended and in which phase.");
    for (size_t i = 0; i < count; i++)
        expose_endings(exposition, &all[i]);
    expose_causes(exposition, all, count);
    /* A miss is counted when a prompt resembles anyone's earlier one, whatever its cache_salt. */
    if (!exposition->is_for_stranger)
        expose_cache_misses(exposition, all, count);
    if (slo_is_set(slo))
        expose_slo(exposition, slo, all, count);
}

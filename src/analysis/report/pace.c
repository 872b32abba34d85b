#include "pace.h"

#include "analysis/causes/interval.h"

enum {
    MIN_USUAL_REQUESTS = 5, /* at one load */
    MIN_WEIGHT = 8,         /* as of 16 requests against 16, or 10 against 40 */
};

static const double min_factor = 1.5;
static const double min_sure_factor = 1.25; /* beyond what chance, lengths and load could explain */
static const double standard_errors = 3.5;
static const double min_lost_share = 0.2;

unsigned pace_of_row(struct pace *pace, const struct summary_row *row)
{
    const double *values = row->values;
    double queue_s = fmax(values[MEASURE_QUEUE], 0), input = fmax(row->input_tokens, 0);
    double output = fmax(row->symptoms.of[SYMPTOM_PRODUCED], 0);
    double times[SLO_FIGURE_COUNT] = {[SLO_TTFT] = values[MEASURE_TTFT] - queue_s,
                                      [SLO_TPOT] = values[MEASURE_TPOT],
                                      [SLO_LATENCY] = values[MEASURE_LATENCY] - queue_s};
    *pace = (struct pace){.requests = 1, .duration_s = fmax(row->duration_s, 0)};
    pace->log_sizes[PACE_CONCURRENCY] = log(row->concurrency);
    pace->log_sizes[PACE_INPUT] = log(input + 1);
    pace->log_sizes[PACE_COMPUTED] =
        log(fmax(input - fmax(values[MEASURE_CACHED_TOKENS], 0), 0) + 1);
    pace->log_sizes[PACE_OUTPUT] = log(output + 1);
    unsigned figures = 0;
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        if (!(times[figure] > 0) || (figure != SLO_TPOT && isnan(row->input_tokens)))
            continue;
        double logarithm = log(times[figure]);
        double steps = figure == SLO_TPOT ? fmax(output - 1, 0) : 1;
        pace->times[figure] =
            (struct pace_time){logarithm, logarithm * logarithm, times[figure] * steps};
        figures |= 1u << figure;
    }
    return figures;
}

void pace_add(struct pace *sum, const struct pace *pace, double sign)
{
    sum->requests += sign * pace->requests;
    sum->duration_s += sign * pace->duration_s;
    for (enum pace_size size = 0; size < PACE_SIZE_COUNT; size++)
        sum->log_sizes[size] += sign * pace->log_sizes[size];
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        sum->times[figure].logs += sign * pace->times[figure].logs;
        sum->times[figure].squared_logs += sign * pace->times[figure].squared_logs;
        sum->times[figure].seconds += sign * pace->times[figure].seconds;
    }
}

/* The logarithm of how much longer the figure could be for those rises in the sizes alone. A longer
 * context slows each token too, but by less than in proportion. */
static double allowed_rise(const double rises[PACE_SIZE_COUNT], enum slo_figure figure)
{
    double by_length = fmax(rises[PACE_INPUT], rises[PACE_COMPUTED]);
    if (figure != SLO_TTFT)
        by_length = fmax(by_length, rises[PACE_OUTPUT]);
    if (figure == SLO_TPOT)
        by_length /= 2;
    return fmax(by_length, 0) + fmax(rises[PACE_CONCURRENCY], 0);
}

static double squared_deviations(const struct pace *pace, enum slo_figure figure)
{
    const struct pace_time *time = &pace->times[figure];
    return fmax(time->squared_logs - time->logs * time->logs / pace->requests, 0);
}

struct pace_change pace_compare(const struct pace_by_load *judged, const struct pace_by_load *usual,
                                enum slo_figure figure)
{
    double weights = 0, typical = 0, rise = 0, variance = 0, size_rises[PACE_SIZE_COUNT] = {0};
    struct pace all = {0};
    for (size_t band = 0; band < PACE_LOAD_BANDS; band++) {
        const struct pace *a = &judged->bands[band], *b = &usual->bands[band];
        pace_add(&all, a, 1);
        if (a->requests < 1 || b->requests < MIN_USUAL_REQUESTS)
            continue;
        double both = a->requests + b->requests, weight = a->requests * b->requests / both;
        double mean = a->times[figure].logs / a->requests;
        weights += weight;
        typical += weight * mean;
        rise += weight * (mean - b->times[figure].logs / b->requests);
        variance +=
            weight * (squared_deviations(a, figure) + squared_deviations(b, figure)) / (both - 2);
        for (enum pace_size size = 0; size < PACE_SIZE_COUNT; size++)
            size_rises[size] +=
                weight * (a->log_sizes[size] / a->requests - b->log_sizes[size] / b->requests);
    }
    if (weights < MIN_WEIGHT)
        return (struct pace_change){0};
    double doubt = allowed_rise(size_rises, figure) + standard_errors * sqrt(variance);
    double factor = exp(rise / weights), sure_factor = exp((rise - doubt) / weights);
    struct pace_change change = {.typical_s = exp(typical / weights),
                                 .usual_s = exp((typical - rise) / weights),
                                 .lost_s = all.times[figure].seconds * (1 - 1 / factor)};
    change.is_slower = factor >= min_factor && sure_factor >= min_sure_factor &&
                       change.lost_s >= notable_s * all.requests &&
                       change.lost_s >= min_lost_share * all.duration_s;
    return change;
}

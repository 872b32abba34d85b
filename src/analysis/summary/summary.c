#include "analysis/summary/summary.h"

#include "base/emit.h"

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : NAN;
}

void summary_fini(struct summary *summary)
{
    miss_summary_fini(&summary->misses);
    summary->misses = (struct miss_summary){0};
}

struct rates summary_rates(const struct summary *summary, double seconds)
{
    int64_t successes = summary->requests - summary->errors;
    if (summary->untimed)
        return (struct rates){NAN, NAN, NAN};
    bool is_judged = !successes || summary->verdicts[SLO_UNKNOWN] < successes;
    return (struct rates){
        ratio((double)successes, seconds),
        ratio(successes ? summary->output_tokens : 0, seconds),
        slo_is_set(&summary->slo) && is_judged ? ratio((double)summary->verdicts[SLO_MET], seconds)
                                               : NAN,
    };
}

double summary_mean_in_flight(const struct summary *summary)
{
    return summary->untimed ? NAN : ratio(summary->busy_s, summary_duration_s(summary));
}

double summary_met_ratio(const struct summary *summary)
{
    const int64_t *verdicts = summary->verdicts;
    return ratio((double)verdicts[SLO_MET], (double)(verdicts[SLO_MET] + verdicts[SLO_MISSED]));
}

static void write_stats(struct buf *out, const struct stats *stats)
{
    buf_puts(out, stats->count ? "{" : "null");
    if (stats->count) {
        emit_count(emit_key(out, "count"), (int64_t)stats->count);
        for (enum statistic statistic = 0; statistic < STAT_COUNT; statistic++)
            emit_double(emit_key(out, statistic_names[statistic]), stats->of[statistic]);
        buf_putc(out, '}');
    }
}

static void write_slo(struct buf *out, const struct summary *summary, double goodput_per_s)
{
    buf_putc(out, '{');
    for (enum slo_verdict verdict = 0; verdict < SLO_VERDICT_COUNT; verdict++)
        emit_count(emit_key(out, slo_verdict_names[verdict]), summary->verdicts[verdict]);
    emit_double(emit_key(out, "met_ratio"), summary_met_ratio(summary));
    emit_double(emit_key(out, "goodput_per_s"), goodput_per_s);
    buf_putc(out, '}');
}

void summary_write_members(struct buf *out, const struct summary *summary)
{
    struct rates rates = summary_rates(summary, summary_duration_s(summary));
    emit_count(emit_key(out, "request_count"), summary->requests);
    emit_count(emit_key(out, "success_count"), summary->requests - summary->errors);
    emit_count(emit_key(out, "error_count"), summary->errors);
    emit_count(emit_key(out, "cancelled_count"), summary->cancelled);
    emit_double(emit_key(out, "duration_s"), summary_duration_s(summary));
    emit_double(emit_key(out, "requests_per_s"), rates.requests_per_s);
    emit_double(emit_key(out, "output_tokens_per_s"), rates.output_tokens_per_s);
    emit_double(emit_key(out, "mean_in_flight"), summary_mean_in_flight(summary));
    emit_double(emit_key(out, "mean_concurrency"), summary->mean_concurrency);
    emit_double(emit_key(out, "max_concurrency"), summary->max_concurrency);
    if (slo_is_set(&summary->slo)) {
        write_slo(emit_key(out, "slo"), summary, rates.goodput_per_s);
        slo_write_bounds(emit_key(out, "slo_bounds"), &summary->slo);
        enum slo_verdict verdict =
            slo_judge_counts(summary->verdicts[SLO_MET], summary->verdicts[SLO_MISSED]);
        emit_string(emit_key(out, "slo_verdict"), text_of(slo_verdict_names[verdict]));
    }
    emit_double(emit_key(out, "total_input_tokens"), summary->input_tokens);
    emit_double(emit_key(out, "total_output_tokens"), summary->output_tokens);
    emit_double(emit_key(out, "total_cached_tokens"), summary->cached_tokens);
    emit_count(emit_key(out, "cache_hit_request_count"), summary->cache_hits);
    emit_double(emit_key(out, "prefix_cache_hit_ratio"), summary->hit_ratio);
    miss_summary_write_members(out, &summary->misses);
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        write_stats(emit_key(out, measures[measure].summary_key), &summary->stats[measure]);
}

#include "analysis/summary/slo.h"

#include <math.h>

#include "base/emit.h"
#include "base/quantity.h"

const char *const slo_figure_names[] = {"ttft", "tpot", "latency"};
const char *const slo_figure_titles[] = {"TTFT", "TPOT", "latency"};
const char *const slo_verdict_names[] = {"met", "missed", "unknown"};
const enum measure slo_measures[] = {MEASURE_TTFT, MEASURE_TPOT, MEASURE_LATENCY};

#define WRONG(why) why "; write any of " SLO_EXAMPLE

/* The sign between a name and its bound may be =, :, < or <=. */
static const char *parse_bound(struct slo *slo, struct text item)
{
    size_t name_len = 0;
    while (name_len < item.len && !strchr("=:<", item.data[name_len]))
        name_len++;
    struct text name = text_trim((struct text){item.data, name_len});
    struct text bound = text_after(item, name_len);
    if (!bound.len)
        return WRONG("has a part that is not NAME=TIME");
    bound = text_trim(text_after(bound, text_starts_with(bound, TEXT("<=")) ? 2 : 1));

    enum slo_figure figure = 0;
    while (figure < SLO_FIGURE_COUNT && !text_is_nocase(name, slo_figure_names[figure]))
        figure++;
    double ns;
    if (figure == SLO_FIGURE_COUNT)
        return WRONG("names something other than ttft, tpot or latency");
    if (slo->bounds_s[figure])
        return WRONG("bounds one figure twice");
    if (!quantity_parse(bound, quantity_time_units, &ns))
        return WRONG("has a bound that is not a time with a unit");
    if (ns < 1 || ns > 1e16)
        return WRONG("has a bound that is zero or over 100 days");
    slo->bounds_s[figure] = seconds_of(llround(ns));
    return NULL;
}

const char *slo_parse(struct slo *slo, struct text spec)
{
    *slo = (struct slo){0};
    while (spec.data) {
        struct text item = text_trim(text_split(&spec, ','));
        const char *problem = item.len ? parse_bound(slo, item) : NULL;
        if (problem)
            return problem;
    }
    return slo_is_set(slo) ? NULL : WRONG("has no bound");
}

bool slo_is_set(const struct slo *slo)
{
    return slo->bounds_s[SLO_TTFT] || slo->bounds_s[SLO_TPOT] || slo->bounds_s[SLO_LATENCY];
}

bool slo_figure_is_over(const struct slo *slo, const struct summary_row *row,
                        enum slo_figure figure)
{
    return slo->bounds_s[figure] && row->values[slo_measures[figure]] > slo->bounds_s[figure];
}

bool slo_row_is_slow(const struct slo *slo, const struct summary_row *row)
{
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        if (slo_figure_is_over(slo, row, figure))
            return true;
    }
    return false;
}

enum slo_verdict slo_judge_row(const struct slo *slo, const struct summary_row *row)
{
    if (row->failed || slo_row_is_slow(slo, row))
        return SLO_MISSED;
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        if (slo->bounds_s[figure] && isnan(row->values[slo_measures[figure]]))
            return SLO_UNKNOWN;
    }
    return SLO_MET;
}

enum slo_verdict slo_judge_counts(int64_t met, int64_t missed)
{
    if (met + missed == 0)
        return SLO_UNKNOWN;
    return (double)met / (double)(met + missed) >= SLO_TARGET ? SLO_MET : SLO_MISSED;
}

void slo_write_bounds(struct buf *out, const struct slo *slo)
{
    buf_putc(out, '{');
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++)
        emit_double(emit_key(out, measures[slo_measures[figure]].member.key),
                    slo->bounds_s[figure] ? slo->bounds_s[figure] : NAN);
    buf_putc(out, '}');
}

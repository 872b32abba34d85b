/* Service-level objectives: bounds on a request's times, and whether it kept to them. Every verdict
 * comes from here, and from a request's summary row, so that the metrics, the summary, --keep and
 * the viewer cannot disagree. */
#pragma once

#include "analysis/summary/summary_row.h"

#define SLO_EXAMPLE "ttft=500ms,tpot=50ms,latency=30s"

/* Many requests together meet the SLO when this share of them do. */
#define SLO_TARGET 0.95

enum slo_figure {
    SLO_TTFT,
    SLO_TPOT,
    SLO_LATENCY,
    SLO_FIGURE_COUNT,
};

/* A zeroed one has no bounds. */
struct slo {
    double bounds_s[SLO_FIGURE_COUNT]; /* 0 for a figure that has no bound */
};

enum slo_verdict {
    SLO_MET,
    SLO_MISSED,
    SLO_UNKNOWN,
    SLO_VERDICT_COUNT,
};

extern const char *const slo_figure_names[SLO_FIGURE_COUNT];
extern const char *const slo_figure_titles[SLO_FIGURE_COUNT]; /* for people */
extern const enum measure slo_measures[SLO_FIGURE_COUNT];
extern const char *const slo_verdict_names[SLO_VERDICT_COUNT];

/* Returns NULL, or the end of an error message that starts by quoting `spec`. */
MUST_CHECK const char *slo_parse(struct slo *slo, struct text spec);
bool slo_is_set(const struct slo *slo);

/* A request that did not succeed has missed. A successful one has missed if a figure that it has
 * is over its bound, and is otherwise unknown if it lacks one. */
enum slo_verdict slo_judge_row(const struct slo *slo, const struct summary_row *row);
/* The verdict on many requests, by SLO_TARGET. It is unknown if none of them could be judged. */
enum slo_verdict slo_judge_counts(int64_t met, int64_t missed);

/* These two look only at the times, and not at how the request ended. */
bool slo_figure_is_over(const struct slo *slo, const struct summary_row *row,
                        enum slo_figure figure);
bool slo_row_is_slow(const struct slo *slo, const struct summary_row *row);

/* An object with `ttft_s`, `tpot_s` and `latency_s`, each null if it has no bound. */
void slo_write_bounds(struct buf *out, const struct slo *slo);

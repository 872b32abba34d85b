/* Service-level objectives: bounds on a request's times, and whether it kept to them. */
#pragma once

#include "analysis/summary/summary_row.h"

#define SLO_EXAMPLE "ttft=500ms,tpot=50ms,latency=30s"

enum slo_figure {
    SLO_TTFT,
    SLO_TPOT,
    SLO_LATENCY,
    SLO_FIGURE_COUNT,
};

/* Zeroed, there is none. */
struct slo {
    double bounds_s[SLO_FIGURE_COUNT]; /* 0 where it sets none */
};

enum slo_verdict {
    SLO_MET,
    SLO_MISSED,
    SLO_UNKNOWN,
    SLO_VERDICT_COUNT,
};

extern const char *const slo_figure_names[SLO_FIGURE_COUNT];
extern const enum measure slo_measures[SLO_FIGURE_COUNT];
extern const char *const slo_verdict_names[SLO_VERDICT_COUNT];

/* Returns NULL, or what is wrong with an example of what is right, to follow the quoted `spec`. */
MUST_CHECK const char *slo_parse(struct slo *slo, struct text spec);
bool slo_is_set(const struct slo *slo);

/* A request that did not succeed has missed. A successful one has missed if a figure that it has
 * is over its bound, and is otherwise unknown if it lacks one. */
enum slo_verdict slo_judge_row(const struct slo *slo, const struct summary_row *row);
enum slo_verdict slo_judge_record(const struct slo *slo, const struct record *record);
/* Whether a figure is over its bound, however the request ended. */
bool slo_record_is_slow(const struct slo *slo, const struct record *record);

/* An object with `ttft_s`, `tpot_s` and `latency_s`, each null if it has no bound. */
void slo_write_bounds(struct buf *out, const struct slo *slo);

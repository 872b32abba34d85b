/* Sums of the logarithms of requests' times and lengths. Unlike medians they can be added and taken
 * from each other, so that any stretch of time can be compared with the rest. */
#pragma once

#include "analysis/summary/slo.h"

enum {
    PACE_LOAD_BANDS = 16,
};

enum pace_size {
    PACE_CONCURRENCY,
    PACE_INPUT,
    PACE_COMPUTED, /* the part of the input that was not cached */
    PACE_OUTPUT,
    PACE_SIZE_COUNT,
};

struct pace {
    double requests;
    double log_sizes[PACE_SIZE_COUNT];
    struct pace_time {
        double logs, squared_logs;
        double seconds; /* of the phase that the figure is about */
    } times[SLO_FIGURE_COUNT];
    double duration_s;
};

struct pace_by_load {
    struct pace bands[PACE_LOAD_BANDS];
};

struct pace_change {
    bool is_slower; /* clearly, and by enough to matter */
    double typical_s, usual_s;
    double lost_s;
};

/* Returns a bit for each figure that the request has and that its lengths let one judge. */
unsigned pace_of_row(struct pace *pace, const struct summary_row *row);
/* `sign` is 1, or -1 to take it away. */
void pace_add(struct pace *sum, const struct pace *pace, double sign);
/* Only the loads that both have are compared. */
struct pace_change pace_compare(const struct pace_by_load *judged, const struct pace_by_load *usual,
                                enum slo_figure figure);

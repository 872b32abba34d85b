/* Finds a spell or a replica whose requests were slower as a whole, though too slightly for any one
 * of them to show it. Requests are compared only with those of the same kind at the same load. Its
 * memory is bounded, and the rows may come in any order. */
#pragma once

#include "analysis/summary/slo.h"

enum {
    MAX_SLOWDOWNS = 8,
    MAX_SLOWDOWN_INSTANCE_BYTES = 96,
};

enum slowdown_kind {
    SLOWDOWN_NONE,
    SLOWDOWN_SPELL,
    SLOWDOWN_REPLICA,
};

struct slowdown {
    size_t engine; /* as it was given with the rows */
    enum slowdown_kind kind;
    const char *faster_instance; /* that a replica is compared with; the slowdowns own it */
    enum slo_figure figure;
    double typical_s, usual_s; /* geometric means of the figure, at the same loads */
    double start_s, end_s;
    int64_t requests;
    double seconds, touched_s; /* that its requests lost, and that they took */
    int64_t blamed;            /* those of them that came with a `blamed_s` */
    double blamed_s;
    struct span_id example;
};

struct slowdown_sample {
    const struct summary_row *row;
    bool is_context;    /* it is only compared with, and counts in no slowdown */
    size_t engine;      /* unless it is context */
    unsigned load_band; /* from survey_peak_band */
    double blamed_s;    /* what the request, judged alone, lost for no known reason */
};

/* NULL if memory ran out. */
struct slowdowns *slowdowns_new(void);
/* Accepts NULL. */
void slowdowns_free(struct slowdowns *slowdowns);
/* Takes a successful request that no known cause delayed. False if memory ran out. */
MUST_CHECK bool slowdowns_add(struct slowdowns *slowdowns, const struct slowdown_sample *sample);
/* Gives those that cost the most, and returns how many. Nothing can be added afterwards. */
size_t slowdowns_find(struct slowdowns *slowdowns, struct slowdown found[MAX_SLOWDOWNS]);
/* The kind of slowdown, if any, in which the request was found. */
enum slowdown_kind slowdowns_kind_of(const struct slowdowns *slowdowns,
                                     const struct summary_row *row);

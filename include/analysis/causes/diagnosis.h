/* The causes of one request's troubles. The explanation, the report, the status and the metrics all
 * get them from here. */
#pragma once

#include "analysis/causes/survey.h"
#include "engines/cure.h"

/* The part of a request that a cause harmed. */
enum harmed {
    HARMED_ANSWER,
    HARMED_LOAD,
    HARMED_WAIT,
    HARMED_PREFILL,
    HARMED_DECODE,
    HARMED_TRANSFER,
    HARMED_ANY, /* all of its time in the engine, or an unknown part */
};

enum {
    VARIANT_OWN_SLOTS = 1,  /* of slots_full: the limit was --engine-slots */
    VARIANT_CPU_QUOTA = 1,  /* of cpu_starved: its cgroup was throttled */
    VARIANT_MISSED_SLO = 1, /* of unexplained, as are the next two, which only a report finds */
    VARIANT_SLOW_SPELL = 2,
    VARIANT_SLOW_REPLICA = 3,
};

struct trouble {
    enum cause cause;
    enum harmed harmed;
    double seconds; /* that it cost; NAN for an answer, or if unknown */
    bool is_inferred;
    int variant;   /* a reload_reason, from trouble_variant_of_miss, or one of the above */
    double figure; /* a usual length or pace, the tokens of a long prompt, idle seconds or models */
    bool is_set_by_client;
};

enum {
    MAX_TROUBLES = 10,
    LONG_PROMPT_FACTOR = 8, /* over the prompt of a request that it holds up */
};

/* No time is counted in two troubles. */
struct troubles {
    struct trouble all[MAX_TROUBLES];
    size_t count;
    double unexplained_wait_s; /* it queued for this long, and nothing shows at which limit */
};

/* Without a survey, it finds only what the request's own record shows. */
void diagnose(struct troubles *troubles, const struct summary_row *row,
              const struct survey *survey);

/* Cache misses that have different cures get different numbers. */
int trouble_variant_of_miss(const struct summary_row *row);
/* What the traffic needed, as in struct cure_need. */
int64_t trouble_wanted(const struct trouble *trouble, const struct summary_row *row);
/* Raises the limit of the engine that the trouble was at, if any, to `wanted`. */
void trouble_add_to_plan(struct cure_plan *plan, const struct trouble *trouble, int64_t wanted);
/* `wanted` is the most that any request with the trouble needed. `plan` has the troubles whose
 * cures are shown with this one. `run` may be NULL. */
void trouble_find_cure(struct cure *cure, const struct trouble *trouble,
                       const struct summary_row *row, int64_t wanted, const struct cure_plan *plan,
                       const struct engine_run *run);

/* What the other requests to the same engine were doing while one was under way. */
#pragma once

#include "analysis/causes/explain.h"
#include "analysis/causes/interval.h"

/* Its times are in seconds from the explained request's arrival. */
struct neighbour {
    const struct record *record;
    struct interval life;    /* from its arrival to its end */
    struct interval running; /* the same, without its known wait */
    struct interval prompt;  /* the engine computed its prompt somewhere within this */
    enum work work;
    double first_output_s; /* INFINITY if none was seen */
    bool may_only_have_waited;
    bool is_chosen;
};

/* In order of arrival. */
struct neighbours {
    struct neighbour *all;
    size_t count;
    double end_s; /* of the explained request */
};

#define EACH_NEIGHBOUR(other, neighbours)                \
    for (struct neighbour * (other) = (neighbours)->all; \
         (other) < (neighbours)->all + (neighbours)->count; (other)++)

/* Borrows the records. False if memory ran out. */
MUST_CHECK bool neighbours_init(struct neighbours *neighbours, const struct record *subject,
                                const struct surroundings *around);
void neighbours_fini(struct neighbours *neighbours);

/* Each `choose` function sets `is_chosen` on some neighbours, and clears it on none. The slot
 * holders are known exactly, and the others are inferred from overlap in time. */
void neighbours_choose_slot_holders(struct neighbours *neighbours, const struct record *subject);
/* Chooses those that arrived earlier and ran during `wait`, and returns true, if together they ran
 * for more than the share `cover` of it. */
bool neighbours_choose_ahead(struct neighbours *neighbours, struct interval wait, double cover);
/* Chooses those known to be in prefill in `during`, if they cover at least `min_s` of it outside
 * `except`. Returns the seconds that they cover, or 0. */
double neighbours_choose_prefills(struct neighbours *neighbours, struct interval during,
                                  double min_s, const struct interval *except, size_t except_count);
/* The same for those with far more to compute than the subject, if they cover half of `during`. */
double neighbours_choose_longer_prefills(struct neighbours *neighbours,
                                         const struct record *subject, struct interval during);
/* Chooses those that account for the stall. False if none do. */
bool neighbours_choose_for_stall(struct neighbours *neighbours, struct interval stall);
/* What the chosen ones were doing, or WORK_MIXED unless that is one thing. */
enum work neighbours_chosen_work(const struct neighbours *neighbours);

/* Whether a request that arrived later got its first output during `wait`. */
bool neighbours_overtook(const struct neighbours *neighbours, struct interval wait);

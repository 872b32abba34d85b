/* The working state of one explanation, while its findings are being added. */
#pragma once

#include "neighbours.h"

struct inquiry {
    const struct record *record;
    struct explanation *explanation;
    struct neighbours neighbours;
    bool is_partial;    /* some neighbours were left out at a limit */
    bool blames_nobody; /* the engine itself was the cause, so the neighbours are left out */
    double total_s;
    double unexplained_s; /* the time that no finding has yet */
};

/* The caller fills in the evidence of the finding that these return. The second takes its seconds
 * and their source from a stage of the record. */
struct finding *inquiry_add_finding(struct inquiry *inquiry, enum finding_subkind subkind,
                                    double seconds, enum timing_source source);
struct finding *inquiry_add_stage(struct inquiry *inquiry, enum finding_subkind subkind,
                                  enum stage_kind stage);
/* Whether that much time is long in itself, or most of the request. */
bool inquiry_is_notable(const struct inquiry *inquiry, double seconds);
/* Makes the chosen neighbours the finding's culprits, and clears the choice. The second is for
 * those that were chosen only by overlap in time. */
void inquiry_blame_chosen(struct inquiry *inquiry, struct finding *finding);
void inquiry_blame_by_overlap(struct inquiry *inquiry, struct finding *finding);

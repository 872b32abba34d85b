/* How much load an engine takes: where latency turns up, and where the SLO stops being met. After a
 * false, spill_problem says why. */
#pragma once

#include "analysis/summary/trend.h"

enum {
    MAX_BANDS = 64
};

/* Zeroed, it has no bands. They are the first groups, from the lowest load, and the rows of unknown
 * load are in none. */
struct capacity {
    char names[MAX_BANDS][BAND_NAME_BYTES];
    struct summary summaries[MAX_BANDS];
    struct points points;
    size_t count;
    struct trend trend;
    size_t highest_met, first_missed; /* `count` if there is none */
    /* One of several kinds that misses the SLO from its lowest load on, while none begins to miss
     * it as the load rises. The misses then show no limit. Otherwise NO_KIND. */
    size_t missing_kind;
};

/* Of a breakdown whose groups are sorted; empty unless it is by concurrency. Finish it whatever the
 * result. */
MUST_CHECK bool capacity_init(struct capacity *capacity, struct breakdown *breakdown);
void capacity_fini(struct capacity *capacity);
/* Whether a load above the highest that met the SLO made requests miss it. */
bool capacity_reached_limit(const struct capacity *capacity);
bool capacity_turns_up_at(const struct capacity *capacity, const struct group *group);
bool capacity_is_highest_met(const struct capacity *capacity, const struct group *group);
/* Its summary and a band's findings, into an open JSON object. */
MUST_CHECK bool group_write_members(struct buf *out, const struct breakdown *breakdown,
                                    struct group *group, const struct capacity *capacity);

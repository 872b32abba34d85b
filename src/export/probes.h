/* A probe is one waiting span, sent ahead of its turn to learn whether the collector takes
 * anything. This chooses them, and remembers those that were accepted so that they are not sent
 * again. */
#pragma once

#include "base/units.h"

#include <stdbool.h>

enum {
    MAX_PROBES = 4096
};

/* Of one lane. It starts zeroed. */
struct probes {
    bool last_was_newest;
    size_t count;
    int64_t accepted[MAX_PROBES]; /* positions, highest first */
};

/* A position from `start` and before `end` that has not been accepted, or UNKNOWN. `draw` is
 * random. */
int64_t probes_choose(struct probes *probes, int64_t start, int64_t end, uint64_t draw);
/* With no room, it forgets the highest position, whose span will then arrive twice. */
void probes_add_accepted(struct probes *probes, int64_t position);
/* The lowest position that was accepted, or INT64_MAX. */
int64_t probes_first(const struct probes *probes);
void probes_remove_first(struct probes *probes);

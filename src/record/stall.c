#include "record/stall.h"

#include <stdbool.h>

enum {
    STALL_FACTOR = 4 /* times the mean of the gaps that are no stalls */
};

static const int64_t min_pause_ns = MILLISECOND_NS;
static const int64_t min_lone_stall_ns = SECOND_NS; /* where no usual gap is known */

void stall_add_gap(struct gaps *gaps, struct stall gap)
{
    gaps->count++;
    gaps->pauses += gap.length_ns >= min_pause_ns;
    gaps->total_ns += gap.length_ns;
    if (gap.length_ns < MIN_STALL_NS)
        return;
    size_t place = gaps->kept;
    if (gaps->kept < MAX_STALLS)
        gaps->kept++;
    for (; place && gaps->longest[place - 1].length_ns < gap.length_ns; place--) {
        if (place < MAX_STALLS)
            gaps->longest[place] = gaps->longest[place - 1];
    }
    if (place < MAX_STALLS)
        gaps->longest[place] = gap;
}

size_t stall_count_in_gaps(const struct gaps *gaps, int64_t choices)
{
    int64_t steps = choices > 1 ? gaps->count / choices : gaps->count;
    if (steps <= 1)
        return gaps->kept && gaps->longest[0].length_ns >= min_lone_stall_ns;
    /* If outputs come in bursts throughout, the usual gap is the one between two bursts. */
    int64_t others = gaps->pauses > MAX_STALLS && gaps->pauses < steps ? gaps->pauses : steps;
    int64_t others_ns = gaps->total_ns;
    size_t stalls = 0;
    for (size_t i = 0; i < gaps->kept && others > 1; i++) {
        others--;
        int64_t length_ns = gaps->longest[i].length_ns;
        others_ns -= length_ns;
        /* A few outputs that happened to come together do not show what a usual gap is. */
        bool has_pace = others_ns / others >= min_pause_ns || others >= 2 * ((int64_t)i + 1);
        if (length_ns / STALL_FACTOR >= others_ns / others &&
            (has_pace || length_ns >= min_lone_stall_ns))
            stalls = i + 1;
    }
    return stalls;
}

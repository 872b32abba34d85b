#include "probes.h"

#include <string.h>

/* The newest span has the least in common with the oldest, which was refused. It can be bad too, so
 * after a probe that failed the next is chosen at random. */
int64_t probes_choose(struct probes *probes, int64_t start, int64_t end, uint64_t draw)
{
    if (start >= end)
        return UNKNOWN;
    int64_t position = end - 1;
    if (probes->last_was_newest)
        position = start + (int64_t)(draw % (uint64_t)(end - start));
    probes->last_was_newest = !probes->last_was_newest;
    for (size_t i = 0; i < probes->count && probes->accepted[i] >= position; i++) {
        if (probes->accepted[i] == position)
            position--;
    }
    return position >= start ? position : UNKNOWN;
}

void probes_add_accepted(struct probes *probes, int64_t position)
{
    int64_t *accepted = probes->accepted;
    if (probes->count == MAX_PROBES) {
        probes->count--;
        memmove(accepted, accepted + 1, probes->count * sizeof(*accepted));
    }
    size_t at = probes->count;
    for (; at > 0 && accepted[at - 1] < position; at--)
        accepted[at] = accepted[at - 1];
    accepted[at] = position;
    probes->count++;
    probes->last_was_newest = false;
}

int64_t probes_first(const struct probes *probes)
{
    return probes->count ? probes->accepted[probes->count - 1] : INT64_MAX;
}

void probes_remove_first(struct probes *probes)
{
    probes->count--;
}

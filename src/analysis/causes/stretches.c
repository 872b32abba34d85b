#include "stretches.h"

#include <math.h>
#include <stdlib.h>

static int heaviest_first(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    return (a->weight < b->weight) - (a->weight > b->weight);
}

static int by_start(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    return (a->start_s > b->start_s) - (a->start_s < b->start_s);
}

bool stretches_add(struct stretches *stretches, struct stretch stretch)
{
    if (isnan(stretch.start_s) || isnan(stretch.end_s) ||
        stretch.weight <= stretches->dropped_weight)
        return true;
    if (stretches->count == MAX_STRETCHES) {
        qsort(stretches->all, stretches->count, sizeof(stretch), heaviest_first);
        stretches->count /= 2;
        stretches->dropped_weight = stretches->all[stretches->count].weight;
    }
    if (stretches->count == stretches->room) {
        size_t room = stretches->room ? 2 * stretches->room : 16;
        struct stretch *all = realloc(stretches->all, room * sizeof(stretch));
        if (!all)
            return false;
        stretches->all = all;
        stretches->room = room;
    }
    stretches->all[stretches->count++] = stretch;
    return true;
}

void stretches_sort(struct stretches *stretches)
{
    if (stretches->count)
        qsort(stretches->all, stretches->count, sizeof(struct stretch), by_start);
    double latest_s = -INFINITY;
    for (size_t i = 0; i < stretches->count; i++) {
        latest_s = fmax(latest_s, stretches->all[i].end_s);
        stretches->all[i].latest_end_s = latest_s;
    }
}

size_t stretches_count_before(const struct stretches *stretches, double time_s)
{
    size_t low = 0, high = stretches->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (stretches->all[middle].start_s < time_s)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t stretches_first_after(const struct stretches *stretches, double time_s)
{
    size_t low = 0, high = stretches->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (stretches->all[middle].latest_end_s > time_s)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void stretches_fini(struct stretches *stretches)
{
    free(stretches->all);
}

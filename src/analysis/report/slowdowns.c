#include "analysis/report/slowdowns.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "analysis/summary/periods.h"
#include "pace.h"

enum {
    MAX_SERIES = 256, /* requests of further ones are left out */
    MIN_CELLS = 16,
    MAX_CELLS = 32768, /* periods are doubled to stay within it */
    FIRST_PERIOD_S = 30,
    MIN_SPELL_S = 180,
};

/* The requests of one kind to one run of an engine. Another run may have had other limits. */
struct series {
    uint64_t kind; /* a hash of what replicas must have in common */
    char instance[MAX_SLOWDOWN_INSTANCE_BYTES];
    struct span_id run_id;
    size_t engine;
    unsigned figures;
    uint32_t latest[PACE_LOAD_BANDS]; /* the cell that each load was last added to */
    struct pace_cell *begin, *end;    /* once all are added */
};

/* The requests of a series that arrived in one period and met one load. */
struct pace_cell {
    uint16_t series;
    uint8_t band;
    bool is_context;
    enum slowdown_kind slowdown;
    int64_t period;
    double first_s, last_s; /* arrivals */
    struct pace pace;
    int64_t blamed;
    double blamed_s;
    struct span_id longest;
    double longest_s;
};

struct slowdowns {
    struct series series[MAX_SERIES];
    size_t series_count;
    struct pace_cell *cells;
    size_t count, capacity;
    double period_s;
    struct slowdown found[MAX_SLOWDOWNS];
    size_t found_count;
};

struct slowdowns *slowdowns_new(void)
{
    struct slowdowns *slowdowns = calloc(1, sizeof(*slowdowns));
    if (slowdowns)
        slowdowns->period_s = FIRST_PERIOD_S;
    return slowdowns;
}

void slowdowns_free(struct slowdowns *slowdowns)
{
    if (slowdowns)
        free(slowdowns->cells);
    free(slowdowns);
}

static uint64_t kind_of(const struct summary_row *row, unsigned figures)
{
    const struct text names[] = {row->labels[LABEL_MODEL], row->labels[LABEL_ROUTE],
                                 row->symptoms.engine};
    uint64_t hash = figures << 8 | (row->symptoms.flags & SYMPTOM_STREAM);
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        hash = XXH3_64bits_withSeed(names[i].data ? names[i].data : "", names[i].len, hash);
    return hash;
}

static struct text instance_of(const struct summary_row *row)
{
    return text_clip(row->labels[LABEL_INSTANCE], MAX_SLOWDOWN_INSTANCE_BYTES - 1);
}

/* The count of series if it has none yet. */
static size_t find_series(const struct slowdowns *slowdowns, uint64_t kind,
                          const struct summary_row *row)
{
    for (size_t i = 0; i < slowdowns->series_count; i++) {
        const struct series *series = &slowdowns->series[i];
        if (series->kind == kind && text_is(instance_of(row), series->instance) &&
            memcmp(&series->run_id, &row->symptoms.run_id, sizeof(series->run_id)) == 0)
            return i;
    }
    return slowdowns->series_count;
}

static int cell_order(const void *left, const void *right)
{
    const struct pace_cell *a = left, *b = right;
    if (a->series != b->series)
        return a->series - b->series;
    if (a->period != b->period)
        return a->period < b->period ? -1 : 1;
    return a->band != b->band ? a->band - b->band : a->is_context - b->is_context;
}

static void merge_cell(struct pace_cell *sum, const struct pace_cell *cell)
{
    sum->first_s = fmin(sum->first_s, cell->first_s);
    sum->last_s = fmax(sum->last_s, cell->last_s);
    pace_add(&sum->pace, &cell->pace, 1);
    sum->blamed += cell->blamed;
    sum->blamed_s += cell->blamed_s;
    if (cell->longest_s > sum->longest_s) {
        sum->longest = cell->longest;
        sum->longest_s = cell->longest_s;
    }
}

static int64_t period_of(const struct slowdowns *slowdowns, double time_s)
{
    return (int64_t)floor(time_s / slowdowns->period_s);
}

static void sort_and_merge(struct slowdowns *slowdowns)
{
    struct pace_cell *cells = slowdowns->cells;
    if (!slowdowns->count)
        return;
    for (size_t i = 0; i < slowdowns->count; i++)
        cells[i].period = period_of(slowdowns, cells[i].first_s);
    qsort(cells, slowdowns->count, sizeof(*cells), cell_order);
    size_t last = 0;
    for (size_t i = 1; i < slowdowns->count; i++) {
        if (cell_order(&cells[last], &cells[i]) == 0)
            merge_cell(&cells[last], &cells[i]);
        else
            cells[++last] = cells[i];
    }
    slowdowns->count = last + 1;
}

static bool make_room(struct slowdowns *slowdowns)
{
    if (slowdowns->count < slowdowns->capacity)
        return true;
    if (slowdowns->capacity == MAX_CELLS) {
        sort_and_merge(slowdowns);
        while (slowdowns->count > MAX_CELLS * 3 / 4) {
            slowdowns->period_s *= 2;
            sort_and_merge(slowdowns);
        }
        return true;
    }
    size_t capacity = slowdowns->capacity ? 2 * slowdowns->capacity : MIN_CELLS;
    struct pace_cell *cells = realloc(slowdowns->cells, capacity * sizeof(*cells));
    if (!cells)
        return false;
    slowdowns->cells = cells;
    slowdowns->capacity = capacity;
    return true;
}

bool slowdowns_add(struct slowdowns *slowdowns, const struct slowdown_sample *sample)
{
    const struct summary_row *row = sample->row;
    if (!(row->concurrency >= 1) || !period_can_hold(row->arrival_s) ||
        sample->load_band >= PACE_LOAD_BANDS)
        return true;
    struct pace_cell cell = {.band = (uint8_t)sample->load_band,
                             .is_context = sample->is_context,
                             .period = period_of(slowdowns, row->arrival_s),
                             .first_s = row->arrival_s,
                             .last_s = row->arrival_s,
                             .blamed = sample->blamed_s > 0,
                             .blamed_s = sample->blamed_s,
                             .longest = row->symptoms.span_id,
                             .longest_s = row->duration_s};
    unsigned figures = pace_of_row(&cell.pace, row);
    uint64_t kind = kind_of(row, figures);
    size_t index = find_series(slowdowns, kind, row);
    if (!figures || index == MAX_SERIES)
        return true;
    struct series *series = &slowdowns->series[index];
    if (index == slowdowns->series_count) {
        slowdowns->series_count++;
        *series = (struct series){.kind = kind, .run_id = row->symptoms.run_id, .figures = figures};
        struct text instance = instance_of(row);
        if (instance.len)
            memcpy(series->instance, instance.data, instance.len);
    }
    if (!sample->is_context)
        series->engine = sample->engine;
    cell.series = (uint16_t)index;
    uint32_t *latest = &series->latest[cell.band];
    if (*latest < slowdowns->count && cell_order(&slowdowns->cells[*latest], &cell) == 0) {
        merge_cell(&slowdowns->cells[*latest], &cell);
        return true;
    }
    if (!make_room(slowdowns))
        return false;
    *latest = (uint32_t)slowdowns->count;
    slowdowns->cells[slowdowns->count++] = cell;
    return true;
}

/* Several kinds of request that were slow together are one slowdown. Past the limit, the one that
 * cost the least gives way. */
static void keep(struct slowdowns *slowdowns, struct slowdown slowdown)
{
    if (!slowdown.requests)
        return;
    struct slowdown *least = slowdowns->found;
    for (size_t i = 0; i < slowdowns->found_count; i++) {
        struct slowdown *other = &slowdowns->found[i];
        bool is_together = other->start_s <= slowdown.end_s && slowdown.start_s <= other->end_s;
        if (other->engine == slowdown.engine && other->kind == slowdown.kind &&
            (is_together || slowdown.kind == SLOWDOWN_REPLICA)) {
            struct slowdown both = other->seconds > slowdown.seconds ? *other : slowdown;
            both.start_s = fmin(other->start_s, slowdown.start_s);
            both.end_s = fmax(other->end_s, slowdown.end_s);
            both.requests = other->requests + slowdown.requests;
            both.seconds = other->seconds + slowdown.seconds;
            both.touched_s = other->touched_s + slowdown.touched_s;
            both.blamed = other->blamed + slowdown.blamed;
            both.blamed_s = other->blamed_s + slowdown.blamed_s;
            *other = both;
            return;
        }
        if (other->seconds < least->seconds)
            least = other;
    }
    if (slowdowns->found_count < MAX_SLOWDOWNS)
        slowdowns->found[slowdowns->found_count++] = slowdown;
    else if (slowdown.seconds > least->seconds)
        *least = slowdown;
}

/* Consecutive cells of one series. */
struct cell_range {
    struct pace_cell *begin, *end;
};

struct cell_sums {
    struct pace_by_load by_load;
    struct pace_cell all, counted; /* the latter leaves out the context */
};

/* `with_slow` includes those that are already in a slowdown. */
static void sum_cells(struct cell_sums *sums, struct cell_range cells, bool with_slow)
{
    const struct pace_cell none = {.first_s = NAN, .last_s = NAN};
    *sums = (struct cell_sums){.all = none, .counted = none};
    for (const struct pace_cell *cell = cells.begin; cell < cells.end; cell++) {
        if (cell->slowdown != SLOWDOWN_NONE && !with_slow)
            continue;
        pace_add(&sums->by_load.bands[cell->band], &cell->pace, 1);
        merge_cell(&sums->all, cell);
        if (!cell->is_context)
            merge_cell(&sums->counted, cell);
    }
}

/* By the figure that accounts for the most time. Its kind is SLOWDOWN_NONE if none was slower. */
static struct slowdown judge(const struct series *series, enum slowdown_kind kind,
                             const struct cell_sums *judged, const struct pace_by_load *usual)
{
    const struct pace_cell *sum = &judged->counted;
    double most_lost_s = 0;
    struct slowdown slowdown = {.engine = series->engine,
                                .start_s = sum->first_s,
                                .end_s = sum->last_s,
                                .requests = (int64_t)sum->pace.requests,
                                .touched_s = sum->pace.duration_s,
                                .blamed = sum->blamed,
                                .blamed_s = sum->blamed_s,
                                .example = sum->longest};
    for (enum slo_figure figure = 0; figure < SLO_FIGURE_COUNT; figure++) {
        if (!(series->figures & 1u << figure))
            continue;
        struct pace_change change = pace_compare(&judged->by_load, usual, figure);
        if (!change.is_slower || change.lost_s <= most_lost_s)
            continue;
        most_lost_s = change.lost_s;
        slowdown.kind = kind;
        slowdown.figure = figure;
        slowdown.typical_s = change.typical_s;
        slowdown.usual_s = change.usual_s;
        slowdown.seconds = change.lost_s * sum->pace.times[figure].seconds /
                           judged->all.pace.times[figure].seconds;
    }
    return slowdown;
}

static void mark_slow(struct cell_range cells, enum slowdown_kind kind)
{
    for (struct pace_cell *cell = cells.begin; cell < cells.end; cell++) {
        if (cell->slowdown == SLOWDOWN_NONE)
            cell->slowdown = kind;
    }
}

/* The stretch from `begin` over which the figure's excess, over the mean for each load and a
 * margin, adds up to the most before it is used up. At least one cell. */
static struct cell_range find_stretch(struct cell_range cells, const struct pace_by_load *all,
                                      enum slo_figure figure, double margin)
{
    struct cell_range stretch = {cells.begin, cells.begin + 1};
    double excess = 0, most = 0;
    for (struct pace_cell *cell = cells.begin; cell < cells.end && cell->slowdown == SLOWDOWN_NONE;
         cell++) {
        const struct pace *band = &all->bands[cell->band];
        double mean = band->times[figure].logs / band->requests;
        excess += cell->pace.times[figure].logs - cell->pace.requests * (mean + margin);
        if (!(excess > 0))
            break;
        if (excess > most) {
            most = excess;
            stretch.end = cell + 1;
        }
    }
    return stretch;
}

static void find_spells_by(struct slowdowns *slowdowns, const struct series *series,
                           enum slo_figure figure, double margin)
{
    struct cell_sums sums;
    struct cell_range left = {series->begin, series->end};
    sum_cells(&sums, left, false);
    struct pace_by_load all = sums.by_load;
    while (left.begin < left.end) {
        struct cell_range stretch = find_stretch(left, &all, figure, margin);
        left.begin = stretch.end;
        if (!(stretch.end[-1].last_s - stretch.begin->first_s >= MIN_SPELL_S))
            continue;
        sum_cells(&sums, stretch, false);
        struct pace_by_load rest = all;
        for (size_t band = 0; band < PACE_LOAD_BANDS; band++)
            pace_add(&rest.bands[band], &sums.by_load.bands[band], -1);
        struct slowdown spell = judge(series, SLOWDOWN_SPELL, &sums, &rest);
        if (spell.kind != SLOWDOWN_NONE) {
            keep(slowdowns, spell);
            mark_slow(stretch, SLOWDOWN_SPELL);
            all = rest;
        }
    }
}

/* A wide margin finds the edges of a short spell. A long one has raised the mean itself, so that it
 * stands out only by a narrow margin. */
static void find_spells(struct slowdowns *slowdowns, const struct series *series)
{
    static const double margins[] = {0.2, 0.05};
    static const enum slo_figure steadiest_first[] = {SLO_TPOT, SLO_LATENCY, SLO_TTFT};
    for (size_t i = 0; i < ARRAY_COUNT(steadiest_first); i++) {
        for (size_t m = 0; m < ARRAY_COUNT(margins); m++) {
            if (series->figures & 1u << steadiest_first[i])
                find_spells_by(slowdowns, series, steadiest_first[i], margins[m]);
        }
    }
}

static struct cell_range cells_during(const struct series *series, const struct series *other)
{
    struct cell_range cells = {series->begin, series->end};
    while (cells.begin < cells.end && cells.begin->period < other->begin->period)
        cells.begin++;
    while (cells.begin < cells.end && cells.end[-1].period > other->end[-1].period)
        cells.end--;
    return cells;
}

/* Engines that did not serve at the same time are no replicas of each other. */
static void compare_with_replicas(struct slowdowns *slowdowns, const struct series *series)
{
    struct slowdown worst = {0};
    struct cell_range slow = {0};
    for (size_t i = 0; i < slowdowns->series_count; i++) {
        const struct series *other = &slowdowns->series[i];
        if (other->kind != series->kind || strcmp(other->instance, series->instance) == 0)
            continue;
        struct cell_sums judged, usual;
        struct cell_range own = cells_during(series, other);
        sum_cells(&judged, own, false);
        sum_cells(&usual, cells_during(other, series), true);
        if (!(judged.all.first_s <= usual.all.last_s && usual.all.first_s <= judged.all.last_s))
            continue;
        struct slowdown replica = judge(series, SLOWDOWN_REPLICA, &judged, &usual.by_load);
        replica.faster_instance = other->instance;
        if (replica.seconds > worst.seconds) {
            worst = replica;
            slow = own;
        }
    }
    if (worst.seconds > 0) {
        keep(slowdowns, worst);
        mark_slow(slow, SLOWDOWN_REPLICA);
    }
}

size_t slowdowns_find(struct slowdowns *slowdowns, struct slowdown found[MAX_SLOWDOWNS])
{
    sort_and_merge(slowdowns);
    for (size_t i = 0; i < slowdowns->count; i++) {
        struct pace_cell *cell = &slowdowns->cells[i];
        struct series *series = &slowdowns->series[cell->series];
        if (!series->begin)
            series->begin = cell;
        series->end = cell + 1;
    }
    for (size_t i = 0; i < slowdowns->series_count; i++) {
        find_spells(slowdowns, &slowdowns->series[i]);
        compare_with_replicas(slowdowns, &slowdowns->series[i]);
    }
    memcpy(found, slowdowns->found, sizeof(slowdowns->found));
    return slowdowns->found_count;
}

enum slowdown_kind slowdowns_kind_of(const struct slowdowns *slowdowns,
                                     const struct summary_row *row)
{
    struct pace pace;
    uint64_t kind = kind_of(row, pace_of_row(&pace, row));
    size_t index = find_series(slowdowns, kind, row);
    if (index == slowdowns->series_count || !period_can_hold(row->arrival_s))
        return SLOWDOWN_NONE;
    const struct series *series = &slowdowns->series[index];
    int64_t period = period_of(slowdowns, row->arrival_s);
    const struct pace_cell *low = series->begin, *high = series->end;
    while (low < high) {
        const struct pace_cell *middle = low + (high - low) / 2;
        if (middle->period < period)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < series->end && low->period == period; low++) {
        if (low->slowdown != SLOWDOWN_NONE)
            return low->slowdown;
    }
    return SLOWDOWN_NONE;
}

#include "analysis/summary/breakdown.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/emit.h"

const char *const grouping_names[] = {
    [LABEL_MODEL] = "model",   [LABEL_SESSION] = "session",      [LABEL_ROUTE] = "route",
    [LABEL_CALLER] = "caller", [LABEL_INSTANCE] = "instance",    [LABEL_FILE] = "file",
    [BY_OUTCOME] = "outcome",  [BY_CONCURRENCY] = "concurrency",
};

enum {
    BAND_NAME_BYTES = 32
};

struct cell_key {
    uint64_t group; /* its address */
    int64_t period;
};

struct period_rows {
    struct rows rows;
    struct cell_key key;
    UT_hash_handle hh;
};

bool grouping_parse(enum grouping *by, struct text name)
{
    for (*by = 0; *by < BY_NOTHING; ++*by) {
        if (text_is_nocase(text_trim(name), grouping_names[*by]))
            return true;
    }
    return false;
}

/* 1, 2, 3, 4, 5-6, 7-8, 9-12, 13-16 and so on: two to a doubling, each ending on a load that people
 * test at. Returns the band's lowest. */
static int64_t name_band(int64_t concurrency, char name[BAND_NAME_BYTES], struct text *text)
{
    int64_t width = 1;
    while (concurrency > 4 * width)
        width *= 2;
    int64_t lowest = (concurrency - 1) / width * width + 1;
    int len = snprintf(name, BAND_NAME_BYTES, width > 1 ? "%lld-%lld" : "%lld", (long long)lowest,
                       (long long)(lowest + width - 1));
    *text = (struct text){name, (size_t)len};
    return lowest;
}

static struct group *find_or_add_group(struct breakdown *breakdown, struct text name, double rank)
{
    struct group *group;
    /* Two groups of one name would be one key twice in the JSON. */
    name = name.len && !text_is(name, NO_GROUP_NAME) ? name : TEXT("");
    HASH_FIND(hh, breakdown->groups, name.data, (unsigned)name.len, group);
    if (group || !(group = calloc(1, sizeof(*group) + name.len)))
        return group;
    group->rank = rank;
    group->name_len = name.len;
    memcpy(group->name, name.data, name.len);
    HASH_ADD(hh, breakdown->groups, name, (unsigned)name.len, group);
    if (MAP_ADDED(group->hh))
        return group;
    free(group);
    return NULL;
}

static struct group *group_of(struct breakdown *breakdown, const struct summary_row *row)
{
    enum grouping by = breakdown->options.by;
    char band[BAND_NAME_BYTES];
    struct text name = NO_TEXT;
    double rank = INFINITY;
    if (by < BY_OUTCOME)
        name = row->labels[by];
    else if (by == BY_OUTCOME)
        name = text_of(outcome_names[summary_row_outcome(row)]);
    else if (by == BY_CONCURRENCY && row->concurrency >= 1 && row->concurrency <= 1e9)
        rank = (double)name_band((int64_t)row->concurrency, band, &name);
    return find_or_add_group(breakdown, name, rank);
}

static unsigned hash_of(struct cell_key key)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    return (unsigned)((key.group * golden + (uint64_t)key.period) * golden >> 32);
}

static struct period_rows *find_cell(const struct breakdown *breakdown, const struct group *group,
                                     int64_t period)
{
    struct period_rows *cell;
    struct cell_key key = {(uintptr_t)group, period};
    HASH_FIND_BYHASHVALUE(hh, breakdown->cells, &key, sizeof(key), hash_of(key), cell);
    return cell;
}

static bool add_to_period(struct breakdown *breakdown, const struct group *group,
                          const struct summary_row *row)
{
    int64_t period = period_number(&breakdown->options.periods, row->arrival_s);
    if (!breakdown->has_range || row->arrival_s < breakdown->first_s) {
        breakdown->first_s = row->arrival_s;
        breakdown->first_period = period;
    }
    if (!breakdown->has_range || row->arrival_s > breakdown->last_s) {
        breakdown->last_s = row->arrival_s;
        breakdown->last_period = period;
    }
    double end_s = fmax(row->arrival_s, row->arrival_s + row->duration_s);
    breakdown->end_s = breakdown->has_range ? fmax(breakdown->end_s, end_s) : end_s;
    breakdown->has_range = true;
    if (breakdown_has_too_many_periods(breakdown))
        return true;

    struct period_rows *cell = find_cell(breakdown, group, period);
    if (!cell && (cell = calloc(1, sizeof(*cell)))) {
        cell->key = (struct cell_key){(uintptr_t)group, period};
        HASH_ADD_BYHASHVALUE(hh, breakdown->cells, key, sizeof(cell->key), hash_of(cell->key),
                             cell);
        if (!MAP_ADDED(cell->hh)) {
            free(cell);
            return false;
        }
    }
    return cell && rows_add(&cell->rows, row);
}

bool breakdown_add(void *context, const struct summary_row *row)
{
    struct breakdown *breakdown = context;
    struct group *group = group_of(breakdown, row);
    if (!group)
        return false;
    group->requests++;
    breakdown->requests++;
    if (!breakdown->options.periods.every_us)
        return rows_add(&group->rows, row);
    if (period_can_hold(row->arrival_s))
        return add_to_period(breakdown, group, row);
    breakdown->undated++;
    return true;
}

void breakdown_cover(struct breakdown *breakdown, double since_s, double until_s)
{
    const struct periods *periods = &breakdown->options.periods;
    if (period_can_hold(since_s)) {
        breakdown->first_s = since_s;
        breakdown->first_period = period_number(periods, since_s);
    }
    if (period_can_hold(until_s)) {
        breakdown->last_s = breakdown->end_s = until_s;
        breakdown->last_period = period_number(periods, until_s - 1e-6);
    }
    breakdown->has_range |= period_can_hold(since_s) && period_can_hold(until_s);
}

static size_t count_periods(const struct breakdown *breakdown)
{
    return breakdown->has_range && breakdown->last_period >= breakdown->first_period
               ? (size_t)(breakdown->last_period - breakdown->first_period) + 1
               : 0;
}

bool breakdown_has_too_many_periods(const struct breakdown *breakdown)
{
    size_t groups = breakdown->groups ? HASH_COUNT(breakdown->groups) : 1;
    return count_periods(breakdown) > breakdown->options.max_periods / groups;
}

static int in_order(const struct group *a, const struct group *b)
{
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->requests != b->requests)
        return a->requests > b->requests ? -1 : 1;
    int order = memcmp(a->name, b->name, a->name_len < b->name_len ? a->name_len : b->name_len);
    if (!a->name_len || !b->name_len)
        return a->name_len ? -1 : 1;
    return order ? order : a->name_len < b->name_len ? -1 : 1;
}

void breakdown_sort(struct breakdown *breakdown)
{
    HASH_SORT(breakdown->groups, in_order);
}

void breakdown_fini(struct breakdown *breakdown)
{
    struct group *group = breakdown->groups;
    struct period_rows *cell = breakdown->cells;
    HASH_CLEAR(hh, breakdown->groups);
    HASH_CLEAR(hh, breakdown->cells);
    for (struct group *next; group; group = next) {
        next = group->hh.next;
        rows_fini(&group->rows);
        free(group);
    }
    for (struct period_rows *next; cell; cell = next) {
        next = cell->hh.next;
        rows_fini(&cell->rows);
        free(cell);
    }
}

struct text group_name(const struct group *group)
{
    return group->name_len ? (struct text){group->name, group->name_len} : NO_TEXT;
}

bool breakdown_summarise_all(const struct breakdown *breakdown, struct summary *summary)
{
    size_t count = 0, most = (size_t)HASH_COUNT(breakdown->groups) + HASH_COUNT(breakdown->cells);
    struct rows **parts = calloc(most + 1, sizeof(struct rows *));
    *summary = (struct summary){0};
    if (!parts)
        return false;
    for (struct group *group = breakdown->groups; group; group = group->hh.next)
        parts[count++] = &group->rows;
    for (struct period_rows *cell = breakdown->cells; cell; cell = cell->hh.next)
        parts[count++] = &cell->rows;
    bool ok = summary_init(summary, (struct row_set){parts, count}, &breakdown->options.slo);
    free(parts);
    return ok;
}

bool breakdown_summarise(const struct breakdown *breakdown, struct rows *rows,
                         struct summary *summary)
{
    return summary_init(summary, (struct row_set){&rows, rows != NULL}, &breakdown->options.slo);
}

/* What the requests add to one period, of something that each gives at a steady rate. */
struct share {
    double amount;
    double rate_change; /* in what those give that span all of a period, since the one before */
};

struct shares {
    struct share *of; /* each period, and the end */
    double rate;      /* up to the period last read */
};

/* The period that holds `unix_s`, from `least` on; the series' count if it is past the end. */
static size_t index_of(const struct breakdown *breakdown, const struct period_series *series,
                       size_t least, double unix_s)
{
    if (least == series->count || unix_s < series->periods[least + 1].start_s)
        return least;
    if (unix_s >= series->periods[series->count].start_s)
        return series->count;
    size_t index =
        (size_t)(period_number(&breakdown->options.periods, unix_s) - breakdown->first_period);
    return index <= least ? least + 1 : index > series->count ? series->count : index;
}

struct giving {
    double start_s, seconds, amount;
};

/* In constant time, however many periods it lasts. `own` is the period of the request's arrival. */
static void spread(const struct breakdown *breakdown, const struct period_series *series,
                   size_t own, struct giving giving, struct share *shares)
{
    const struct period *periods = series->periods;
    double end_s = giving.start_s + giving.seconds;
    double seen_end_s = fmax(fmin(end_s, breakdown->end_s), giving.start_s);
    if (giving.start_s > breakdown->end_s)
        return;
    size_t first = index_of(breakdown, series, own, giving.start_s);
    size_t last = index_of(breakdown, series, first, seen_end_s);
    double rate = giving.amount / giving.seconds;
    if (first == last) {
        shares[first].amount +=
            seen_end_s < end_s ? rate * (seen_end_s - giving.start_s) : giving.amount;
        return;
    }
    shares[first].amount += rate * (periods[first + 1].start_s - giving.start_s);
    shares[first + 1].rate_change += rate;
    shares[last].rate_change -= rate;
    shares[last].amount += rate * (seen_end_s - periods[last].start_s);
}

/* A request is load throughout, and makes its tokens from the first to its end. Returns whether any
 * has a count of them. */
static bool spread_rows(const struct breakdown *breakdown, const struct period_series *series,
                        size_t own, struct share *load, struct share *tokens)
{
    bool has_tokens = false;
    for (struct row_cursor cursor = {.left = {&series->periods[own].rows, 1}}; row_next(&cursor);) {
        double start_s = cursor.row.arrival_s;
        double duration_s = cursor.row.duration_s, seconds = fmax(duration_s, 0);
        double count = cursor.row.values[MEASURE_OUTPUT_TOKENS];
        double ttft_s = fmin(fmax(cursor.row.values[MEASURE_TTFT], 0), seconds);
        spread(breakdown, series, own,
               (struct giving){start_s, seconds, isnan(duration_s) ? NAN : seconds}, load);
        if (!isnan(count))
            spread(breakdown, series, own,
                   (struct giving){start_s + ttft_s, seconds - ttft_s, count}, tokens);
        has_tokens |= !isnan(count);
    }
    return has_tokens;
}

/* For each period in turn. */
static double mean_rate(struct shares *shares, size_t index, double seconds)
{
    shares->rate += shares->of[index].rate_change;
    if (shares->rate < 1e-6) /* what rounding leaves when all have ended */
        shares->rate = 0;
    return shares->rate + shares->of[index].amount / seconds;
}

bool breakdown_series(const struct breakdown *breakdown, const struct group *group,
                      struct period_series *series)
{
    size_t count = count_periods(breakdown);
    struct period *periods = calloc(count + 1, sizeof(*periods)); /* the last only marks the end */
    struct share *shares = calloc(2 * (count + 1), sizeof(*shares));
    *series = (struct period_series){periods, 0};
    if (!periods || !shares) {
        free(shares);
        return false;
    }
    series->count = count;
    for (size_t i = 0; count && i <= count; i++) {
        int64_t number = breakdown->first_period + (int64_t)i;
        struct period_rows *cell = find_cell(breakdown, group, number);
        periods[i].rows = cell ? &cell->rows : NULL;
        periods[i].start_s = period_start_s(&breakdown->options.periods, number);
    }
    struct shares load = {.of = shares}, tokens = {.of = shares + count + 1};
    bool has_tokens = false;
    for (size_t i = 0; i < count; i++)
        has_tokens |= periods[i].rows && spread_rows(breakdown, series, i, load.of, tokens.of);
    for (size_t i = 0; i < count; i++) {
        struct period *period = &periods[i];
        period->seconds =
            fmin(period[1].start_s, breakdown->end_s) - fmax(period->start_s, breakdown->first_s);
        period->mean_in_flight = mean_rate(&load, i, period->seconds);
        period->generated_tokens_per_s = has_tokens ? mean_rate(&tokens, i, period->seconds) : NAN;
    }
    free(shares);
    return true;
}

void period_write(struct buf *out, const struct breakdown *breakdown, const struct period *period)
{
    struct summary summary;
    if (breakdown_summarise(breakdown, period->rows, &summary)) {
        struct rates rates = summary_rates(&summary, period->seconds);
        buf_putc(out, '{');
        emit_double(emit_key(out, "start_s"), period->start_s);
        summary_write_members(out, &summary);
        buf_putc(emit_key(out, "period"), '{');
        emit_double(emit_key(out, "seconds"), period->seconds);
        emit_double(emit_key(out, "requests_per_s"), rates.requests_per_s);
        emit_double(emit_key(out, "output_tokens_per_s"), rates.output_tokens_per_s);
        emit_double(emit_key(out, "goodput_per_s"), rates.goodput_per_s);
        emit_double(emit_key(out, "mean_in_flight"), period->mean_in_flight);
        emit_double(emit_key(out, "generated_tokens_per_s"), period->generated_tokens_per_s);
        buf_puts(out, "}}");
    } else {
        buf_fail(out, ERROR_NO_MEMORY);
    }
    summary_fini(&summary);
}

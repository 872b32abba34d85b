#include "analysis/summary/breakdown.h"

const char *const grouping_names[] = {
    [LABEL_MODEL] = "model",          [LABEL_SESSION] = "session",   [LABEL_ROUTE] = "route",
    [LABEL_CALLER] = "caller",        [LABEL_INSTANCE] = "instance", [LABEL_CLIENT] = "client",
    [LABEL_AGENT] = "agent",          [LABEL_FILE] = "file",         [BY_OUTCOME] = "outcome",
    [BY_CONCURRENCY] = "concurrency",
};

bool grouping_parse(enum grouping *by, struct text name)
{
    for (*by = 0; *by < BY_NOTHING; ++*by) {
        if (text_is_nocase(text_trim(name), grouping_names[*by]))
            return true;
    }
    return false;
}

double breakdown_horizon_s(const struct filter *filter, double now_s)
{
    double horizon_s = filter_horizon_s(now_s);
    return filter->until_s == INFINITY && filter->since_s < horizon_s ? horizon_s : INFINITY;
}

void breakdown_init(struct breakdown *breakdown, const struct breakdown_options *options,
                    struct spill *spill)
{
    *breakdown = (struct breakdown){.options = *options,
                                    .spill = spill,
                                    .groups = GROUPS(spill),
                                    .by_period.count = options->max_periods};
    breakdown->groups.is_numbered = options->by == BY_CONCURRENCY;
    breakdown->options.numbers_kinds |= options->by == BY_CONCURRENCY;
    breakdown->kinds.ignores_instance =
        !options->periods.every_us &&
        (options->by == (enum grouping)LABEL_INSTANCE || options->by == (enum grouping)LABEL_FILE);
}

void breakdown_fini(struct breakdown *breakdown)
{
    groups_fini(&breakdown->groups);
    period_rows_fini(&breakdown->by_period);
    kinds_fini(&breakdown->kinds);
}

static char *write_number_before(char *end, int64_t number)
{
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

/* 1, 2, 3, 4, 5-6, 7-8, 9-12, 13-16 and so on: two to a doubling, each ending on a load that people
 * test at. snprintf would take as long as all the other work on a row. */
static struct text name_band(int64_t concurrency, char name[BAND_NAME_BYTES])
{
    int64_t width = 1;
    while (concurrency > 4 * width)
        width *= 2;
    int64_t lowest = ((concurrency - 1) & -width) + 1;
    char *end = name + BAND_NAME_BYTES, *start = end;
    if (width > 1) {
        start = write_number_before(start, lowest + width - 1);
        *--start = '-';
    }
    start = write_number_before(start, lowest);
    return (struct text){start, (size_t)(end - start)};
}

static struct text group_name_of(const struct summary_row *row, enum grouping by,
                                 char band[BAND_NAME_BYTES])
{
    if (by < BY_OUTCOME)
        return row->labels[by];
    if (by == BY_OUTCOME)
        return text_of(outcome_names[summary_row_outcome(row)]);
    if (by == BY_CONCURRENCY && row->concurrency >= 1 && row->concurrency <= 1e9)
        return name_band((int64_t)row->concurrency, band);
    return NO_TEXT;
}

static void widen_range(struct breakdown *breakdown, const struct summary_row *row, int64_t period)
{
    double end_s = row->arrival_s + (row->duration_s > 0 ? row->duration_s : 0);
    if (!breakdown->has_range || row->arrival_s < breakdown->first_s) {
        breakdown->first_s = row->arrival_s;
        breakdown->first_period = period;
    }
    if (!breakdown->has_range || row->arrival_s > breakdown->last_s) {
        breakdown->last_s = row->arrival_s;
        breakdown->last_period = period;
    }
    if (!breakdown->has_range || end_s > breakdown->end_s)
        breakdown->end_s = end_s;
    breakdown->has_range = true;
}

/* `period` is used only if the rows go straight to their periods. */
static bool keep_row(struct breakdown *breakdown, const struct summary_row *row, int64_t period)
{
    char band[BAND_NAME_BYTES];
    struct summary_row numbered;
    if (breakdown->options.numbers_kinds) {
        numbered = *row;
        row = &numbered;
        if (!kinds_number(&breakdown->kinds, &numbered))
            return false;
    }
    if (breakdown->options.by == BY_NOTHING && breakdown->options.periods.every_us)
        return period_rows_add(&breakdown->by_period, breakdown->spill, period, row);
    return groups_add(&breakdown->groups, group_name_of(row, breakdown->options.by, band), row);
}

/* The rows can be read only once, so those that are dated ahead are kept until any other comes. */
static void drop_rows_dated_ahead(struct breakdown *breakdown)
{
    struct breakdown_options options = breakdown->options;
    size_t requests = breakdown->requests, undated = breakdown->undated;
    breakdown_fini(breakdown);
    breakdown_init(breakdown, &options, breakdown->spill);
    breakdown->requests = requests;
    breakdown->undated = undated;
    breakdown->dated_ahead = requests - undated - 1;
}

bool breakdown_add(void *context, const struct summary_row *row)
{
    struct breakdown *breakdown = context;
    const struct breakdown_options *options = &breakdown->options;
    breakdown->requests++;
    if (!options->periods.every_us)
        return keep_row(breakdown, row, 0);
    if (!period_can_hold(row->arrival_s)) {
        breakdown->undated++;
        return options->by == BY_NOTHING ? true : keep_row(breakdown, row, 0);
    }
    bool is_ahead = row->arrival_s >= options->horizon_s;
    if (breakdown->has_range && is_ahead && breakdown->first_s < options->horizon_s) {
        breakdown->dated_ahead++;
        return true;
    }
    if (breakdown->has_range && !is_ahead && breakdown->first_s >= options->horizon_s)
        drop_rows_dated_ahead(breakdown);
    int64_t period = period_number(&options->periods, row->arrival_s);
    widen_range(breakdown, row, period);
    if (breakdown_has_too_many_periods(breakdown))
        return true;
    return keep_row(breakdown, row, period);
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

size_t breakdown_period_count(const struct breakdown *breakdown)
{
    if (!breakdown->has_range || breakdown->last_period < breakdown->first_period)
        return 0;
    return (size_t)(breakdown->last_period - breakdown->first_period) + 1;
}

bool breakdown_has_too_many_periods(const struct breakdown *breakdown)
{
    size_t most = breakdown->options.max_periods, groups = breakdown->groups.count;
    return breakdown_period_count(breakdown) > (groups ? most / groups : most);
}

bool breakdown_summarise(const struct breakdown *breakdown, struct rows *rows,
                         struct summary *summary)
{
    return summary_of_rows(summary, row_set_of(rows), &breakdown->options.slo);
}

/* /api/summary and /api/series */
#include <stdlib.h>

#include "analysis/summary/trend.h"
#include "base/emit.h"
#include "dates.h"
#include "io/clock.h"
#include "io/local_time.h"
#include "parameters.h"

enum {
    DEFAULT_GROUPS = 100,
    MAX_GROUPS = 10000,
    MAX_PERIODS = 11000, /* a week of minutes */
};

static bool read_slo(struct slo *slo, const struct query *query, struct answer *answer)
{
    struct text spec = parameters_find(query, "slo");
    *slo = query->services->config->slo;
    const char *problem = spec.data ? slo_parse(slo, spec) : NULL;
    if (problem)
        answer_error(answer, MHD_HTTP_BAD_REQUEST, "slo %s", problem);
    return !problem;
}

static bool read_rows(struct breakdown *breakdown, const struct filter *filter,
                      const struct query *query, struct answer *answer)
{
    bool ok = history_rows(query->services->history, filter, breakdown_add, breakdown);
    if (!ok)
        answer_history_problem(query, answer);
    return ok;
}

static void write_total(struct buf *out, const struct breakdown *breakdown)
{
    struct summary summary;
    if (!breakdown_summarise_all(breakdown, &summary))
        buf_fail(out, ERROR_NO_MEMORY);
    summary_write_members(out, &summary);
    buf_putc(emit_key(out, "window"), '{');
    emit_count(emit_key(out, "requests"), summary.requests);
    emit_double(emit_key(out, "start_s"), summary.first_arrival_s);
    emit_double(emit_key(out, "end_s"), summary.last_end_s);
    buf_putc(out, '}');
    summary_fini(&summary);
}

static void write_groups(struct buf *out, struct breakdown *breakdown, size_t limit)
{
    struct capacity capacity;
    breakdown_sort(breakdown);
    if (!capacity_find(&capacity, breakdown))
        buf_fail(out, ERROR_NO_MEMORY);
    emit_count(emit_key(out, "group_count"), HASH_COUNT(breakdown->groups));
    buf_putc(emit_key(out, "groups"), '[');
    for (struct group *group = breakdown->groups; group && !out->error && limit--;
         group = group->hh.next) {
        buf_putc(emit_item(out), '{');
        emit_string(emit_key(out, "name"), group_name(group));
        group_write_members(out, breakdown, group, &capacity);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
}

void api_summary(const struct query *query, struct answer *answer)
{
    struct buf *out = &answer->body;
    struct breakdown breakdown = {.options.by = BY_NOTHING};
    struct text by = parameters_find(query, "by");
    struct filter filter;
    size_t limit = DEFAULT_GROUPS;
    if (!parameters_read_filter(&filter, query, answer) ||
        !parameters_read_limit(&limit, query, answer) ||
        !read_slo(&breakdown.options.slo, query, answer))
        return;
    if (by.data && !grouping_parse(&breakdown.options.by, by)) {
        answer_error(answer, MHD_HTTP_BAD_REQUEST, "by must be " GROUPING_NAMES);
    } else if (read_rows(&breakdown, &filter, query, answer)) {
        buf_putc(out, '{');
        write_total(out, &breakdown);
        if (by.data)
            write_groups(out, &breakdown, limit < MAX_GROUPS ? limit : MAX_GROUPS);
        parameters_write_warnings(out, query, "by,slo,limit", NULL);
        buf_puts(out, "}\n");
    }
    breakdown_fini(&breakdown);
}

static void write_series(struct buf *out, const struct breakdown *breakdown)
{
    struct period_series series;
    if (!breakdown_series(breakdown, breakdown->groups, &series))
        buf_fail(out, ERROR_NO_MEMORY);
    emit_double(emit_key(out, "every_s"), (double)breakdown->options.periods.every_us / 1e6);
    buf_putc(emit_key(out, "series"), '[');
    for (size_t i = 0; i < series.count && !out->error; i++)
        period_write(emit_item(out), breakdown, &series.periods[i]);
    buf_putc(out, ']');
    free(series.periods);
}

/* Asked before the rows are read too, so that a range that is given is refused at once. */
static bool cover_range(struct breakdown *breakdown, const struct filter *filter,
                        struct answer *answer)
{
    char first[LOCAL_TIME_TEXT_BYTES], last[LOCAL_TIME_TEXT_BYTES];
    breakdown_cover(breakdown, filter->since_s, filter->until_s);
    bool fits = !breakdown_has_too_many_periods(breakdown);
    if (!fits)
        answer_error(answer, MHD_HTTP_BAD_REQUEST,
                     "every would make over %d periods from %s to %s; make it longer, or narrow "
                     "the range with since and until",
                     MAX_PERIODS, local_time_format(breakdown->first_s, first),
                     local_time_format(breakdown->last_s, last));
    return fits;
}

/* Time that is still to come would dilute the last period's rates, and pass for silence. */
static void end_by_now(struct filter *filter, const struct extent *extent)
{
    double now_s = seconds_of(clock_unix_ns());
    if (isfinite(filter->until_s) && filter->since_s < now_s && extent->last_s < now_s)
        filter->until_s = fmin(filter->until_s, now_s);
}

static const char *series_warning(const struct breakdown *breakdown, const struct extent *extent)
{
    if (breakdown->undated)
        return "requests with no time of arrival are left out";
    return extent->has_times && breakdown->has_range && breakdown->first_s < extent->first_s - 0.001
               ? "since is before the oldest request that is kept, so the first periods may lack "
                 "requests"
               : NULL;
}

/* A range that the caller left open is not stretched by a wrong date. `*warning` says what was left
 * out for that, and otherwise stays as it is. */
static bool read_series_rows(struct breakdown *breakdown, struct filter filter,
                             bool has_dates_ahead, const struct query *query, struct answer *answer,
                             const char **warning)
{
    double horizon_s = dates_horizon_s();
    if (has_dates_ahead && filter.until_s == INFINITY && filter.since_s < horizon_s) {
        filter.until_s = horizon_s;
        *warning = "requests that are dated in the future are left out";
    }
    if (!read_rows(breakdown, &filter, query, answer))
        return false;
    if (filter.since_s != -INFINITY || !breakdown_has_too_many_periods(breakdown))
        return true;

    /* Two fewer, because the first and the last period may be partial. */
    double span_s = (MAX_PERIODS - 2) * ((double)breakdown->options.periods.every_us / 1e6);
    filter.since_s = breakdown->last_s - span_s;
    *warning = "the oldest requests are left out, because they would make too many periods; make "
               "every longer, or give since and until";
    struct breakdown empty = {.options = breakdown->options};
    breakdown_fini(breakdown);
    *breakdown = empty;
    return read_rows(breakdown, &filter, query, answer);
}

void api_series(const struct query *query, struct answer *answer)
{
    struct buf *out = &answer->body;
    struct breakdown breakdown = {.options = {.by = BY_NOTHING, .max_periods = MAX_PERIODS}};
    struct text every = parameters_find(query, "every");
    struct filter filter;
    if (!parameters_read_filter(&filter, query, answer) ||
        !read_slo(&breakdown.options.slo, query, answer))
        return;
    struct extent extent = {0};
    bool has_dates_ahead;
    const char *warning = NULL;
    if (!dates_extent(query->services->history, &extent, &has_dates_ahead)) {
        answer_history_problem(query, answer);
        return;
    }
    end_by_now(&filter, &extent);
    if (!periods_parse(&breakdown.options.periods, every.data ? every : TEXT("1m"),
                       local_time_zone_offset)) {
        answer_error(answer, MHD_HTTP_BAD_REQUEST, "every must be " EVERY_EXAMPLES);
    } else if (cover_range(&breakdown, &filter, answer) &&
               read_series_rows(&breakdown, filter, has_dates_ahead, query, answer, &warning) &&
               cover_range(&breakdown, &filter, answer)) {
        buf_putc(out, '{');
        write_series(out, &breakdown);
        parameters_write_warnings(out, query, "every,slo",
                                  warning ? warning : series_warning(&breakdown, &extent));
        buf_puts(out, "}\n");
    }
    breakdown_fini(&breakdown);
}

/* /api/summary and /api/series */
#include <stdlib.h>

#include "analysis/summary/series.h"
#include "base/emit.h"
#include "dates.h"
#include "groups.h"
#include "io/clock.h"
#include "io/local_time.h"
#include "io/temp_file.h"
#include "parameters.h"

enum {
    DEFAULT_GROUPS = 100,
    MAX_GROUPS = 10000,
    MAX_PERIODS = 11000, /* a week of minutes */
};

/* A breakdown, and where it keeps its rows. */
struct workspace {
    struct temp_file temp;
    struct spill spill;
    struct breakdown breakdown;
};

static void workspace_init(struct workspace *space, const struct breakdown_options *options,
                           const struct query *query)
{
    temp_file_init(&space->temp, query->services->config->data_dir);
    space->spill = SPILL(&space->temp.file, query->services->meter);
    breakdown_init(&space->breakdown, options, &space->spill);
}

static void workspace_fini(struct workspace *space)
{
    breakdown_fini(&space->breakdown);
    spill_fini(&space->spill);
    temp_file_fini(&space->temp);
}

static void answer_spill_problem(const struct breakdown *breakdown, struct answer *answer)
{
    answer_error(answer, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", spill_problem(breakdown->spill));
}

/* After history_rows has failed, with a visitor that adds to the breakdown. */
static void answer_unread(const struct breakdown *breakdown, const struct query *query,
                          struct answer *answer)
{
    if (breakdown->spill->problem)
        answer_spill_problem(breakdown, answer);
    else
        answer_history_problem(query, answer);
}

static bool read_rows(struct breakdown *breakdown, const struct filter *filter,
                      const struct query *query, struct answer *answer)
{
    bool ok = history_rows(query->services->history, filter, breakdown_add, breakdown);
    if (!ok)
        answer_unread(breakdown, query, answer);
    return ok;
}

/* The summary of all the requests is begun as they are read, which saves reading them once more. */
struct summarising {
    struct breakdown *breakdown;
    struct summary_builder *total;
};

static bool add_to_both(void *context, const struct summary_row *row)
{
    const struct summarising *summarising = context;
    if (!summary_builder_add(summarising->total, row))
        return false;
    return breakdown_add(summarising->breakdown, row);
}

static bool write_total(struct buf *out, const struct summarising *summarising)
{
    struct summary summary;
    bool ok = summary_builder_finish(summarising->total,
                                     groups_rows(&summarising->breakdown->groups), &summary);
    if (ok) {
        summary_write_members(out, &summary);
        buf_putc(emit_key(out, "window"), '{');
        emit_count(emit_key(out, "requests"), summary.requests);
        emit_double(emit_key(out, "start_s"), summary.first_arrival_s);
        emit_double(emit_key(out, "end_s"), summary.last_end_s);
        buf_putc(out, '}');
    }
    summary_fini(&summary);
    return ok;
}

static void answer_summary(struct summarising *summarising, const struct filter *filter,
                           struct group_choice choice, const struct query *query,
                           struct answer *answer)
{
    struct breakdown *breakdown = summarising->breakdown;
    struct buf *out = &answer->body;
    if (!history_rows(query->services->history, filter, add_to_both, summarising)) {
        answer_unread(breakdown, query, answer);
        return;
    }
    buf_putc(out, '{');
    bool ok = write_total(out, summarising);
    if (ok && breakdown->options.by != BY_NOTHING)
        ok = api_write_groups(out, breakdown, choice);
    parameters_write_warnings(out, query, "by,slo,limit,order", NULL);
    buf_puts(out, "}\n");
    if (!ok)
        answer_spill_problem(breakdown, answer);
}

void api_summary(const struct query *query, struct answer *answer)
{
    struct breakdown_options options = {.by = BY_NOTHING};
    struct text by = parameters_find(query, "by");
    struct filter filter;
    struct text order = parameters_find(query, "order");
    struct group_choice choice = {GROUPS_BY_REQUESTS, DEFAULT_GROUPS};
    if (!parameters_read_filter(&filter, query, answer))
        return;
    if (!parameters_read_limit(&choice.limit, query, answer))
        return;
    if (!parameters_read_slo(&options.slo, query, answer))
        return;
    if (by.data && !grouping_parse(&options.by, by)) {
        answer_error(answer, MHD_HTTP_BAD_REQUEST, "by must be " GROUPING_NAMES);
        return;
    }
    if (order.data && !group_order_parse(&choice.order, order)) {
        answer_error(answer, MHD_HTTP_BAD_REQUEST, "order must be " GROUP_ORDER_NAMES);
        return;
    }
    if (choice.limit > MAX_GROUPS)
        choice.limit = MAX_GROUPS;
    options.numbers_kinds = grouping_can_be_slower(options.by);
    struct workspace space;
    workspace_init(&space, &options, query);
    struct summarising summarising = {&space.breakdown,
                                      summary_builder_new(&options.slo, SIZE_MAX)};
    if (summarising.total)
        answer_summary(&summarising, &filter, choice, query, answer);
    else
        answer_no_memory(answer);
    summary_builder_free(summarising.total);
    workspace_fini(&space);
}

/* One for each period, which the caller frees. NULL if memory ran out. */
static struct engine_load *read_loads(const struct breakdown *breakdown,
                                      const struct filter *filter, struct engine_sources *engines)
{
    size_t count = breakdown_period_count(breakdown);
    struct engine_load *loads = calloc(count + 1, sizeof(*loads));
    if (loads && engine_sources_series(engines, filter, &breakdown->options.periods,
                                       breakdown->first_period, count, loads))
        return loads;
    free(loads);
    return NULL;
}

static bool write_series(struct buf *out, const struct breakdown *breakdown,
                         const struct engine_load *loads)
{
    struct period_series series;
    bool ok = period_series_init(&series, breakdown, NULL);
    emit_double(emit_key(out, "every_s"), (double)breakdown->options.periods.every_us / 1e6);
    buf_putc(emit_key(out, "series"), '[');
    for (size_t i = 0; ok && i < series.count && !out->error; i++)
        ok = period_series_write_next(&series, emit_item(out), &loads[i], NULL);
    buf_putc(out, ']');
    period_series_fini(&series);
    return ok;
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
    if (breakdown->dated_ahead)
        return "requests that are dated in the future are left out";
    if (breakdown->undated)
        return "requests with no time of arrival are left out";
    if (extent->has_times && breakdown->has_range && breakdown->first_s < extent->first_s - 0.001)
        return "since is before the oldest request that is kept, so the first periods may lack "
               "requests";
    return NULL;
}

/* A range that the caller left open is cut to fit. `*warning` says what was left out for that, and
 * otherwise stays as it is. */
static bool read_series_rows(struct breakdown *breakdown, struct filter filter,
                             const struct query *query, struct answer *answer, const char **warning)
{
    if (!read_rows(breakdown, &filter, query, answer))
        return false;
    if (filter.since_s != -INFINITY || !breakdown_has_too_many_periods(breakdown))
        return true;

    /* Two fewer, because the first and the last period may be partial. */
    double span_s = (MAX_PERIODS - 2) * ((double)breakdown->options.periods.every_us / 1e6);
    filter.since_s = breakdown->last_s - span_s;
    *warning = "the oldest requests are left out, because they would make too many periods; make "
               "every longer, or give since and until";
    struct breakdown_options options = breakdown->options;
    breakdown_fini(breakdown);
    breakdown_init(breakdown, &options, breakdown->spill);
    return read_rows(breakdown, &filter, query, answer);
}

static void answer_series(struct breakdown *breakdown, struct filter *filter,
                          const struct query *query, struct answer *answer)
{
    struct buf *out = &answer->body;
    struct extent extent = {0};
    bool has_dates_ahead;
    const char *warning = NULL;
    if (!dates_extent(query->services->history, &extent, &has_dates_ahead)) {
        answer_history_problem(query, answer);
        return;
    }
    end_by_now(filter, &extent);
    if (!cover_range(breakdown, filter, answer))
        return;
    if (!read_series_rows(breakdown, *filter, query, answer, &warning))
        return;
    if (!cover_range(breakdown, filter, answer))
        return;
    struct history *history = query->services->history;
    struct engine_sources *engines = history_engines(history);
    struct engine_load *loads = read_loads(breakdown, filter, engines);
    if (!loads) {
        answer_no_memory(answer);
        return;
    }
    buf_putc(out, '{');
    bool ok = write_series(out, breakdown, loads);
    free(loads);
    const char *warnings[] = {history_gap(history), engines->gap,
                              warning ? warning : series_warning(breakdown, &extent)};
    parameters_write_these_warnings(out, query, "every,slo", warnings, ARRAY_COUNT(warnings));
    buf_puts(out, "}\n");
    if (!ok)
        answer_spill_problem(breakdown, answer);
}

void api_series(const struct query *query, struct answer *answer)
{
    struct breakdown_options options = {.by = BY_NOTHING, .max_periods = MAX_PERIODS};
    struct text every = parameters_find(query, "every");
    struct filter filter;
    if (!parameters_read_filter(&filter, query, answer))
        return;
    if (!parameters_read_slo(&options.slo, query, answer))
        return;
    if (!periods_parse(&options.periods, every.data ? every : TEXT("1m"), local_time_zone_offset)) {
        answer_error(answer, MHD_HTTP_BAD_REQUEST, "every must be " EVERY_EXAMPLES);
        return;
    }
    options.horizon_s = breakdown_horizon_s(&filter, seconds_of(clock_unix_ns()));
    struct workspace space;
    workspace_init(&space, &options, query);
    answer_series(&space.breakdown, &filter, query, answer);
    workspace_fini(&space);
}

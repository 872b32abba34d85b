#include "file_rows.h"

#include "commands/text/cells.h"
#include "files.h"
#include "io/log.h"

struct counting_visitor {
    row_visitor *visit;
    void *context;
    const struct spill *spill;
    size_t rows;
};

static bool count_row(void *context, const struct summary_row *row)
{
    struct counting_visitor *counter = context;
    counter->rows++;
    return counter->visit(counter->context, row);
}

static void report_no_rows(const char *name, const struct filter *filter,
                           const struct extent *extent)
{
    if (!extent->requests) {
        log_line("there are no requests in %s", name);
        return;
    }
    if (!extent->has_times) {
        log_line("no request in %s has a time of arrival " ARRIVAL_KEY, name);
        return;
    }
    struct buf range = BUF(KIB);
    if (isfinite(filter->since_s))
        buf_printf(&range, " since %s", cell_local_time(filter->since_s).text);
    if (isfinite(filter->until_s))
        buf_printf(&range, "%s before %s", range.len ? " and" : "",
                   cell_local_time(filter->until_s).text);
    log_line("no request arrived%.*s; the %lld in %s arrived from %s to %s", (int)range.len,
             buf_text(&range).data, (long long)extent->requests, name,
             cell_local_time(extent->first_s).text, cell_local_time(extent->last_s).text);
    buf_fini(&range);
}

static const char *name_of(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

/* Also finds the extent, if it is wanted or no row passes. False after printing the reason. */
static bool visit_rows(struct history *history, const struct filter *filter,
                       struct counting_visitor *counter, bool wants_extent, struct extent *extent)
{
    bool ok = history_rows(history, filter, count_row, counter);
    if (ok && (wants_extent || !counter->rows))
        ok = history_extent(history, extent);
    if (!ok)
        log_line("%s",
                 counter->spill->problem ? counter->spill->problem : history_problem(history));
    return ok;
}

bool file_rows_read(char **paths, size_t count, const struct filter *filter, row_visitor *visit,
                    void *context, const struct spill *spill, struct extent *extent)
{
    struct history *history = files_open(paths, count, FILES_READ_ONCE);
    if (!history)
        return false;
    struct counting_visitor counter = {visit, context, spill, 0};
    struct extent covered = {0};
    bool ok = visit_rows(history, filter, &counter, extent != NULL, &covered);
    if (ok && !counter.rows)
        report_no_rows(count > 1 ? "these files" : name_of(paths[0]), filter, &covered);
    if (extent)
        *extent = covered;
    history_free(history);
    return ok && counter.rows;
}

bool file_rows_read_pair(char **paths, const struct filter *filter, row_visitor *const visitors[2],
                         void *context, const struct spill *spill)
{
    struct history *histories[2];
    if (!files_open_pair(paths, FILES_READ_ONCE, histories))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < 2; i++) {
        struct counting_visitor counter = {visitors[i], context, spill, 0};
        struct extent extent = {0};
        ok = visit_rows(histories[i], filter, &counter, i == 1, &extent);
        if (ok && extent.duplicates)
            log_line("left out %lld of the %lld requests in %s, which are also in %s",
                     (long long)extent.duplicates, (long long)extent.duplicates + extent.requests,
                     name_of(paths[1]), name_of(paths[0]));
        if (ok && !counter.rows && (extent.requests || !extent.duplicates))
            report_no_rows(name_of(paths[i]), filter, &extent);
        ok = ok && counter.rows;
    }
    history_free(histories[0]);
    history_free(histories[1]);
    return ok;
}

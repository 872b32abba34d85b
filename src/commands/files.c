#include "files.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "commands/text/cells.h"
#include "history/disk/archive_source.h"
#include "history/disk/data_dir.h"
#include "history/log/log_source.h"
#include "settings/usage.h"

static bool refuse_part_of_data_dir(const char *path)
{
    char dir[PATH_MAX], problem[1];
    const char *name = basename(path);
    int dir_bytes = name > path ? (int)(name - path) - 1 : 1;
    snprintf(dir, sizeof(dir), "%.*s", dir_bytes, name > path ? path : ".");
    if (!data_dir_owns(name) || !data_dir_check(dir, problem, sizeof(problem)))
        return false;
    log_line("%s is part of a data directory; give the directory, %s", path, dir);
    return true;
}

/* `summary` has always counted a log as often as it is given. */
static bool is_repeat(char **paths, size_t index, enum files_use use)
{
    struct stat status, earlier;
    if (stat(paths[index], &status) != 0 || (use != FILES_BROWSED && !S_ISDIR(status.st_mode)))
        return false;
    for (size_t i = 0; i < index; i++) {
        if (stat(paths[i], &earlier) == 0 && earlier.st_dev == status.st_dev &&
            earlier.st_ino == status.st_ino) {
            log_line("%s is the same as %s, and is read once", paths[index], paths[i]);
            return true;
        }
    }
    return false;
}

static struct source *open_source(const char *path, enum files_use use)
{
    struct stat status;
    if (refuse_part_of_data_dir(path))
        return NULL;
    if (strcmp(path, "-") == 0 || stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return use == FILES_BROWSED ? log_source_copy(path)
                                    : log_source_open(path, use == FILES_READ_AGAIN);
    char problem[512];
    struct source *source = archive_source_open(path, problem, sizeof(problem));
    if (!source)
        log_line("%s", problem);
    return source;
}

struct history *files_open(char **paths, size_t count, enum files_use use)
{
    struct history *history = history_new();
    if (!history)
        log_line("out of memory");
    for (size_t i = 0; history && i < count; i++) {
        if (is_repeat(paths, i, use))
            continue;
        struct source *source = open_source(paths[i], use);
        if (source && history_add(history, source))
            continue;
        if (source)
            log_line("%s", history_problem(history));
        history_free(history);
        return NULL;
    }
    return history;
}

struct counting_visitor {
    row_visitor *visit;
    void *context;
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

bool files_read_rows(char **paths, size_t count, const struct filter *filter, row_visitor *visit,
                     void *context, struct extent *extent)
{
    struct history *history = files_open(paths, count, FILES_READ_ONCE);
    if (!history)
        return false;
    struct counting_visitor counter = {visit, context, 0};
    struct extent covered = {0};
    bool ok = history_rows(history, filter, count_row, &counter);
    if (ok && (extent || !counter.rows))
        ok = history_extent(history, &covered);
    const char *name = strcmp(paths[0], "-") == 0 ? "standard input" : paths[0];
    if (!ok)
        log_line("%s", history_problem(history));
    else if (!counter.rows)
        report_no_rows(count > 1 ? "these files" : name, filter, &covered);
    if (extent)
        *extent = covered;
    history_free(history);
    return ok && counter.rows;
}

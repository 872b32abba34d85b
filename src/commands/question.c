#include "question.h"

#include <errno.h>
#include <stdlib.h>

#include "commands/text/cells.h"
#include "files.h"
#include "io/clock.h"
#include "settings/usage.h"

bool read_slo_flag(struct slo *slo, const char *value)
{
    const char *problem = slo_parse(slo, text_of(value));
    if (problem)
        log_line("--slo: \"%s\" %s", value, problem);
    return !problem;
}

bool read_time_flag(double *unix_s, const char *flag, const char *value)
{
    bool ok = local_time_parse(text_of(value), seconds_of(clock_unix_ns()), unix_s);
    if (!ok)
        log_line("%s: \"%s\" is not " LOCAL_TIME_EXAMPLES, flag, value);
    return ok;
}

bool check_range(const struct filter *filter)
{
    if (filter->since_s >= filter->until_s)
        log_line("--since (%s) must be before --until (%s), as in --since 2h --until 1h",
                 moment_cell(filter->since_s).text, moment_cell(filter->until_s).text);
    return filter->since_s < filter->until_s;
}

struct counter {
    row_visitor *visit;
    void *context;
    size_t rows;
};

static bool count_row(void *context, const struct summary_row *row)
{
    struct counter *counter = context;
    counter->rows++;
    return counter->visit(counter->context, row);
}

static void complain_of_nothing(const char *name, const struct filter *filter,
                                const struct extent *extent)
{
    bool has_since = isfinite(filter->since_s), has_until = isfinite(filter->until_s);
    if (!extent->requests)
        log_line("there are no requests in %s", name);
    else if (!extent->has_times)
        log_line("no request in %s has a time of arrival " ARRIVAL_KEY, name);
    else
        log_line("no request arrived%s%s%s%s; the %lld in %s arrived from %s to %s",
                 has_since ? " since " : "", has_since ? moment_cell(filter->since_s).text : "",
                 has_until ? has_since ? " and before " : " before " : "",
                 has_until ? moment_cell(filter->until_s).text : "", (long long)extent->requests,
                 name, moment_cell(extent->first_s).text, moment_cell(extent->last_s).text);
}

bool read_rows(char **paths, size_t count, const struct filter *filter, row_visitor *visit,
               void *context, struct extent *extent)
{
    struct history *history = files_open(paths, count, FILES_READ_ONCE);
    struct counter counter = {visit, context, 0};
    struct extent covered = {0};
    if (!history)
        return false;
    bool ok = history_rows(history, filter, count_row, &counter) &&
              ((counter.rows && !extent) || history_extent(history, &covered));
    const char *name = strcmp(paths[0], "-") == 0 ? "standard input" : paths[0];
    if (!ok)
        log_line("%s", history_problem(history));
    else if (!counter.rows)
        complain_of_nothing(count > 1 ? "these files" : name, filter, &covered);
    if (extent)
        *extent = covered;
    history_free(history);
    return ok && counter.rows;
}

void print_json_so_far(struct buf *out)
{
    if (out->len && !out->error) {
        fwrite(out->data, 1, out->len - 1, stdout);
        buf_consume(out, out->len - 1);
    }
}

int finish_answer(struct buf *json, bool has_memory)
{
    has_memory = has_memory && !json->error;
    if (has_memory && json->len)
        print_line(json);
    buf_fini(json);
    if (!has_memory)
        log_line("out of memory");
    else if (fflush(stdout) != 0 || ferror(stdout))
        log_line("cannot write the answer: %s", strerror(errno));
    else
        return EXIT_SUCCESS;
    return EXIT_FAILURE;
}

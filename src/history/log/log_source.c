#include "history/log/log_source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/skim.h"
#include "history/disk/archive_source.h"
#include "io/log.h"
#include "log_reader.h"
#include "record/record_json.h"

struct log_source {
    struct source source;
    const char *name;
    FILE *copy;                 /* of a pipe, or NULL */
    struct span_owners *owners; /* or NULL */
    bool is_checked;            /* it has been read whole, so its extent is known */
    bool has_warned;
    bool has_warned_of_record;
    struct extent extent;
};

struct log_pass {
    struct log_source *log;
    const struct filter *filter;
    row_visitor *visit_row; /* one of these two */
    record_visitor *visit_record;
    void *context;
};

static bool is_stdin(const char *path)
{
    return strcmp(path, "-") == 0;
}

static int open_log(const struct log_source *log)
{
    if (log->copy)
        return lseek(fileno(log->copy), 0, SEEK_SET) == 0 ? dup(fileno(log->copy)) : -1;
    return is_stdin(log->source.path) ? dup(STDIN_FILENO)
                                      : open(log->source.path, O_RDONLY | O_CLOEXEC);
}

/* A load generator's row may be good for a summary, and yet no record. */
static bool take_record(struct log_pass *pass, struct text line, const struct summary_row *row)
{
    struct record *record = record_new();
    enum error error = record ? record_json_read(record, line) : ERROR_NO_MEMORY;
    bool ok = error != ERROR_NO_MEMORY;
    /* It is worth a warning if it could have been an explanation's subject, or a culprit. */
    bool is_missed = pass->filter->any_id.data || pass->filter->ended_since_s != -INFINITY;
    /* The same goes for the slowest or the last, but any number of lines could have been that. */
    if (!pass->visit_row && !filter_needs_record(pass->filter) && error == ERROR_CORRUPT) {
        is_missed |= !pass->log->has_warned_of_record;
        pass->log->has_warned_of_record = true;
    }
    const char *key = error == ERROR_CORRUPT && is_missed ? record_json_corrupt_key(line) : NULL;
    if (key)
        log_line("%s: line skipped: its %s is not valid", pass->log->name, key);
    struct summary_row completed = *row;
    if (!error && pass->filter->wants_symptoms)
        symptoms_of_record(&completed.symptoms, record);
    bool passes = error ? ok && pass->visit_row && !filter_needs_record(pass->filter)
                        : filter_passes_ids(pass->filter, record);
    if (passes && filter_passes_symptoms(pass->filter, &completed))
        ok = pass->visit_row ? pass->visit_row(pass->context, &completed)
                             : pass->visit_record(pass->context, record);
    record_release(record);
    return ok;
}

static enum span_claim claim_line(struct span_owners *owners, struct source *source,
                                  struct text line)
{
    static _Thread_local struct skim_order order;
    struct text span_id;
    struct span_id id;
    if (!owners)
        return SPAN_OWNED;
    skim_fields_in_order(line, &(struct skim_field)SKIM(span_id), 1, &order);
    if (!skim_hex(span_id, &id, sizeof(id)))
        return SPAN_OWNED;
    return span_owners_claim(owners, source, source, &id);
}

static bool take_line(void *context, struct text line, const struct summary_row *row)
{
    struct log_pass *pass = context;
    enum span_claim claim = claim_line(pass->log->owners, &pass->log->source, line);
    if (claim != SPAN_OWNED) {
        pass->log->extent.duplicates += !pass->log->is_checked;
        return claim == SPAN_DUPLICATE;
    }
    if (!pass->log->is_checked) {
        pass->log->extent.requests++;
        extent_include(&pass->log->extent, row->arrival_s);
    }
    if (!filter_passes_row(pass->filter, row))
        return true;
    if (pass->visit_row && !filter_needs_record(pass->filter) && !pass->filter->wants_symptoms)
        return pass->visit_row(pass->context, row);
    return take_record(pass, line, row);
}

static bool read_through(struct source *source, struct log_pass pass)
{
    struct log_source *log = pass.log = (struct log_source *)source;
    bool is_by_id = filter_needs_record(pass.filter);
    bool is_whole = !is_by_id && pass.filter->ended_since_s == -INFINITY;
    struct log_reading reading = {
        .name = log->name,
        .prefilter = is_whole ? NULL : pass.filter,
        .warns = !is_by_id && !log->has_warned,
        .handle = take_line,
        .context = &pass,
    };
    if (!log->is_checked)
        log->extent = (struct extent){0};
    bool ok = log_read(open_log(log), &reading, source);
    log->is_checked |= ok && is_whole;
    log->has_warned |= !is_by_id;
    return ok;
}

static bool log_rows(struct source *source, const struct filter *filter, row_visitor *visit,
                     void *context)
{
    return read_through(
        source, (struct log_pass){.filter = filter, .visit_row = visit, .context = context});
}

static bool log_records(struct source *source, const struct filter *filter, size_t limit,
                        record_visitor *visit, void *context)
{
    (void)limit;
    return read_through(
        source, (struct log_pass){.filter = filter, .visit_record = visit, .context = context});
}

static bool add_to_trace(void *trace, struct record *record)
{
    return kept_trace_add_record(trace, record);
}

static bool log_trace(struct source *source, const struct trace_id *id, struct kept_trace *trace)
{
    struct filter filter = FILTER_ALL;
    filter.trace_id = *id;
    if (trace_id_is_zero(id))
        return true;
    return log_records(source, &filter, SIZE_MAX, add_to_trace, trace);
}

static bool log_extent(struct source *source, struct extent *extent)
{
    struct log_source *log = (struct log_source *)source;
    struct filter nothing = FILTER_ALL;
    nothing.allows_nothing = true;
    if (!log->is_checked && !read_through(source, (struct log_pass){.filter = &nothing}))
        return false;
    extent->requests += log->extent.requests;
    extent->duplicates += log->extent.duplicates;
    if (log->extent.has_times) {
        extent_include(extent, log->extent.first_s);
        extent_include(extent, log->extent.last_s);
    }
    return true;
}

static void log_free(struct source *source)
{
    struct log_source *log = (struct log_source *)source;
    if (log->copy)
        fclose(log->copy);
    span_owners_release(log->owners);
    free(log);
}

/* False with errno. */
static bool copy_bytes(int fd, FILE *copy)
{
    char bytes[64 * KIB];
    for (;;) {
        ssize_t got = read(fd, bytes, sizeof(bytes));
        if (got <= 0)
            return got == 0 && fflush(copy) == 0;
        if (!fwrite(bytes, (size_t)got, 1, copy))
            return false;
    }
}

static bool copy_pipe(struct log_source *log)
{
    int fd = open_log(log);
    log->copy = fd >= 0 ? tmpfile() : NULL;
    bool ok = log->copy && copy_bytes(fd, log->copy);
    if (!ok)
        log_line("cannot copy %s to a temporary file: %s", log->name, strerror(errno));
    if (fd >= 0)
        close(fd);
    return ok;
}

struct source *log_source_open(const char *path, bool is_read_again, struct span_owners *owners)
{
    static const struct source_methods methods = {.rows = log_rows,
                                                  .records = log_records,
                                                  .trace = log_trace,
                                                  .extent = log_extent,
                                                  .free = log_free};
    struct stat status = {0};
    struct log_source *log =
        is_stdin(path) || stat(path, &status) == 0 ? calloc(1, sizeof(*log)) : NULL;
    if (!log) {
        log_line("cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    log->source = (struct source){.methods = &methods, .path = path};
    log->owners = span_owners_retain(owners);
    log->name = is_stdin(path) ? "standard input" : path;
    if (!is_read_again || S_ISREG(status.st_mode) || copy_pipe(log))
        return &log->source;
    log_free(&log->source);
    return NULL;
}

struct log_copying {
    struct span_owners *owners;
    struct source *copy;
};

static bool copy_line(void *context, struct text line, const struct summary_row *row)
{
    struct log_copying *copying = context;
    enum span_claim claim = claim_line(copying->owners, copying->copy, line);
    if (claim != SPAN_OWNED)
        return claim == SPAN_DUPLICATE;
    return archive_copy_add(copying->copy, line, row);
}

/* A failure sets the copy's problem. */
static bool fill_copy(struct log_source *log, struct source *copy)
{
    struct log_reading reading = {.name = log->name,
                                  .warns = true,
                                  .reads_records = true,
                                  .handle = copy_line,
                                  .context = &(struct log_copying){log->owners, copy}};
    if (!log_read(open_log(log), &reading, copy))
        return false;
    return archive_copy_finish(copy);
}

struct source *log_source_copy(const char *path, struct span_owners *owners)
{
    struct source *log = log_source_open(path, false, owners);
    if (!log)
        return NULL;
    struct source *copy = archive_copy_new(path);
    if (!copy || !fill_copy((struct log_source *)log, copy)) {
        log_line("%s", copy && copy->problem[0] ? copy->problem : "out of memory");
        if (copy)
            copy->methods->free(copy);
        copy = NULL;
    }
    log_free(log);
    return copy;
}

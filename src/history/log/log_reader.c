#include "log_reader.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/phrase.h"
#include "foreign_file.h"
#include "io/clock.h"
#include "io/log.h"
#include "log_stream.h"
#include "record/record_json.h"

enum {
    MAX_WARNINGS = 100,
    MAGIC_BYTES = 512, /* every magic number lies within this many */
};

static const int64_t progress_interval_ns = 200 * MILLISECOND_NS;

struct log_reader {
    const struct log_reading *reading;
    struct source *source;
    struct log_stream *stream;
    struct buf pending; /* the line that has not ended yet */
    struct buf labels;
    size_t line;
    size_t rows;
    size_t skipped, first_skipped_line;
    bool in_overlong_line;
    struct {
        size_t count, first_line;
        const char *first_key;
    } unlistable;

    /* A log can start with any number of other lines, since an engine may write to the same output.
     * So warnings are held until a record shows that the file is a log. A file that is not gets one
     * message instead, which says what it is. */
    bool has_record;
    struct buf held_warnings; /* each ends in a line feed */
    struct buf description;

    off_t file_bytes;         /* 0 if unknown */
    int64_t next_progress_ns; /* 0 if not on a terminal */
    bool progress_shown;
};

static void clear_progress(struct log_reader *reader)
{
    if (reader->progress_shown)
        fputs("\r\033[K", stderr);
    reader->progress_shown = false;
}

static void show_progress(struct log_reader *reader)
{
    if (!reader->next_progress_ns || clock_now_ns() < reader->next_progress_ns)
        return;
    reader->next_progress_ns = clock_now_ns() + progress_interval_ns;
    reader->progress_shown = true;
    fprintf(stderr, "\r\033[K%s: %zu rows", reader->reading->name, reader->rows);
    if (reader->file_bytes)
        fprintf(stderr, ", %.0f%%",
                100 * (double)log_stream_offset(reader->stream) / (double)reader->file_bytes);
}

static void print_held_warnings(struct log_reader *reader)
{
    for (struct text rest = buf_text(&reader->held_warnings); rest.len;) {
        struct text warning = text_split(&rest, '\n');
        clear_progress(reader);
        log_line("%s:%.*s", reader->reading->name, (int)warning.len, warning.data);
    }
    buf_clear(&reader->held_warnings);
}

static void skip_line(struct log_reader *reader, const char *problem)
{
    if (!reader->skipped)
        reader->first_skipped_line = reader->line;
    if (reader->reading->warns && ++reader->skipped <= MAX_WARNINGS)
        buf_printf(&reader->held_warnings, "%zu: line skipped: %s\n", reader->line, problem);
    if (reader->has_record)
        print_held_warnings(reader);
}

static void skip_invalid_line(struct log_reader *reader, struct text line, const char *problem)
{
    if (!reader->has_record)
        reader->has_record = summary_row_is_record(line);
    if (!reader->has_record && !reader->description.len)
        foreign_file_describe(&reader->description, line);
    bool has_lone_cr = memchr(line.data, '\r', line.len);
    skip_line(reader, has_lone_cr ? "lines must end in LF or CRLF, not CR" : problem);
}

static void note_if_unlistable(struct log_reader *reader, struct text line)
{
    const char *key = record_json_corrupt_key(line);
    if (!key)
        return;
    if (!reader->unlistable.count) {
        reader->unlistable.first_line = reader->line;
        reader->unlistable.first_key = key;
    }
    reader->unlistable.count++;
}

static bool handle_with_symptoms(struct log_reader *reader, struct text line,
                                 struct summary_row *row)
{
    struct record *record = record_new();
    enum error error = record ? record_json_read(record, line) : ERROR_NO_MEMORY;
    if (!error)
        symptoms_of_record(&row->symptoms, record);
    else if (error == ERROR_CORRUPT)
        note_if_unlistable(reader, line);
    bool ok =
        error != ERROR_NO_MEMORY && reader->reading->handle(reader->reading->context, line, row);
    record_release(record);
    return ok;
}

static struct text without_padding(struct text line)
{
    /* Files that were joined can have a byte order mark on any line. */
    const struct text bom = TEXT("\xef\xbb\xbf");
    /* A crash, or truncation under a writer that does not append, leaves zeros before a line. */
    while (line.len > 1 && line.data[0] == '\0' && (line.data[1] == '\0' || line.data[1] == '{'))
        line = text_after(line, 1);
    return text_trim(text_starts_with(line, bom) ? text_after(line, bom.len) : line);
}

/* False if the handler failed. */
static bool read_line(struct log_reader *reader, struct text line)
{
    const struct log_reading *reading = reader->reading;
    reader->line++;
    if (reader->in_overlong_line) {
        reader->in_overlong_line = false;
        if (!reader->description.len)
            buf_puts(&reader->description, "a file whose first line is longer than 64 MiB");
        skip_line(reader, "longer than 64 MiB");
        return true;
    }
    line = without_padding(line);
    if (!line.len)
        return true;
    /* Lines are parsed until one is valid, so that another tool's file is always refused. */
    if (reader->rows && reading->prefilter && !filter_may_pass_line(reading->prefilter, line)) {
        reader->rows++;
        return true;
    }

    struct summary_row row;
    const char *problem = summary_row_parse(&row, line, &reader->labels);
    if (problem) {
        skip_invalid_line(reader, line, problem);
        return true;
    }
    if (!reader->has_record) {
        reader->has_record = true;
        print_held_warnings(reader);
    }
    reader->rows++;
    if (reading->reads_records)
        return handle_with_symptoms(reader, line, &row);
    return reading->handle(reading->context, line, &row);
}

/* Leaves only the unfinished last line pending. The first `searched` bytes have no line feed. */
static bool read_whole_lines(struct log_reader *reader, size_t searched)
{
    struct buf *pending = &reader->pending;
    size_t start = 0;
    while (searched < pending->len) {
        const char *end = memchr(pending->data + searched, '\n', pending->len - searched);
        if (!end)
            break;
        searched = (size_t)(end - pending->data) + 1;
        if (!read_line(reader, (struct text){pending->data + start, searched - start}))
            return false;
        start = searched;
    }
    if (start)
        buf_consume(pending, start);
    if (pending->len > MAX_LINE_BYTES) {
        reader->in_overlong_line = true;
        pending->len = 0;
    }
    return true;
}

static bool fail_for_memory(struct log_reader *reader)
{
    return source_fail(reader->source, "%s: out of memory at line %zu", reader->reading->name,
                       reader->line);
}

static bool fail_in_handler(struct log_reader *reader)
{
    return reader->source->problem[0] ? false : fail_for_memory(reader);
}

static bool refuse_as(struct log_reader *reader, struct text description)
{
    return source_fail(reader->source,
                       "%s: no request records, as --request-log writes them: it is %.*s",
                       reader->reading->name, (int)description.len, description.data);
}

static bool check_rows(struct log_reader *reader)
{
    if (reader->rows)
        return true;
    if (reader->has_record)
        return source_fail(reader->source, "%s: none of its request records is valid",
                           reader->reading->name);
    if (reader->description.len)
        return refuse_as(reader, buf_text(&reader->description));
    return refuse_as(reader, TEXT("empty"));
}

static void note_omissions(struct log_reader *reader, bool is_cut_short)
{
    struct buf text = BUF(KIB);
    if (reader->skipped)
        buf_printf(&text, "; %s could not be read, the first at line %zu",
                   phrase_counted((int64_t)reader->skipped, "line").text,
                   reader->first_skipped_line);
    if (reader->unlistable.count)
        buf_printf(&text, "; the lists lack %s, the first at line %zu, whose %s is not valid",
                   phrase_counted((int64_t)reader->unlistable.count, "request").text,
                   reader->unlistable.first_line, reader->unlistable.first_key);
    if (is_cut_short)
        buf_printf(&text, "; the gzip data is cut short after %s",
                   phrase_counted((int64_t)reader->rows, "row").text);
    if (text.len)
        snprintf(reader->source->omitted, sizeof(reader->source->omitted), "%.200s:%.*s",
                 reader->reading->name, (int)text.len - 1, text.data + 1);
    buf_fini(&text);
}

static bool finish(struct log_reader *reader, enum log_stream_status status)
{
    const char *name = reader->reading->name;
    if (status == LOG_STREAM_NO_MEMORY)
        return fail_for_memory(reader);
    if (!read_line(reader, buf_text(&reader->pending)))
        return fail_in_handler(reader);
    clear_progress(reader);
    if (reader->has_record && reader->skipped > MAX_WARNINGS)
        log_line("%s: %zu lines skipped in all", name, reader->skipped);
    if (reader->unlistable.count)
        log_line("%s:%zu: its %s is not valid, so the request is in the totals but not in the "
                 "lists (%zu in all)",
                 name, reader->unlistable.first_line, reader->unlistable.first_key,
                 reader->unlistable.count);
    if (reader->reading->warns)
        note_omissions(reader, status == LOG_STREAM_CUT_SHORT);
    if (status == LOG_STREAM_END)
        return check_rows(reader);

    source_fail(reader->source, "%s: the gzip data is cut short or damaged after %zu rows", name,
                reader->rows);
    /* A file that is still being written is only cut short, and its rows so far are good. */
    bool is_usable = reader->rows && status == LOG_STREAM_CUT_SHORT;
    if (is_usable && reader->reading->warns)
        log_line("%s", reader->source->problem);
    return is_usable;
}

static bool read_file(struct log_reader *reader)
{
    enum log_stream_status status = LOG_STREAM_MORE;
    while (status == LOG_STREAM_MORE && reader->pending.len < MAGIC_BYTES)
        status = log_stream_read(reader->stream, &reader->pending);
    const char *format = foreign_file_by_magic(buf_text(&reader->pending));
    if (format)
        return refuse_as(reader, text_of(format));

    for (size_t searched = 0; status != LOG_STREAM_UNREADABLE;) {
        if (!read_whole_lines(reader, searched))
            return fail_in_handler(reader);
        if (status != LOG_STREAM_MORE)
            return finish(reader, status);
        show_progress(reader);
        searched = reader->pending.len;
        status = log_stream_read(reader->stream, &reader->pending);
    }
    return source_fail(reader->source, "cannot read %s: %s", reader->reading->name,
                       strerror(errno));
}

bool log_read(int fd, const struct log_reading *reading, struct source *source)
{
    if (fd < 0)
        return source_fail(source, "cannot read %s: %s", reading->name, strerror(errno));
    struct log_reader reader = {
        .reading = reading,
        .source = source,
        .stream = log_stream_new(fd),
        .pending = BUF(MAX_LINE_BYTES + 2 * LOG_STREAM_READ_BYTES),
        .labels = BUF(2 * MAX_LINE_BYTES),
        .held_warnings = BUF(MAX_WARNINGS * KIB),
        .description = BUF(KIB),
    };
    struct stat status;
    if (isatty(STDERR_FILENO))
        reader.next_progress_ns = clock_now_ns() + progress_interval_ns;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        reader.file_bytes = status.st_size;
    source->problem[0] = '\0';
    bool ok = reader.stream ? read_file(&reader) : fail_for_memory(&reader);
    clear_progress(&reader);
    log_stream_free(reader.stream);
    close(fd);
    buf_fini(&reader.pending);
    buf_fini(&reader.labels);
    buf_fini(&reader.held_warnings);
    buf_fini(&reader.description);
    return ok;
}

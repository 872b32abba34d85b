#include "log_reader.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "io/clock.h"
#include "io/log.h"

enum {
    READ_BYTES = 256 * 1024,
    MAX_WARNINGS = 100
};

static const int64_t progress_interval_ns = 200 * MILLISECOND_NS;

struct reader {
    const struct log_reading *reading;
    const char *name;
    struct buf labels;
    gzFile file;
    off_t file_bytes; /* 0 if unknown */
    size_t line;
    size_t rows;
    size_t skipped;
    bool in_overlong_line;
    int64_t next_progress_ns; /* 0 if not on a terminal */
    bool progress_shown;
};

static void clear_progress(struct reader *reader)
{
    if (reader->progress_shown)
        fputs("\r\033[K", stderr);
    reader->progress_shown = false;
}

static void show_progress(struct reader *reader)
{
    if (!reader->next_progress_ns || clock_now_ns() < reader->next_progress_ns)
        return;
    reader->next_progress_ns = clock_now_ns() + progress_interval_ns;
    reader->progress_shown = true;
    fprintf(stderr, "\r\033[K%s: %zu rows", reader->name, reader->rows);
    if (reader->file_bytes)
        fprintf(stderr, ", %.0f%%",
                100 * (double)gzoffset(reader->file) / (double)reader->file_bytes);
}

static void skip_line(struct reader *reader, const char *problem)
{
    clear_progress(reader);
    if (reader->reading->warns && ++reader->skipped <= MAX_WARNINGS)
        log_line("%s:%zu: line skipped: %s", reader->name, reader->line, problem);
}

static bool read_line(struct reader *reader, struct text line)
{
    /* Files that were joined can have one on any line. */
    const struct text bom = TEXT("\xef\xbb\xbf");
    reader->line++;
    if (reader->in_overlong_line) {
        reader->in_overlong_line = false;
        skip_line(reader, "longer than 64 MiB");
        return true;
    }
    line = text_trim(text_starts_with(line, bom) ? text_after(line, bom.len) : line);
    if (!line.len)
        return true;

    const struct log_reading *reading = reader->reading;
    if (reading->sieve && !filter_may_pass_line(reading->sieve, line)) {
        reader->rows++;
        return true;
    }

    struct summary_row row;
    const char *problem = summary_row_parse(&row, line, &reader->labels);
    if (problem)
        skip_line(reader, memchr(line.data, '\r', line.len) ? "lines must end in LF or CRLF, not CR"
                                                            : problem);
    reader->rows += !problem;
    return problem || reading->handle(reading->context, line, &row);
}

/* Leaves the unfinished last line in `pending`, of which the first `searched` bytes hold no LF. */
static bool read_whole_lines(struct reader *reader, struct buf *pending, size_t searched)
{
    size_t start = 0;
    const char *end;
    while ((end = memchr(pending->data + searched, '\n', pending->len - searched))) {
        searched = (size_t)(end - pending->data) + 1;
        if (!read_line(reader, (struct text){pending->data + start, searched - start}))
            return false;
        start = searched;
    }
    buf_consume(pending, start);
    if (pending->len > MAX_LINE_BYTES) {
        reader->in_overlong_line = true;
        pending->len = 0;
    }
    return true;
}

/* False if memory ran out. */
static bool read_lines(struct reader *reader)
{
    struct buf pending = BUF(MAX_LINE_BYTES + READ_BYTES);
    bool ok;
    int got;
    while ((ok = buf_reserve(&pending, READ_BYTES)) &&
           (got = gzread(reader->file, pending.data + pending.len, READ_BYTES)) > 0) {
        size_t searched = pending.len;
        pending.len += (size_t)got;
        if (!(ok = read_whole_lines(reader, &pending, searched)))
            break;
        show_progress(reader);
    }
    ok = ok && read_line(reader, buf_text(&pending));
    buf_fini(&pending);
    clear_progress(reader);
    return ok;
}

static bool read_file(struct reader *reader, struct source *source)
{
    if (!read_lines(reader))
        return source_fail(source, "%s: out of memory at line %zu", reader->name, reader->line);
    int status, cause = errno;
    gzerror(reader->file, &status);
    if (reader->skipped > MAX_WARNINGS)
        log_line("%s: %zu lines skipped in all", reader->name, reader->skipped);
    if (status == Z_ERRNO)
        return source_fail(source, "cannot read %s: %s", reader->name, strerror(cause));
    if (status == Z_OK)
        return reader->rows || source_fail(source,
                                           "%s: no request records; expected UTF-8 JSON lines, as "
                                           "--request-log writes them",
                                           reader->name);
    source_fail(source, "%s: the gzip data is cut short or damaged after %zu rows", reader->name,
                reader->rows);
    /* A file still being written is only cut short, and its rows so far are good. */
    bool is_good = reader->rows && status == Z_BUF_ERROR;
    if (is_good && reader->reading->warns)
        log_line("%s", source->problem);
    return is_good;
}

bool log_read(int fd, const struct log_reading *reading, struct source *source)
{
    struct stat status;
    struct reader reader = {
        .reading = reading,
        .name = reading->name,
        .labels = BUF(2 * MAX_LINE_BYTES),
        .file = fd >= 0 ? gzdopen(fd, "rb") : NULL,
    };
    if (!reader.file)
        return source_fail(source, "cannot read %s: %s", reader.name, strerror(errno));
    if (isatty(STDERR_FILENO))
        reader.next_progress_ns = clock_now_ns() + progress_interval_ns;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        reader.file_bytes = status.st_size;
    gzbuffer(reader.file, READ_BYTES / 2);
    bool ok = read_file(&reader, source);
    gzclose(reader.file);
    buf_fini(&reader.labels);
    return ok;
}

#include "log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/paths.h"
#include "io/write.h"
#include "record/record_json.h"

static bool is_same_file(const struct stat *status, int fd)
{
    struct stat other;
    return fstat(fd, &other) == 0 && other.st_dev == status->st_dev &&
           other.st_ino == status->st_ino;
}

bool log_file_open(struct log_file *file)
{
    char *path = file->path;
    int fd = STDOUT_FILENO;
    if (strcmp(path, "-") != 0) {
        paths_make_parents(path);
        fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
        if (fd < 0)
            return false;
        if (file->fd >= 0)
            close(file->fd);
        char last;
        off_t size = lseek(fd, 0, SEEK_END);
        file->ends_mid_line = size > 0 && pread(fd, &last, 1, size - 1) == 1 && last != '\n';
    }
    struct stat status = {0};
    fstat(fd, &status);
    file->fd = fd;
    file->is_pipe = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    file->is_shared = file->engine_shares_output && (is_same_file(&status, STDOUT_FILENO) ||
                                                     is_same_file(&status, STDERR_FILENO));
    return true;
}

/* `piece` is a line feed followed by whole lines. That line feed is written only if the file may
 * end in the middle of a line. */
static void write_piece(struct log_file *file, struct text piece, struct log_write_result *result)
{
    if (file->is_pipe && file->is_shared && piece.len > PIPE_BUF) {
        result->cause = "a line over 4 KiB cannot be written whole to a pipe that the engine also "
                        "writes to; log to a file";
        return;
    }
    size_t start = file->ends_mid_line || file->is_shared ? 0 : 1;
    size_t end = start + write_all(file->fd, text_after(piece, start));
    if (end < piece.len)
        result->cause = strerror(errno);
    if (end > start)
        file->ends_mid_line = piece.data[end - 1] != '\n';
    for (size_t at = 1; at < end; at++) {
        at = (size_t)((const char *)rawmemchr(piece.data + at, '\n') - piece.data);
        result->written_lines += at < end;
    }
}

struct log_write_result log_file_write(struct log_file *file, struct buf *lines,
                                       struct record **records, size_t count)
{
    struct log_write_result result = {0};
    if (file->fd < 0 && !log_file_open(file))
        return (struct log_write_result){.cause = strerror(errno)};
    buf_clear(lines);
    buf_putc(lines, '\n');
    for (size_t i = 0; i < count; i++) {
        record_json_write(lines, records[i]);
        buf_putc(lines, '\n');
    }
    if (lines->error)
        return (struct log_write_result){.cause = strerror(ENOMEM)};

    /* Each piece starts at the line feed that ended the one before. */
    for (struct text rest = buf_text(lines); rest.len > 1;) {
        struct text piece = rest;
        if (file->is_pipe && rest.len > PIPE_BUF) {
            const char *end = memrchr(rest.data + 1, '\n', PIPE_BUF - 1);
            if (!end)
                end = rawmemchr(rest.data + 1, '\n');
            piece.len = (size_t)(end + 1 - rest.data);
        }
        write_piece(file, piece, &result);
        rest = text_after(rest, piece.len - 1);
    }
    return result;
}

void log_file_close(struct log_file *file)
{
    if (file->fd > STDERR_FILENO)
        close(file->fd);
    file->fd = -1;
}

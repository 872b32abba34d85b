#include "kernel_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"

struct text kernel_file_read(struct kernel_file *file, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    int path_len = vsnprintf(path, sizeof(path), path_format, arguments);
    va_end(arguments);
    if (path_len >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return NO_TEXT;
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NO_TEXT;
    ssize_t len = read(fd, file->bytes, sizeof(file->bytes));
    int cause = errno;
    close(fd);
    errno = cause;
    return len < 0 ? NO_TEXT : (struct text){file->bytes, (size_t)len};
}

int64_t kernel_file_next_number(struct text *rest)
{
    int64_t number;
    struct text word = text_trim(text_split(rest, ' '));
    return text_to_int(word, &number) && number >= 0 ? number : UNKNOWN;
}

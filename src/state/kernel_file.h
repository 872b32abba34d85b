/* The small files of /proc and of cgroups. */
#pragma once

#include "base/text.h"

struct kernel_file {
    char bytes[4096];
};

/* The start of the file, borrowed from `file`; or absent, with errno set. */
struct text kernel_file_read(struct kernel_file *file, const char *path_format, ...)
    __attribute__((format(printf, 2, 3)));

/* Takes the next word from `rest`. UNKNOWN unless it is a number that is not negative. */
int64_t kernel_file_next_number(struct text *rest);

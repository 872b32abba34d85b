/* File paths. */
#pragma once

#include <string.h>
#include <sys/stat.h>

/* Makes the directories that lead to `path`. Any failure shows when that is opened. */
static inline void paths_make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

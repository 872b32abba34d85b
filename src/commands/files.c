#include "files.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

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

#include "files.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "admin_client.h"
#include "history/disk/archive.h"
#include "history/disk/archive_source.h"
#include "history/disk/data_dir.h"
#include "history/log/log_source.h"
#include "history/log/unique_source.h"
#include "io/clock.h"
#include "io/log.h"
#include "sidecar_source.h"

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

static bool is_directory(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool files_keeps_runs(const char *path)
{
    return admin_client_is_url(path) || is_directory(path);
}

bool files_can_be_read_again(const char *path)
{
    struct stat status;
    if (files_keeps_runs(path))
        return true;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool add_engine_source(struct engine_sources *sources, const char *path)
{
    if (admin_client_is_url(path))
        return engine_sources_add(sources, sidecar_source_engine(path));
    if (is_directory(path))
        return engine_sources_add(sources, (struct engine_source){.dir = path});
    return true;
}

bool files_read_runs(char **paths, size_t count, const struct filter *filter, size_t limit,
                     struct queue *runs)
{
    struct engine_sources sources = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_engine_source(&sources, paths[i]);
    if (ok)
        ok = engine_sources_runs(&sources, filter, limit, runs);
    if (!ok || sources.gap[0])
        log_line("%s", ok ? sources.gap : "out of memory");
    engine_sources_fini(&sources);
    return ok;
}

/* This also covers rows that have no span id. */
static bool is_among(const char *path, char *const *others, size_t count)
{
    struct stat status, other;
    if (stat(path, &status) != 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (stat(others[i], &other) == 0 && other.st_dev == status.st_dev &&
            other.st_ino == status.st_ino) {
            log_line("%s is the same as %s, and is read once", path, others[i]);
            return true;
        }
    }
    return false;
}

/* Sources that are being opened. The functions on it print the reason before they return false. */
struct file_set {
    char **paths;
    size_t count;
    enum files_use use;
    struct source **sources;    /* one for each path; NULL until it is open */
    struct span_owners *owners; /* NULL if no request can be in two of them */
};

static bool fail_for_memory(void)
{
    log_line("out of memory");
    return false;
}

/* A running sidecar writes its requests a moment after they end. Without this wait, a script that
 * sends a request and then runs `explain last` would be told about the one before. */
static void wait_for_writer(const char *path)
{
    static bool has_waited;
    bool is_in_use;
    int64_t used_unix_ns;
    if (has_waited || !data_dir_find_use(path, &is_in_use, &used_unix_ns) || !is_in_use)
        return;
    has_waited = true;
    struct timespec pause = clock_timespec(ARCHIVE_WRITE_INTERVAL_NS * 3 / 2);
    nanosleep(&pause, NULL);
}

static bool open_directories(struct file_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        char problem[512];
        if (!is_directory(set->paths[i]))
            continue;
        wait_for_writer(set->paths[i]);
        set->sources[i] = archive_source_open(set->paths[i], problem, sizeof(problem));
        if (!set->sources[i]) {
            log_line("%s", problem);
            return false;
        }
    }
    return true;
}

static bool open_sidecars(struct file_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const char *path = set->paths[i];
        if (!admin_client_is_url(path))
            continue;
        if (set->use == FILES_BROWSED)
            set->sources[i] = sidecar_source_copy(path);
        else
            set->sources[i] = sidecar_source_open(path);
        if (!set->sources[i])
            return false;
    }
    return true;
}

/* Only the directories are open so far. */
static bool may_share_requests(const struct file_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        if (!set->sources[i])
            return set->count > 1;
    }
    return unique_source_is_needed(set->sources, set->count);
}

/* Of the directories and the sidecars. A log does this by itself. */
static bool make_sources_unique(struct file_set *set)
{
    set->owners = span_owners_new();
    if (!set->owners)
        return fail_for_memory();
    for (size_t i = 0; i < set->count; i++) {
        if (!set->sources[i])
            continue;
        struct source *source = set->sources[i] = unique_source_new(set->sources[i], set->owners);
        if (!source)
            return fail_for_memory();
        /* Reading it now makes it the owner before any log. It has content and the engine's spans,
         * which the viewer shows and a log lacks. */
        if (set->use == FILES_BROWSED && !source->methods->extent(source, &(struct extent){0})) {
            log_line("%s", source->problem[0] ? source->problem : "out of memory");
            return false;
        }
    }
    return true;
}

static bool open_logs(struct file_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const char *path = set->paths[i];
        if (set->sources[i])
            continue;
        if (refuse_part_of_data_dir(path))
            return false;
        if (set->use == FILES_BROWSED)
            set->sources[i] = log_source_copy(path, set->owners);
        else
            set->sources[i] = log_source_open(path, set->use == FILES_READ_AGAIN, set->owners);
        if (!set->sources[i])
            return false;
    }
    return true;
}

static bool open_set(struct file_set *set)
{
    set->sources = calloc(set->count + 1, sizeof(struct source *));
    if (!set->sources)
        return fail_for_memory();
    if (!open_directories(set))
        return false;
    bool may_share = may_share_requests(set);
    if (!open_sidecars(set))
        return false;
    if (may_share && !make_sources_unique(set))
        return false;
    return open_logs(set);
}

static void close_set(struct file_set *set)
{
    for (size_t i = 0; set->sources && i < set->count; i++) {
        if (set->sources[i])
            set->sources[i]->methods->free(set->sources[i]);
    }
    free(set->sources);
    span_owners_release(set->owners);
}

/* Moves `count` sources out of the set. NULL after printing the reason. */
static struct history *take_history(struct file_set *set, size_t first, size_t count)
{
    struct history *history = history_new();
    bool ok = history != NULL;
    for (size_t i = first; ok && i < first + count; i++) {
        ok = history_add(history, set->sources[i]);
        set->sources[i] = NULL;
        if (ok)
            ok = add_engine_source(history_engines(history), set->paths[i]);
    }
    if (ok)
        return history;
    log_line("out of memory");
    history_free(history);
    return NULL;
}

struct history *files_open(char **paths, size_t count, enum files_use use)
{
    struct file_set set = {.paths = calloc(count + 1, sizeof(*paths)), .use = use};
    if (!set.paths) {
        log_line("out of memory");
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_among(paths[i], set.paths, set.count))
            set.paths[set.count++] = paths[i];
    }
    struct history *history = open_set(&set) ? take_history(&set, 0, set.count) : NULL;
    close_set(&set);
    free(set.paths);
    return history;
}

bool files_open_pair(char **paths, enum files_use use, struct history *histories[2])
{
    struct file_set set = {.paths = paths, .count = 2, .use = use};
    histories[0] = open_set(&set) ? take_history(&set, 0, 1) : NULL;
    histories[1] = histories[0] ? take_history(&set, 1, 1) : NULL;
    close_set(&set);
    if (!histories[1])
        history_free(histories[0]);
    return histories[1] != NULL;
}

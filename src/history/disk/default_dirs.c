#include "history/disk/default_dirs.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* "RETENTION_NS ADMIN_ADDRESS". Only a directory with this file is a default one. */
#define NOTES_FILE "default"

static const char *absolute_path_in(const char *variable)
{
    const char *value = getenv(variable);
    return value && value[0] == '/' ? value : NULL;
}

const char *default_dirs_find_root(char root[PATH_MAX])
{
    const char *state = absolute_path_in("XDG_STATE_HOME"), *home = absolute_path_in("HOME");
    struct stat status;
    if (!state && !home)
        return "neither HOME nor XDG_STATE_HOME names a directory";
    if (!state && (stat(home, &status) != 0 || !S_ISDIR(status.st_mode)))
        return "the home directory does not exist";
    /* As under sudo, where root's files would keep the user out of ~/.local. */
    if (!state && status.st_uid != geteuid())
        return "the home directory is another user's";
    int len = snprintf(root, PATH_MAX, "%s%s/tracecar", state ? state : home,
                       state ? "" : "/.local/state");
    return len < PATH_MAX - 2 * NAME_MAX ? NULL : "the path of the state directory is too long";
}

char *default_dirs_path(const char *root, const char *engine_name, int port)
{
    char *path;
    if (asprintf(&path, "%s/%s-%d", root, engine_name, port) < 0)
        return NULL;
    for (char *letter = path + strlen(root); *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return path;
}

/* The line has one length and is written in place, so a reader never finds it empty, and a full
 * disk leaves no earlier one behind. */
void default_dir_write_notes(const struct data_dir *dir, const union address *admin)
{
    const struct data_dir_config *config = data_dir_config(dir);
    char address[ADDRESS_TEXT_BYTES] = "";
    int fd = data_dir_open_file(config->path, NOTES_FILE,
                                config->is_default ? O_WRONLY | O_CREAT : O_WRONLY);
    if (fd < 0)
        return;
    if (admin)
        address_format_reachable(*admin, address);
    dprintf(fd, "%-20lld %-*s\n", (long long)config->retention_ns, ADDRESS_TEXT_BYTES, address);
    close(fd);
}

/* False if it has none. Damaged ones set no limit, so that nothing is removed for them. */
static bool read_notes(struct default_dir *dir)
{
    char line[128];
    int fd = data_dir_open_file(dir->path, NOTES_FILE, O_RDONLY);
    if (fd < 0)
        return false;
    ssize_t len = read(fd, line, sizeof(line));
    close(fd);
    struct text rest = {line, len > 0 ? (size_t)len : 0};
    if (!text_to_int(text_split(&rest, ' '), &dir->retention_ns) || dir->retention_ns < 0)
        dir->retention_ns = 0;
    rest = text_trim(rest);
    if (dir->is_in_use && rest.len && rest.len < ADDRESS_TEXT_BYTES)
        snprintf(dir->admin_url, sizeof(dir->admin_url), "http://%.*s", (int)rest.len, rest.data);
    return true;
}

/* False if it is no default directory. One that the user has renamed or copied is the user's. */
static bool describe(struct default_dir *dir, const char *root, const char *name)
{
    *dir = (struct default_dir){0};
    if (fnmatch("+([[:alpha:]])?(.+([[:alpha:]]))-+([0-9])", name, FNM_EXTMATCH) != 0)
        return false;
    if (snprintf(dir->path, PATH_MAX, "%s/%s", root, name) >= PATH_MAX)
        return false;
    if (!data_dir_find_use(dir->path, &dir->is_in_use, &dir->used_unix_ns))
        return false;
    return read_notes(dir);
}

static int by_path(const void *a, const void *b)
{
    const struct default_dir *first = a, *second = b;
    return strcmp(first->path, second->path);
}

static bool append(struct default_dirs *dirs, const struct default_dir *dir)
{
    struct default_dir *items = reallocarray(dirs->items, dirs->count + 1, sizeof(*items));
    if (!items)
        return false;
    items[dirs->count++] = *dir;
    dirs->items = items;
    return true;
}

bool default_dirs_list(struct default_dirs *dirs)
{
    char root[PATH_MAX];
    *dirs = (struct default_dirs){0};
    if (default_dirs_find_root(root))
        return true;
    DIR *folder = opendir(root);
    if (!folder)
        return errno != ENOMEM;
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(folder));) {
        struct default_dir dir;
        if (describe(&dir, root, entry->d_name))
            ok = append(dirs, &dir);
    }
    closedir(folder);
    if (dirs->count)
        qsort(dirs->items, dirs->count, sizeof(*dirs->items), by_path);
    return ok;
}

void default_dirs_fini(struct default_dirs *dirs)
{
    free(dirs->items);
    *dirs = (struct default_dirs){0};
}

bool default_dir_remove(const struct default_dir *dir)
{
    return data_dir_remove(dir->path, dir->used_unix_ns, NOTES_FILE);
}

#include "history/disk/data_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "io/log.h"
#include "io/paths.h"

/* It names the format, and the writer holds a lock on it. */
#define FORMAT_FILE "format"
#define FORMAT_PREFIX "tracecar data "
#define CLOCK_FILE "clock"

struct data_dir {
    const struct data_dir_config *config;
    int format_fd;
    struct retention *retention;
    atomic_size_t used[DATA_USER_COUNT];
};

/* The inode of the format file that this process has locked, or 0. Closing any descriptor of that
 * file would give up the lock, so it must not be opened again. */
static _Atomic ino_t locked_inode;
static _Atomic dev_t locked_device;

int data_dir_open_file(const char *path, const char *name, int flags)
{
    char file[PATH_MAX];
    if (snprintf(file, sizeof(file), "%s/%s", path, name) >= (int)sizeof(file)) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return open(file, flags | O_CLOEXEC, 0600);
}

/* An empty file is accepted: it is left when the directory was made on a full disk. */
static bool check_format(int fd, const char *path, char *problem, size_t problem_bytes)
{
    char line[64];
    int64_t format = 0;
    ssize_t len = pread(fd, line, sizeof(line), 0);
    struct text text = {line, len > 0 ? (size_t)len : 0};
    if (text_starts_with(text, TEXT(FORMAT_PREFIX)))
        text_to_int(text_trim(text_after(text, strlen(FORMAT_PREFIX))), &format);
    if (len < 0)
        snprintf(problem, problem_bytes, "cannot read %s/" FORMAT_FILE ": %s", path,
                 strerror(errno));
    else if (format > DATA_FORMAT)
        snprintf(problem, problem_bytes,
                 "%s was written by a newer tracecar: its format is %lld, and this one reads %d",
                 path, (long long)format, DATA_FORMAT);
    else if (len && format < 1)
        snprintf(problem, problem_bytes, "%s/" FORMAT_FILE " is damaged, or is not tracecar's",
                 path);
    else
        return true;
    return false;
}

bool data_dir_check(const char *path, char *problem, size_t problem_bytes)
{
    int fd = data_dir_open_file(path, FORMAT_FILE, O_RDONLY);
    if (fd < 0) {
        snprintf(problem, problem_bytes, "%s: %s", path,
                 errno == ENOENT ? "is a directory, but not one that --data-dir made"
                                 : strerror(errno));
        return false;
    }
    bool ok = check_format(fd, path, problem, problem_bytes);
    close(fd);
    return ok;
}

bool data_dir_owns(const char *name)
{
    return strcmp(name, FORMAT_FILE) == 0 || strcmp(name, CLOCK_FILE) == 0 ||
           fnmatch("*.db", name, 0) == 0 || fnmatch("*.db-*", name, 0) == 0 ||
           fnmatch("journal.[01]", name, 0) == 0;
}

static bool stat_file(const char *path, const char *name, struct stat *status)
{
    char file[PATH_MAX];
    if (snprintf(file, sizeof(file), "%s/%s", path, name) >= (int)sizeof(file))
        return false;
    return stat(file, status) == 0;
}

/* The clock's file is written every minute of a run, and at its end. 0 if there is none. */
static int64_t last_use_unix_ns(const char *path)
{
    struct stat status;
    if (!stat_file(path, CLOCK_FILE, &status))
        return 0;
    return status.st_mtim.tv_sec * SECOND_NS + status.st_mtim.tv_nsec;
}

bool data_dir_find_use(const char *path, bool *is_in_use, int64_t *used_unix_ns)
{
    struct stat status;
    if (!stat_file(path, FORMAT_FILE, &status) || !S_ISREG(status.st_mode))
        return false;
    if (status.st_ino == locked_inode && status.st_dev == locked_device)
        return false;
    int fd = data_dir_open_file(path, FORMAT_FILE, O_RDONLY);
    if (fd < 0)
        return false;
    struct flock lock = {.l_type = F_WRLCK};
    *is_in_use = fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    *used_unix_ns = last_use_unix_ns(path);
    close(fd);
    return true;
}

/* The files that mark it go last, so that an interrupted removal is finished later. */
static void remove_files(DIR *folder, const char *also)
{
    for (struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (fnmatch("@(history|engine|spool|journal).@(db|db[-.]*|sent|[01])", name,
                    FNM_EXTMATCH) == 0)
            unlinkat(dirfd(folder), name, 0);
    }
    unlinkat(dirfd(folder), CLOCK_FILE, 0);
    unlinkat(dirfd(folder), also, 0);
    unlinkat(dirfd(folder), FORMAT_FILE, 0);
}

bool data_dir_remove(const char *path, int64_t used_unix_ns, const char *also)
{
    char problem[1];
    int fd = data_dir_open_file(path, FORMAT_FILE, O_RDWR);
    if (fd < 0)
        return false;
    bool may_remove = fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
    if (may_remove)
        may_remove = check_format(fd, path, problem, sizeof(problem));
    DIR *folder = may_remove && last_use_unix_ns(path) == used_unix_ns ? opendir(path) : NULL;
    if (folder) {
        remove_files(folder, also);
        closedir(folder);
        rmdir(path);
    }
    close(fd);
    return folder != NULL;
}

/* An fcntl lock belongs to this process, so that children such as the engine do not inherit it. */
static bool take_lock(int fd, const char *path)
{
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(fd, F_SETLK, &lock) == 0)
        return true;
    if (errno != EAGAIN && errno != EACCES)
        log_line("cannot lock %s (--data-dir): %s", path, strerror(errno));
    else if (fcntl(fd, F_GETLK, &lock) == 0 && lock.l_pid > 0)
        log_line("%s (--data-dir) is in use by another tracecar, process %d; give each its own",
                 path, (int)lock.l_pid);
    else
        log_line("%s (--data-dir) is in use by another tracecar; give each its own", path);
    return false;
}

static bool create_and_lock(struct data_dir *dir)
{
    char problem[512], *path = dir->config->path;
    for (size_t len = strlen(path); len > 1 && path[len - 1] == '/'; len--)
        path[len - 1] = '\0';
    paths_make_parents(path);
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        dir->format_fd = data_dir_open_file(path, FORMAT_FILE, O_RDWR | O_CREAT);
    if (dir->format_fd < 0) {
        log_line("cannot use %s (--data-dir): %s", path, strerror(errno));
        return false;
    }
    if (!take_lock(dir->format_fd, path))
        return false;
    struct stat status;
    if (fstat(dir->format_fd, &status) == 0) {
        locked_inode = status.st_ino;
        locked_device = status.st_dev;
    }
    if (!check_format(dir->format_fd, path, problem, sizeof(problem))) {
        log_line("--data-dir: %s; it was left as it is", problem);
        return false;
    }
    if (lseek(dir->format_fd, 0, SEEK_END) == 0)
        dprintf(dir->format_fd, FORMAT_PREFIX "%d\n", DATA_FORMAT);
    return true;
}

static bool start_retention(struct data_dir *dir)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/" CLOCK_FILE, dir->config->path);
    dir->retention = retention_open(path, dir->config->retention_ns);
    if (!dir->retention)
        log_line("--data-dir: out of memory");
    return dir->retention != NULL;
}

struct data_dir *data_dir_open(const struct data_dir_config *config)
{
    struct data_dir *dir = malloc(sizeof(*dir));
    if (!dir)
        return NULL;
    *dir = (struct data_dir){.config = config, .format_fd = -1};
    if (create_and_lock(dir) && start_retention(dir))
        return dir;
    data_dir_close(dir);
    return NULL;
}

void data_dir_close(struct data_dir *dir)
{
    if (!dir)
        return;
    retention_close(dir->retention);
    if (dir->format_fd >= 0)
        close(dir->format_fd);
    free(dir);
}

const struct data_dir_config *data_dir_config(const struct data_dir *dir)
{
    return dir->config;
}

struct retention *data_dir_retention(const struct data_dir *dir)
{
    return dir->retention;
}

char *data_dir_make_file(const struct data_dir *dir, const char *name)
{
    char *path;
    /* Closing a file that exists would give up this process's locks on it. */
    int fd = data_dir_open_file(dir->config->path, name, O_WRONLY | O_CREAT | O_EXCL);
    if (fd >= 0)
        close(fd);
    else if (errno != EEXIST)
        return NULL;
    return asprintf(&path, "%s/%s", dir->config->path, name) < 0 ? NULL : path;
}

void data_dir_account(struct data_dir *dir, enum data_user user, size_t bytes)
{
    dir->used[user] = bytes;
}

/* The least is what SQLite needs to be of use. The most bounds the time of a question. */
size_t data_dir_engine_share(size_t bytes)
{
    return MIN(MAX(bytes / 16, 128 * KIB), 128 * MIB);
}

size_t data_dir_allowance(const struct data_dir *dir, enum data_user user)
{
    size_t max_bytes = dir->config->max_bytes;
    size_t for_spool = max_bytes / 2, for_engine = data_dir_engine_share(max_bytes);
    size_t for_journal = max_bytes / 16;
    if (user == DATA_SPOOL)
        return for_spool;
    if (user == DATA_ENGINE)
        return for_engine;
    if (user == DATA_JOURNAL)
        return for_journal;
    size_t spool_bytes = dir->used[DATA_SPOOL], engine_bytes = dir->used[DATA_ENGINE];
    size_t journal_bytes = dir->used[DATA_JOURNAL];
    return max_bytes - MIN(spool_bytes, for_spool) - MIN(engine_bytes, for_engine) -
           MIN(journal_bytes, for_journal);
}

#include "probe_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "io/write.h"

enum {
    MAX_UNUSED_S = 30 * 24 * 3600,
    HASH_DIGITS = SHA256_DIGEST_STRING_LENGTH - 1,
};

/* Opens `name` within `parent`, which it closes, and makes it first if need be. The answers decide
 * how the engine is started, so -1 is returned for a folder that another user could write to. */
static int open_own_folder(int parent, const char *name)
{
    struct stat about;
    if (parent < 0)
        return -1;
    mkdirat(parent, name, 0700);
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    close(parent);
    if (fd < 0)
        return -1;
    bool is_own = fstat(fd, &about) == 0 && about.st_uid == geteuid() && !(about.st_mode & 022);
    if (is_own && faccessat(fd, ".", W_OK, AT_EACCESS) == 0)
        return fd;
    close(fd);
    return -1;
}

/* Opens the variable's folder, or `subfolder` within it. -1 unless the variable is a full path. */
static int open_folder_of(const char *variable, const char *subfolder)
{
    char path[PATH_MAX];
    const char *value = getenv(variable);
    if (!value || value[0] != '/')
        return -1;
    snprintf(path, sizeof(path), "%s%s", value, subfolder);
    mkdir(path, 0700);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* The user's cache folder or, if that cannot be written, one among the temporary files. */
static int open_cache(void)
{
    int parent = open_folder_of("XDG_CACHE_HOME", "");
    if (parent < 0)
        parent = open_folder_of("HOME", "/.cache");
    int fd = open_own_folder(parent, "tracecar");
    if (fd >= 0)
        return fd;

    char name[64];
    snprintf(name, sizeof(name), "tracecar-cache-%u", (unsigned)geteuid());
    parent = open_folder_of("TMPDIR", "");
    if (parent < 0)
        parent = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return open_own_folder(parent, name);
}

static void hash(struct text text, char digits[SHA256_DIGEST_STRING_LENGTH])
{
    SHA256Data((const uint8_t *)text.data, text.len, digits);
}

/* A file begins with the hash of the answer. That shows one which a crash or a full disk has cut
 * short, or which another tracecar is still writing. */
static bool read_checked(int fd, struct buf *answer)
{
    char stated[HASH_DIGITS], digits[SHA256_DIGEST_STRING_LENGTH];
    struct stat about;
    if (fstat(fd, &about) != 0 || read(fd, stated, HASH_DIGITS) != HASH_DIGITS)
        return false;
    size_t len = (size_t)about.st_size - HASH_DIGITS;
    if (!buf_reserve(answer, len) || read(fd, answer->data, len) != (ssize_t)len)
        return false;
    answer->len = len;
    hash(buf_text(answer), digits);
    return memcmp(stated, digits, HASH_DIGITS) == 0;
}

bool probe_cache_read(struct text question, struct buf *answer)
{
    char name[SHA256_DIGEST_STRING_LENGTH];
    int folder = open_cache();
    if (folder < 0)
        return false;
    hash(question, name);
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    close(folder);
    if (fd < 0)
        return false;
    bool is_whole = read_checked(fd, answer);
    if (is_whole)
        futimens(fd, NULL);
    else
        buf_clear(answer);
    close(fd);
    return is_whole;
}

/* Closes `folder`. */
static void remove_unused(int folder)
{
    DIR *entries = fdopendir(folder);
    if (!entries) {
        close(folder);
        return;
    }
    for (struct dirent *entry; (entry = readdir(entries));) {
        struct stat about;
        if (strlen(entry->d_name) != HASH_DIGITS || fstatat(folder, entry->d_name, &about, 0) != 0)
            continue;
        if (about.st_mtime < time(NULL) - MAX_UNUSED_S)
            unlinkat(folder, entry->d_name, 0);
    }
    closedir(entries);
}

void probe_cache_write(struct text question, struct text answer)
{
    char name[SHA256_DIGEST_STRING_LENGTH], digits[SHA256_DIGEST_STRING_LENGTH];
    int folder = open_cache();
    if (folder < 0)
        return;
    hash(question, name);
    hash(answer, digits);
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0) {
        write_all(fd, text_of(digits));
        write_all(fd, answer);
        close(fd);
    }
    remove_unused(folder);
}

void probe_cache_remove(struct text question)
{
    char name[SHA256_DIGEST_STRING_LENGTH];
    int folder = open_cache();
    if (folder < 0)
        return;
    hash(question, name);
    unlinkat(folder, name, 0);
    close(folder);
}

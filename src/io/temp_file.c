#include "io/temp_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* History may be on the same disk, and begins to remove requests when less than 64 MiB is free. */
#define SPARED_BYTES (128 * MIB)
#define CHECK_INTERVAL_BYTES (4 * MIB)
#define MAX_UNWRITTEN_BYTES (64 * MIB)

static const char *fail(struct temp_file *temp, const char *cause)
{
    snprintf(temp->problem, sizeof(temp->problem),
             "this needs a temporary file in %s: %s; ask about less time, or set TMPDIR", temp->dir,
             cause);
    return temp->problem;
}

/* Not with O_TMPFILE, which some file systems lack. False with errno set. */
static bool create(struct temp_file *temp)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/.tracecar-XXXXXX", temp->dir);
    temp->fd = mkostemp(path, O_CLOEXEC);
    return temp->fd >= 0 && unlink(path) == 0;
}

/* Pages that are not yet on the disk count towards a container's memory, and cannot be dropped. If
 * they fill it, the kernel stalls every thread that allocates, and so the traffic. */
static void write_back_older_part(const struct temp_file *temp, uint64_t size)
{
    if (size <= MAX_UNWRITTEN_BYTES)
        return;
    sync_file_range(temp->fd, 0, (off_t)(size - MAX_UNWRITTEN_BYTES),
                    SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
}

static const char *write_at(struct spill_file *file, uint64_t offset, struct text bytes)
{
    struct temp_file *temp = (struct temp_file *)file;
    if (temp->fd < 0 && !create(temp))
        return fail(temp, strerror(errno));
    if (offset + bytes.len > temp->checked_bytes) {
        struct statvfs disk;
        if (fstatvfs(temp->fd, &disk) == 0 &&
            (uint64_t)disk.f_bavail * disk.f_frsize < SPARED_BYTES + CHECK_INTERVAL_BYTES)
            return fail(temp, "its disk has too little room");
        temp->checked_bytes = offset + CHECK_INTERVAL_BYTES;
        write_back_older_part(temp, offset);
    }
    while (bytes.len) {
        ssize_t written = pwrite(temp->fd, bytes.data, bytes.len, (off_t)offset);
        if (written < 0)
            return fail(temp, strerror(errno));
        bytes = text_after(bytes, (size_t)written);
        offset += (size_t)written;
    }
    return NULL;
}

static const char *read_at(struct spill_file *file, uint64_t offset, char *bytes, size_t len)
{
    struct temp_file *temp = (struct temp_file *)file;
    ssize_t got = pread(temp->fd, bytes, len, (off_t)offset);
    if (got < 0)
        return fail(temp, strerror(errno));
    return (size_t)got < len ? fail(temp, "it was cut short") : NULL;
}

void temp_file_init(struct temp_file *temp, const char *dir)
{
    const char *chosen = getenv("TMPDIR");
    if (chosen && chosen[0])
        dir = chosen;
    *temp =
        (struct temp_file){.file = {write_at, read_at}, .dir = dir ? dir : "/var/tmp", .fd = -1};
}

void temp_file_fini(struct temp_file *temp)
{
    if (temp->fd >= 0)
        close(temp->fd);
}

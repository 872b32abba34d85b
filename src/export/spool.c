#include "spool.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/log.h"
#include "spool_table.h"

/* This file is empty and closed whenever no span waits. */
#define SPANS_FILE "spool.db"
/* How far each lane has been sent. It is a separate file because SQLite cannot commit on a full
 * disk. */
#define SENT_FILE "spool.sent"

#define RESERVE_BYTES (64 * KIB) /* the schema and a journal */

struct spool {
    struct data_dir *dir;
    _Atomic int64_t sent[SPAN_LANE_COUNT];
    atomic_int sent_fd; /* -1 until that file has its room on the disk */
    atomic_size_t bytes;
    atomic_bool is_failing;

    pthread_mutex_t lock;
    char *path;
    struct spool_table table;
};

static void report_failure(struct spool *spool, const char *cause)
{
    if (!atomic_exchange(&spool->is_failing, true))
        log_line("the spool in %s is failing (%s): new spans wait in memory",
                 data_dir_config(spool->dir)->path, cause);
}

void spool_stop_failing(struct spool *spool)
{
    if (atomic_exchange(&spool->is_failing, false))
        log_line("the spool has recovered, or is no longer needed");
}

static void update_size(struct spool *spool)
{
    struct stat file;
    spool->bytes = stat(spool->path, &file) == 0 ? (size_t)file.st_size : 0;
    data_dir_account(spool->dir, DATA_SPOOL, spool->bytes ? spool->bytes + RESERVE_BYTES : 0);
}

/* Unlike deleting rows, this needs no room. */
static void truncate_file(struct spool *spool)
{
    spool_table_close(&spool->table);
    if (truncate(spool->path, 0) != 0 && errno != ENOENT)
        report_failure(spool, strerror(errno));
    update_size(spool);
}

/* The spans that were only in that file are lost. New ones go to a new file. */
static void move_damaged_file(struct spool *spool, int status)
{
    char *aside;
    spool_table_close(&spool->table);
    if (asprintf(&aside, "%s.damaged-%lld", spool->path, (long long)time(NULL)) < 0)
        return;
    bool moved = rename(spool->path, aside) == 0;
    log_line("%s cannot be read (%s), and its spans are dropped%s%s", spool->path,
             sqlite3_errstr(status), moved ? "; it is now " : "", moved ? aside : "");
    free(aside);
    update_size(spool);
}

static void handle_failure(struct spool *spool, int status)
{
    if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB)
        move_damaged_file(spool, status);
    else
        report_failure(spool, sqlite3_errstr(status));
}

static int open_file(struct spool *spool, const char *name)
{
    char *path = data_dir_make_file(spool->dir, name);
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    free(path);
    return fd;
}

/* False with errno. */
static bool open_sent_file(struct spool *spool)
{
    int fd = open_file(spool, SENT_FILE);
    if (fd < 0)
        return false;
    int error = posix_fallocate(fd, 0, sizeof(uint64_t[SPAN_LANE_COUNT]));
    if (error)
        close(fd);
    else
        spool->sent_fd = fd;
    errno = error;
    return !error;
}

static void read_sent_file(struct spool *spool, int64_t sent[SPAN_LANE_COUNT])
{
    uint64_t positions[SPAN_LANE_COUNT];
    if (!open_sent_file(spool))
        return;
    if (pread(spool->sent_fd, positions, sizeof(positions), 0) != sizeof(positions))
        return;
    for (enum span_lane_kind lane = 0; lane < SPAN_LANE_COUNT; lane++) {
        uint64_t position = le64toh(positions[lane]);
        sent[lane] = position < (uint64_t)MAX_SPOOL_POSITION / 2 ? (int64_t)position : 0;
    }
}

void spool_mark_sent(struct spool *spool, enum span_lane_kind lane, int64_t position)
{
    uint64_t bytes = htole64((uint64_t)position);
    int fd = spool->sent_fd;
    if (fd >= 0 && pwrite(fd, &bytes, sizeof(bytes), (off_t)(lane * sizeof(bytes))) < 0)
        report_failure(spool, strerror(errno));
    spool->sent[lane] = position;
}

struct spool *spool_open(struct data_dir *dir, struct span_lane_extent extents[SPAN_LANE_COUNT])
{
    struct spool *spool = malloc(sizeof(*spool));
    char *path;
    if (!spool || asprintf(&path, "%s/" SPANS_FILE, data_dir_config(dir)->path) < 0) {
        free(spool);
        return NULL;
    }
    *spool =
        (struct spool){.dir = dir, .sent_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER, .path = path};
    update_size(spool);
    int64_t sent[SPAN_LANE_COUNT] = {0};
    read_sent_file(spool, sent);
    int status = spool->bytes ? spool_table_open(&spool->table, path, sent) : SQLITE_OK;
    if (status == SQLITE_DONE) {
        truncate_file(spool);
    } else if (status != SQLITE_OK) {
        log_line("--data-dir: %s cannot be read (%s); it was left as it is. To use the spool "
                 "again, move it away and restart",
                 path, sqlite3_errstr(status));
        spool_close(spool);
        return NULL;
    }
    for (enum span_lane_kind lane = 0; lane < SPAN_LANE_COUNT; lane++) {
        spool->sent[lane] = sent[lane];
        extents[lane] =
            (struct span_lane_extent){sent[lane], MAX(spool->table.end[lane], sent[lane])};
    }
    return spool;
}

void spool_close(struct spool *spool)
{
    if (!spool)
        return;
    spool_table_close(&spool->table);
    if (spool->sent_fd >= 0)
        close(spool->sent_fd);
    free(spool->path);
    free(spool);
}

/* False with errno. */
static bool make_files(struct spool *spool)
{
    char *path = data_dir_make_file(spool->dir, SPANS_FILE);
    if (!path)
        return false;
    free(path);
    return spool->sent_fd >= 0 || open_sent_file(spool);
}

static bool prepare_to_write(struct spool *spool)
{
    if (spool->table.db && spool->sent_fd >= 0)
        return true;
    if (!make_files(spool)) {
        report_failure(spool, strerror(errno));
        return false;
    }
    if (spool->table.db)
        return true;
    truncate_file(spool); /* an earlier attempt may have left part of a table */
    int status = spool_table_create(&spool->table, spool->path);
    update_size(spool);
    if (status != SQLITE_OK)
        handle_failure(spool, status);
    return status == SQLITE_OK;
}

static size_t write_batch(struct spool *spool, const struct span_batch *batch)
{
    size_t allowance = data_dir_allowance(spool->dir, DATA_SPOOL), written;
    size_t room_bytes = allowance - MIN(spool->bytes + RESERVE_BYTES, allowance);
    int64_t stamp_ns = retention_stamp(data_dir_retention(spool->dir));
    int status = spool_table_insert(&spool->table, batch, stamp_ns, room_bytes, &written);
    update_size(spool);
    if (status != SQLITE_OK)
        handle_failure(spool, status);
    else if (!written)
        report_failure(spool, "it has used its half of --max-data-size");
    return written;
}

bool spool_takes(const struct spool *spool, enum span_lane_kind lane)
{
    const struct data_dir_config *config = data_dir_config(spool->dir);
    return !config->is_default || (lane == SPAN_LANE_OWN && !config->captures_content);
}

size_t spool_write(struct spool *spool, const struct span_batch *batch, int64_t *end)
{
    pthread_mutex_lock(&spool->lock);
    size_t written = 0;
    if (prepare_to_write(spool))
        written = write_batch(spool, batch);
    *end = spool->table.end[batch->lane];
    /* A spool that stays near its limit would fail again at once, so it has not recovered. */
    if (written && spool->bytes < data_dir_allowance(spool->dir, DATA_SPOOL) / 2)
        spool_stop_failing(spool);
    pthread_mutex_unlock(&spool->lock);
    return written;
}

static int64_t expired_stamp_ns(const struct spool *spool)
{
    return retention_expiry(data_dir_retention(spool->dir)).written_by_ns;
}

bool spool_trim(struct spool *spool)
{
    bool has_more = false, is_all_sent = true;
    pthread_mutex_lock(&spool->lock);
    for (enum span_lane_kind lane = 0; lane < SPAN_LANE_COUNT; lane++)
        is_all_sent &= spool->sent[lane] >= spool->table.end[lane];
    if (spool->table.db &&
        (is_all_sent || spool->table.newest_stamp_ns <= expired_stamp_ns(spool))) {
        memcpy(spool->table.expired, spool->table.end, sizeof(spool->table.expired));
        truncate_file(spool);
    }
    for (enum span_lane_kind lane = 0; spool->table.db && lane < SPAN_LANE_COUNT; lane++) {
        int status = spool_table_trim(&spool->table, lane, spool->sent[lane],
                                      expired_stamp_ns(spool), &has_more);
        update_size(spool);
        if (status != SQLITE_OK)
            handle_failure(spool, status);
    }
    pthread_mutex_unlock(&spool->lock);
    return has_more;
}

bool spool_erase(struct spool *spool, const struct trace_id *ids, size_t count)
{
    pthread_mutex_lock(&spool->lock);
    int status = spool->table.db ? spool_table_erase(&spool->table, ids, count) : SQLITE_OK;
    update_size(spool);
    if (status != SQLITE_OK)
        handle_failure(spool, status);
    pthread_mutex_unlock(&spool->lock);
    return status == SQLITE_OK;
}

void spool_read(struct spool *spool, struct span_batch *batch, int64_t until)
{
    pthread_mutex_lock(&spool->lock);
    int status = spool_table_read(&spool->table, batch, until, expired_stamp_ns(spool));
    /* Newer spans cannot leave before these, so a disk that fails must not hold them for ever. */
    if (status == SQLITE_IOERR)
        move_damaged_file(spool, status);
    else if (status != SQLITE_OK)
        handle_failure(spool, status);
    pthread_mutex_unlock(&spool->lock);
}

size_t spool_bytes(const struct spool *spool)
{
    return spool->bytes;
}

bool spool_is_failing(const struct spool *spool)
{
    return spool->is_failing;
}

#include "history/disk/retention.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/phrase.h"
#include "io/clock.h"
#include "io/log.h"

static const int64_t max_save_interval_ns = 60 * SECOND_NS;
static const int64_t min_log_interval_ns = 60 * SECOND_NS;

struct retention {
    int64_t retention_ns;
    char *path;

    pthread_mutex_t lock;
    int fd; /* -1 until the file could be opened */
    struct age_clock clock;
    int64_t read_at_uptime_ns;
    int64_t next_save_ns, next_log_ns; /* by the age clock */
};

static bool open_file(struct retention *retention)
{
    if (retention->fd < 0)
        retention->fd = open(retention->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return retention->fd >= 0;
}

static void load(struct retention *retention)
{
    char bytes[AGE_CLOCK_MAX_BYTES];
    if (!open_file(retention))
        return;
    ssize_t len = pread(retention->fd, bytes, sizeof(bytes), 0);
    if (len > 0 && !age_clock_read(&retention->clock, (struct text){bytes, (size_t)len}))
        log_line("%s is damaged, so --retention goes by the dates of the requests that are kept",
                 retention->path);
}

/* It writes in place, which needs no room on a full disk. A failure is not reported: history
 * reports the disk, and the next run catches up with the stamps that it finds. */
static void save(struct retention *retention)
{
    struct buf bytes = BUF(AGE_CLOCK_MAX_BYTES);
    age_clock_write(&bytes, &retention->clock);
    if (!bytes.error && open_file(retention))
        (void)!pwrite(retention->fd, bytes.data, bytes.len, 0);
    buf_fini(&bytes);

    /* A kill forgets the idle time since the last save, and history then stays that much longer. */
    int64_t interval_ns = max_save_interval_ns;
    if (retention->retention_ns)
        interval_ns = MIN(retention->retention_ns / 10, interval_ns);
    retention->next_save_ns = retention->clock.now_ns + interval_ns;
}

static struct phrase phrase_of_gap(int64_t ns)
{
    const double day_s = 86400;
    double seconds = fabs(seconds_of(ns));
    if (seconds < 2 * day_s)
        return phrase_duration(seconds);
    return phrase_counted(llround(seconds / day_s), "day");
}

static void advance(struct retention *retention)
{
    struct age_clock *clock = &retention->clock;
    int64_t uptime_ns = clock_uptime_ns();
    int64_t step_ns =
        age_clock_advance(clock, uptime_ns - retention->read_at_uptime_ns, clock_unix_ns());
    retention->read_at_uptime_ns = uptime_ns;
    if (step_ns && clock->now_ns >= retention->next_log_ns) {
        log_line("the clock stepped %s by %s; requests are dated by it, but that does not age them",
                 step_ns > 0 ? "forwards" : "backwards", phrase_of_gap(step_ns).text);
        retention->next_log_ns = clock->now_ns + min_log_interval_ns;
    }
}

static void log_time_stopped(const struct retention *retention)
{
    const struct age_clock *clock = &retention->clock;
    if (clock->run_count < 2 || !retention->retention_ns)
        return;
    int64_t stopped_ns = clock->offset_ns - clock->runs[clock->run_count - 2].max_offset_ns;
    if (stopped_ns < -AGE_CLOCK_TOLERANCE_NS)
        log_line("the clock is %s behind that of the last run; no history is deleted for that",
                 phrase_of_gap(stopped_ns).text);
    else if (stopped_ns > AGE_CLOCK_TOLERANCE_NS && stopped_ns > retention->retention_ns)
        log_line("by the clock, the last run was %s ago; in case the clock is wrong, that time "
                 "counts towards --retention only after an hour of running",
                 phrase_of_gap(stopped_ns).text);
}

struct retention *retention_open(const char *path, int64_t retention_ns)
{
    struct retention *retention = malloc(sizeof(*retention));
    if (!retention)
        return NULL;
    *retention = (struct retention){.retention_ns = retention_ns,
                                    .path = strdup(path),
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .fd = -1};
    if (!retention->path) {
        free(retention);
        return NULL;
    }
    load(retention);
    retention->read_at_uptime_ns = clock_uptime_ns();
    age_clock_start_run(&retention->clock, clock_unix_ns());
    log_time_stopped(retention);
    return retention;
}

void retention_close(struct retention *retention)
{
    if (!retention)
        return;
    advance(retention);
    save(retention);
    if (retention->fd >= 0)
        close(retention->fd);
    free(retention->path);
    free(retention);
}

int64_t retention_stamp(struct retention *retention)
{
    pthread_mutex_lock(&retention->lock);
    advance(retention);
    save(retention); /* so that after a kill, the stamp still lies in the run that took it */
    int64_t stamp_ns = retention->clock.now_ns;
    pthread_mutex_unlock(&retention->lock);
    return stamp_ns;
}

void retention_catch_up(struct retention *retention, int64_t stamp_ns)
{
    pthread_mutex_lock(&retention->lock);
    age_clock_catch_up(&retention->clock, stamp_ns);
    pthread_mutex_unlock(&retention->lock);
}

struct expiry retention_expiry(struct retention *retention)
{
    pthread_mutex_lock(&retention->lock);
    advance(retention);
    if (retention->clock.now_ns >= retention->next_save_ns)
        save(retention);
    struct expiry expiry = age_clock_expiry(&retention->clock, retention->retention_ns);
    pthread_mutex_unlock(&retention->lock);
    return expiry;
}

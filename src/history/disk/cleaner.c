#include "history/disk/cleaner.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "history/disk/default_dirs.h"
#include "io/condition.h"
#include "io/log.h"

static const int64_t min_interval_ns = SECOND_NS;
static const int64_t max_interval_ns = 600 * SECOND_NS;

struct cleaner {
    struct data_dir *own;
    pthread_t thread;
    struct age_clock clock; /* of this run alone; it shows when the wall clock last stepped */
    int64_t read_at_uptime_ns;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_stopping;
};

/* For how long the wall clock has held without a step. The age clock of the sidecar's own directory
 * also counts its earlier runs. */
static int64_t measure_steady_ns(struct cleaner *cleaner)
{
    int64_t uptime_ns = clock_uptime_ns();
    age_clock_advance(&cleaner->clock, uptime_ns - cleaner->read_at_uptime_ns, clock_unix_ns());
    cleaner->read_at_uptime_ns = uptime_ns;
    if (cleaner->own) {
        double trusted_s = retention_expiry(data_dir_retention(cleaner->own)).now_s;
        if (fabs(trusted_s - seconds_of(clock_unix_ns())) < seconds_of(AGE_CLOCK_TOLERANCE_NS))
            return AGE_CLOCK_TRUST_NS;
    }
    return cleaner->clock.now_ns - cleaner->clock.offset_since_ns;
}

/* As for a sidecar's own history, the wall clock is believed after an hour, or after the retention
 * if that is shorter. A date from a clock that was not set gives no age. */
static int64_t time_left_ns(const struct default_dir *dir, int64_t steady_ns)
{
    if (dir->is_in_use || !dir->retention_ns || dir->used_unix_ns < AGE_CLOCK_EARLIEST_UNIX_NS)
        return INT64_MAX;
    int64_t idle_ns = MAX(clock_unix_ns() - dir->used_unix_ns, 0);
    return MAX(dir->retention_ns - idle_ns, MIN(dir->retention_ns, AGE_CLOCK_TRUST_NS) - steady_ns);
}

/* Returns how long to wait for the next round. */
static int64_t clean(struct cleaner *cleaner)
{
    struct default_dirs dirs;
    int64_t steady_ns = measure_steady_ns(cleaner), wait_ns = max_interval_ns;
    bool ok = default_dirs_list(&dirs);
    for (size_t i = 0; ok && i < dirs.count; i++) {
        const struct default_dir *dir = &dirs.items[i];
        int64_t left_ns = time_left_ns(dir, steady_ns);
        if (left_ns <= 0 && default_dir_remove(dir))
            log_line("removed the history in %s, all of which was past its --retention", dir->path);
        else if (left_ns > 0 && dir->retention_ns)
            wait_ns = MIN(wait_ns, MIN(left_ns, dir->retention_ns));
    }
    default_dirs_fini(&dirs);
    return MAX(wait_ns, min_interval_ns);
}

static void *run(void *argument)
{
    struct cleaner *cleaner = argument;
    pthread_setname_np(pthread_self(), "cleaner");
    for (bool is_stopping = false; !is_stopping;) {
        int64_t due_ns = clean(cleaner) + clock_now_ns();
        pthread_mutex_lock(&cleaner->lock);
        while (!cleaner->is_stopping &&
               condition_wait_until(&cleaner->changed, &cleaner->lock, due_ns))
            continue;
        is_stopping = cleaner->is_stopping;
        pthread_mutex_unlock(&cleaner->lock);
    }
    return NULL;
}

struct cleaner *cleaner_start(struct data_dir *own)
{
    struct cleaner *cleaner = malloc(sizeof(*cleaner));
    if (!cleaner)
        return NULL;
    *cleaner = (struct cleaner){
        .own = own, .read_at_uptime_ns = clock_uptime_ns(), .lock = PTHREAD_MUTEX_INITIALIZER};
    age_clock_start_run(&cleaner->clock, clock_unix_ns());
    condition_init(&cleaner->changed);
    if (pthread_create(&cleaner->thread, NULL, run, cleaner) == 0)
        return cleaner;
    free(cleaner);
    return NULL;
}

bool cleaner_stop(struct cleaner *cleaner, int64_t deadline_ns)
{
    if (!cleaner)
        return true;
    pthread_mutex_lock(&cleaner->lock);
    cleaner->is_stopping = true;
    pthread_cond_signal(&cleaner->changed);
    pthread_mutex_unlock(&cleaner->lock);
    if (!thread_join_until(cleaner->thread, deadline_ns))
        return false;
    free(cleaner);
    return true;
}

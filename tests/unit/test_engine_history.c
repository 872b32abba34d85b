/* An engine's runs and samples, in memory and through the files of a real data directory. */
#include <errno.h>
#include <ftw.h>
#include <math.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "history/disk/database.h"
#include "history/engine_sources.h"
#include "unit.h"

enum {
    START_S = 1800000000,
    PERIOD_S = 10,
    PERIODS = 4,
};

struct sidecar {
    char path[32], file[64];
    struct data_dir_config config;
    struct data_dir *dir;
    struct engine_history *history;
};

static struct rig {
    struct sidecar first, second;
    struct engine_source sources[2];
    struct engine_sources engines;
    struct filter filter;
    struct queue runs;
    struct engine_load loads[PERIODS];
} rig;

/* The disk, as SQLite sees it. A write waits while the test holds the lock. */
static pthread_mutex_t disk_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_disk_full;

static ssize_t write_to_disk(int fd, const void *bytes, size_t count, off64_t offset)
{
    pthread_mutex_lock(&disk_lock);
    pthread_mutex_unlock(&disk_lock);
    if (!is_disk_full)
        return pwrite64(fd, bytes, count, offset);
    errno = ENOSPC;
    return -1;
}

static void make_directory(struct sidecar *sidecar)
{
    strcpy(sidecar->path, "/tmp/tracecar-test-XXXXXX");
    sidecar->config = (struct data_dir_config){.path = mkdtemp(sidecar->path), .max_bytes = GIB};
    snprintf(sidecar->file, sizeof(sidecar->file), "%s/engine.db", sidecar->path);
}

static void ask_only(struct engine_source source)
{
    rig.sources[0] = source;
    rig.engines = (struct engine_sources){.items = rig.sources, .count = 1};
}

static void ask_both_directories(void)
{
    ask_only((struct engine_source){.dir = rig.first.path});
    rig.sources[rig.engines.count++] = (struct engine_source){.dir = rig.second.path};
}

static void start_in_memory(struct sidecar *sidecar)
{
    sidecar->history = engine_history_start(sidecar->dir, sidecar->config.retention_ns);
    ask_only((struct engine_source){.live = sidecar->history});
}

static void start(struct sidecar *sidecar)
{
    sidecar->dir = data_dir_open(&sidecar->config);
    start_in_memory(sidecar);
}

static void stop(struct sidecar *sidecar)
{
    /* One that a busy machine has left behind still uses the directory. */
    if (engine_history_stop(sidecar->history, INT64_MAX))
        data_dir_close(sidecar->dir);
    sidecar->history = NULL;
    sidecar->dir = NULL;
    ask_only((struct engine_source){.dir = sidecar->path});
}

static int set_up(void **state UNUSED)
{
    rig = (struct rig){.filter = FILTER_ALL};
    make_directory(&rig.first);
    make_directory(&rig.second);
    return 0;
}

static int remove_file(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                       struct FTW *place UNUSED)
{
    return remove(path);
}

static int tear_down(void **state UNUSED)
{
    stop(&rig.first);
    stop(&rig.second);
    kept_runs_free(&rig.runs);
    return nftw(rig.first.path, remove_file, 4, FTW_DEPTH) |
           nftw(rig.second.path, remove_file, 4, FTW_DEPTH);
}

static int64_t unix_ns_at(double seconds)
{
    return START_S * SECOND_NS + (int64_t)(seconds * 1e9);
}

static struct engine_run run_of(int number, const char *instance)
{
    return (struct engine_run){.id = {{1, (uint8_t)number, (uint8_t)(number >> 8)}},
                               .instance = text_of(instance),
                               .limits = engine_limits_unknown,
                               .start_unix_ns = unix_ns_at(number),
                               .exit_status = UNKNOWN,
                               .oom_kills = UNKNOWN};
}

static struct engine_run begin_run(struct sidecar *sidecar, int number, const char *instance)
{
    struct engine_run run = run_of(number, instance);
    engine_history_put_run(sidecar->history, &run);
    return run;
}

static void end_run(struct sidecar *sidecar, struct engine_run run)
{
    run.ending = RUN_STOPPED;
    run.end_unix_ns = run.start_unix_ns + SECOND_NS;
    engine_history_put_run(sidecar->history, &run);
}

static void add(struct sidecar *sidecar, struct engine_run run, double seconds,
                struct engine_load load)
{
    struct engine_sample sample = {.unix_ns = unix_ns_at(seconds),
                                   .state = ENGINE_SERVING,
                                   .load = load,
                                   .usage = process_usage_unknown};
    engine_history_add_sample(sidecar->history, run.id, &sample);
}

#define LOAD(...) ((struct engine_load){__VA_ARGS__})

/* A question that a busy machine has cut short is asked again. */
static bool was_cut_short(void)
{
    bool is_cut = strstr(rig.engines.gap, "not keeping up") != NULL;
    if (is_cut)
        usleep(10000);
    return is_cut;
}

static size_t list_runs(size_t limit)
{
    do {
        kept_runs_free(&rig.runs);
        assert_true(engine_sources_runs(&rig.engines, &rig.filter, limit, &rig.runs));
    } while (was_cut_short());
    return rig.runs.count;
}

static const struct engine_run *listed(size_t position)
{
    return &((const struct kept_run *)queue_at(&rig.runs, position))->run;
}

static int64_t utc(int64_t unix_s UNUSED)
{
    return 0;
}

static void read_series(void)
{
    struct periods periods = {PERIOD_S * INT64_C(1000000), utc};
    do {
        assert_true(engine_sources_series(&rig.engines, &rig.filter, &periods, START_S / PERIOD_S,
                                          PERIODS, rig.loads));
    } while (was_cut_short());
}

static void assert_load(size_t period, struct engine_load expected)
{
    const struct engine_load *found = &rig.loads[period];
    assert_int_equal(found->running, expected.running);
    assert_int_equal(found->waiting, expected.waiting);
    assert_true(isnan(expected.kv_usage) ? isnan(found->kv_usage)
                                         : found->kv_usage == expected.kv_usage);
    assert_int_equal(found->preemptions, expected.preemptions);
}

static sqlite3 *open_as_another_program(const char *sql)
{
    sqlite3 *db;
    assert_int_equal(sqlite3_open(rig.first.file, &db), SQLITE_OK);
    sqlite3_busy_timeout(db, 10000);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    return db;
}

TEST(a_run_comes_back_as_it_was_last_put)
{
    start(&rig.first);
    struct engine_run run = begin_run(&rig.first, 1, NULL);
    assert_int_equal(list_runs(10), 1);
    assert_true(!listed(0)->kind && !listed(0)->instance.data && !listed(0)->settings.data);
    assert_true(!listed(0)->version[0] && !listed(0)->end_unix_ns && !listed(0)->ending);
    assert_true(listed(0)->limits.slots == UNKNOWN && !listed(0)->limits.prefix_caching);
    assert_int_equal(listed(0)->exit_status, UNKNOWN);

    char borrowed[] = "{\"--seed\":\"1\"}";
    struct loaded_models models = {true, 1, {{"tiny", 4096, 5, UNKNOWN, 0}}};
    engine_history_add_models(rig.first.history, run.id, 1, &(struct loaded_models){0});
    engine_history_add_models(rig.first.history, run.id, 2, &models);
    run = (struct engine_run){run.id,
                              "vLLM",
                              TEXT("east"),
                              TEXT("unix:/e"),
                              "0.9",
                              {4, 2048, 8192, 16, TRISTATE_FALSE},
                              text_of(borrowed),
                              100,
                              200,
                              RUN_EXITED,
                              137,
                              1};
    engine_history_put_run(rig.first.history, &run);
    borrowed[1] = 'x';
    stop(&rig.first);

    assert_int_equal(list_runs(10), 1);
    const struct kept_run *kept = queue_at(&rig.runs, 0);
    assert_true(span_id_equals(&kept->run.id, &run.id));
    assert_string_equal(kept->run.kind, "vLLM");
    assert_string_equal(kept->run.version, "0.9");
    assert_text(kept->run.instance, "east");
    assert_text(kept->run.address, "unix:/e");
    assert_text(kept->run.settings, "{\"--seed\":\"1\"}");
    assert_text(kept->models,
                "[{\"name\":\"tiny\",\"context_tokens\":4096,\"bytes\":5,\"gpu_bytes\":null}]");
    const struct engine_limits *limits = &kept->run.limits;
    assert_true(limits->slots == 4 && limits->context_tokens == 2048 && limits->kv_tokens == 8192);
    assert_true(limits->block_tokens == 16 && limits->prefix_caching == TRISTATE_FALSE);
    assert_true(kept->run.start_unix_ns == 100 && kept->run.end_unix_ns == 200);
    assert_true(kept->run.ending == RUN_EXITED && kept->run.exit_status == 137);
    assert_int_equal(kept->run.oom_kills, 1);
}

static void check_periods(void)
{
    struct engine_run run = begin_run(&rig.first, 1, "east");
    add(&rig.first, run, -1, LOAD(50, 50, 1, 40));
    add(&rig.first, run, 0, LOAD(3, 0, 0.5, 42));
    add(&rig.first, run, 5, engine_load_unknown);
    add(&rig.first, run, 9.9, LOAD(1, 7, 0.25, 45));
    add(&rig.first, run, 10, LOAD(2, UNKNOWN, NAN, UNKNOWN));
    add(&rig.first, run, 21, engine_load_unknown);
    add(&rig.first, run, 31, LOAD(0, 0, 0, 46));
    add(&rig.first, run, 32, LOAD(0, 0, 0, 5)); /* the count was reset */
    run = begin_run(&rig.first, 2, "east");
    add(&rig.first, run, 33, LOAD(0, 0, 0, 100));
    add(&rig.first, run, 34, LOAD(0, 0, 0, 110));
    add(&rig.first, run, 40, LOAD(50, 50, 1, 200));
    read_series();
    assert_load(0, LOAD(3, 7, 0.5, 5));
    assert_load(1, LOAD(2, UNKNOWN, NAN, UNKNOWN));
    assert_load(2, engine_load_unknown);
    assert_load(3, LOAD(0, 0, 0, 11));

    rig.filter.since_s = START_S + 1;
    rig.filter.until_s = START_S + 33.5;
    read_series();
    assert_load(0, LOAD(1, 7, 0.25, 3));
    assert_load(3, LOAD(0, 0, 0, 1));
    assert_string_equal(rig.engines.gap, "");
}

TEST(a_period_has_the_largest_load_and_the_increase_of_preemptions)
{
    start(&rig.first);
    check_periods();
}

TEST(memory_gives_the_same_periods)
{
    start_in_memory(&rig.first);
    check_periods();
}

TEST(an_idle_engine_opens_no_database_in_memory)
{
    int64_t before = sqlite3_memory_used();
    sqlite3_memory_highwater(true);
    start_in_memory(&rig.first);
    add(&rig.first, begin_run(&rig.first, 1, "east"), 0, engine_load_unknown);
    stop(&rig.first);
    assert_int_equal(sqlite3_memory_highwater(false), before);
}

TEST(a_directory_without_the_file_has_nothing_and_gains_none)
{
    start(&rig.first);
    assert_int_equal(list_runs(10), 0);
    stop(&rig.first);
    read_series();
    assert_load(0, engine_load_unknown);
    assert_string_equal(rig.engines.gap, "");
    assert_int_equal(access(rig.first.file, F_OK), -1);
}

TEST(two_engines_loads_are_not_added)
{
    start(&rig.first);
    start(&rig.second);
    struct engine_run east = begin_run(&rig.first, 1, "east");
    struct engine_run west = begin_run(&rig.second, 2, "west");
    for (int i = 0; i < 2; i++) {
        add(&rig.first, east, i, LOAD(4, 1, 0.75, 2 * i));
        add(&rig.second, west, i, LOAD(3, 2, 0.5, 5 * i));
    }
    end_run(&rig.first, east);
    end_run(&rig.first, begin_run(&rig.first, 30, "east"));
    stop(&rig.first);
    stop(&rig.second);
    ask_both_directories();
    read_series();
    assert_load(0, LOAD(4, 2, 0.75, 7));
    assert_int_equal(list_runs(2), 2);
    assert_true(listed(0)->id.bytes[1] == 30 && listed(1)->id.bytes[1] == 2);

    rig.filter.labels[LABEL_INSTANCE] = TEXT("west");
    read_series();
    assert_load(0, LOAD(3, 2, 0.5, 5));
    assert_int_equal(list_runs(10), 1);

    rig.filter = FILTER_ALL;
    rig.filter.labels[LABEL_FILE] = text_of(rig.first.path);
    read_series();
    assert_load(0, LOAD(4, 1, 0.75, 2));

    rig.filter = FILTER_ALL;
    rig.filter.since_s = START_S + 10;
    rig.filter.until_s = START_S + 20;
    assert_int_equal(list_runs(10), 1);
    assert_text(listed(0)->instance, "west");
}

TEST(a_directory_and_its_earlier_copy_count_once)
{
    char sql[96];
    start(&rig.first);
    struct engine_run run = begin_run(&rig.first, 1, "east");
    for (int i = 0; i < 3; i++)
        add(&rig.first, run, i, LOAD(1, 0, 0, i));
    read_series();
    snprintf(sql, sizeof(sql), "VACUUM INTO '%s'", rig.second.file);
    sqlite3_close(open_as_another_program(sql));
    add(&rig.first, run, 3, LOAD(1, 0, 0, 10));
    end_run(&rig.first, run);
    stop(&rig.first);

    ask_both_directories();
    for (int order = 0; order < 2; order++) {
        read_series();
        assert_load(0, LOAD(1, 0, 0, 10));
        assert_int_equal(list_runs(10), 1);
        assert_int_equal(listed(0)->ending, RUN_STOPPED);
        rig.sources[0].dir = rig.second.path;
        rig.sources[1].dir = rig.first.path;
    }
}

/* Spreads them over the periods, and returns the largest size that the files were seen to have. */
static size_t fill(struct engine_run run, int samples)
{
    size_t most_bytes = 0;
    for (int i = 0; i < samples; i++) {
        add(&rig.first, run, (double)i / samples * PERIODS * PERIOD_S, LOAD(i, 1, 0.3, i));
        if (i % (samples / 100) == 0)
            list_runs(0);
        size_t bytes = database_total_bytes(rig.first.file);
        most_bytes = MAX(most_bytes, bytes);
    }
    return most_bytes;
}

static void assert_only_the_latest_are_left(int samples)
{
    read_series();
    assert_load(0, engine_load_unknown);
    assert_int_equal(rig.loads[PERIODS - 1].running, samples - 1);
    assert_int_equal(list_runs(10), 1);
    assert_string_equal(rig.engines.gap, "");
}

TEST(the_files_stay_within_their_share)
{
    rig.first.config.max_bytes = MIB;
    start(&rig.first);
    end_run(&rig.first, begin_run(&rig.first, 1, "east"));
    assert_in_range(fill(begin_run(&rig.first, 2, "east"), 5000), 64 * KIB, 128 * KIB);
    assert_only_the_latest_are_left(5000);
    assert_in_range(data_dir_allowance(rig.first.dir, DATA_HISTORY), 896 * KIB, 960 * KIB);
}

TEST(an_engine_that_keeps_crashing_stays_within_the_share)
{
    static char settings[32 * KIB];
    memset(settings, ' ', sizeof(settings));
    rig.first.config.max_bytes = MIB;
    start(&rig.first);
    for (int i = 1; i <= 64; i++) {
        struct engine_run run = run_of(i, "east");
        run.settings = (struct text){settings, (size_t)i * 512};
        end_run(&rig.first, run);
        assert_int_equal(list_runs(1), 1);
        assert_int_equal(listed(0)->id.bytes[1], i);
        assert_in_range(database_total_bytes(rig.first.file), 1, 128 * KIB);
    }
}

TEST(a_lower_limit_shrinks_the_file)
{
    start(&rig.first);
    assert_true(fill(begin_run(&rig.first, 1, "east"), 5000) > 256 * KIB);
    stop(&rig.first);
    rig.first.config.max_bytes = MIB;
    start(&rig.first);
    do
        list_runs(0);
    while (database_total_bytes(rig.first.file) > 128 * KIB);
    assert_only_the_latest_are_left(5000);
}

TEST(memory_keeps_the_latest)
{
    int64_t before = sqlite3_memory_used();
    start_in_memory(&rig.first);
    fill(begin_run(&rig.first, 1, "east"), 40000);
    assert_only_the_latest_are_left(40000);
    assert_true(sqlite3_memory_used() - before < 2 * (int64_t)MIB);
}

static void check_retention(void)
{
    struct engine_run ended = begin_run(&rig.first, 1, "east");
    add(&rig.first, ended, 1, LOAD(1, 1, 1, 1));
    end_run(&rig.first, ended);
    add(&rig.first, begin_run(&rig.first, 2, "east"), 2, LOAD(1, 1, 1, 1));
    do
        read_series();
    while (list_runs(10) > 1 || rig.loads[0].running != UNKNOWN);
    assert_int_equal(rig.runs.count, 1);
    assert_int_equal(listed(0)->id.bytes[1], 2);
}

TEST(retention_takes_all_but_the_present_run)
{
    rig.first.config.retention_ns = 20 * MILLISECOND_NS;
    start(&rig.first);
    check_retention();
    stop(&rig.first);
    start_in_memory(&rig.first);
    check_retention();
}

TEST(an_old_date_removes_nothing)
{
    rig.first.config.retention_ns = 3600 * SECOND_NS;
    start(&rig.first);
    struct engine_run run = run_of(1, "east");
    run.start_unix_ns = SECOND_NS;
    end_run(&rig.first, run);
    stop(&rig.first);
    start(&rig.first);
    assert_int_equal(list_runs(10), 1);
}

static void check_refused(const char *cause)
{
    struct stat before, after;
    assert_int_equal(stat(rig.first.file, &before), 0);
    start(&rig.first);
    begin_run(&rig.first, 1, "east");
    assert_int_equal(list_runs(10), 0);
    assert_non_null(strstr(rig.engines.gap, rig.first.file));
    assert_non_null(strstr(rig.engines.gap, cause));
    stop(&rig.first);
    assert_int_equal(stat(rig.first.file, &after), 0);
    assert_int_equal(after.st_size, before.st_size);
    assert_memory_equal(&after.st_mtim, &before.st_mtim, sizeof(before.st_mtim));
    assert_int_equal(unlink(rig.first.file), 0);
}

TEST(a_file_that_cannot_be_used_is_named_and_left_alone)
{
    FILE *file = fopen(rig.first.file, "w");
    fputs("This is not a database, though it is long enough to have the header of one.", file);
    fclose(file);
    check_refused("damaged");
    sqlite3_close(open_as_another_program("CREATE TABLE other (value)"));
    check_refused("not tracecar's");
    assert_int_equal(mkfifo(rig.first.file, 0600), 0);
    check_refused("not a regular file");
}

TEST(what_a_locked_or_full_file_refused_is_written_later)
{
    start(&rig.first);
    begin_run(&rig.first, 1, "east");
    assert_int_equal(list_runs(10), 1);

    sqlite3 *other = open_as_another_program("BEGIN IMMEDIATE");
    struct engine_run run = begin_run(&rig.first, 2, "east");
    assert_int_equal(list_runs(10), 1);
    assert_non_null(strstr(rig.engines.gap, "another program"));
    is_disk_full = true;
    sqlite3_close(other);
    for (int i = 0; i < 5000; i++)
        add(&rig.first, run, 1, LOAD(i, 0, 0, 0));
    begin_run(&rig.first, 3, "east");
    assert_int_equal(list_runs(10), 1);
    assert_non_null(strstr(rig.engines.gap, "the disk is full"));

    is_disk_full = false;
    assert_int_equal(list_runs(10), 3);
    assert_string_equal(rig.engines.gap, "");
    read_series();
    assert_in_range(rig.loads[0].running, 1000, 2000);
}

TEST(a_reader_that_never_ends_cannot_make_the_files_grow)
{
    rig.first.config.max_bytes = MIB;
    start(&rig.first);
    struct engine_run run = begin_run(&rig.first, 1, "east");
    list_runs(0);
    sqlite3 *reader = open_as_another_program("BEGIN; SELECT * FROM runs");
    for (int i = 0; i < 1000 && !rig.engines.gap[0]; i++) {
        add(&rig.first, run, 1, LOAD(1, 0, 0, 0));
        list_runs(0);
    }
    assert_in_range(database_total_bytes(rig.first.file), 1, 128 * KIB);
    sqlite3_close(reader);
    list_runs(0);
    assert_string_equal(rig.engines.gap, "");
}

TEST(a_stuck_disk_holds_up_no_caller)
{
    pthread_mutex_lock(&disk_lock); /* for good, so this test is the last */
    start(&rig.first);
    struct engine_run run = begin_run(&rig.first, 1, "east");
    assert_true(engine_sources_runs(&rig.engines, &rig.filter, 10, &rig.runs));
    assert_non_null(strstr(rig.engines.gap, "not keeping up"));
    for (int i = 0; i < 5000; i++)
        add(&rig.first, run, 1, LOAD(i, 0, 0, 0));
    assert_false(engine_history_stop(rig.first.history, clock_now_ns()));
    rig.first.history = NULL;
    rig.first.dir = NULL;
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    const char *call = vfs->xGetSystemCall(vfs, "pwrite") ? "pwrite" : "pwrite64";
    vfs->xSetSystemCall(vfs, call, (sqlite3_syscall_ptr)write_to_disk);
    alarm(300); /* several tests ask until the answer has come */

    const struct CMUnitTest tests[] = {
        RIGGED(a_run_comes_back_as_it_was_last_put),
        RIGGED(a_period_has_the_largest_load_and_the_increase_of_preemptions),
        RIGGED(memory_gives_the_same_periods),
        RIGGED(an_idle_engine_opens_no_database_in_memory),
        RIGGED(a_directory_without_the_file_has_nothing_and_gains_none),
        RIGGED(two_engines_loads_are_not_added),
        RIGGED(a_directory_and_its_earlier_copy_count_once),
        RIGGED(the_files_stay_within_their_share),
        RIGGED(an_engine_that_keeps_crashing_stays_within_the_share),
        RIGGED(a_lower_limit_shrinks_the_file),
        RIGGED(memory_keeps_the_latest),
        RIGGED(retention_takes_all_but_the_present_run),
        RIGGED(an_old_date_removes_nothing),
        RIGGED(a_file_that_cannot_be_used_is_named_and_left_alone),
        RIGGED(what_a_locked_or_full_file_refused_is_written_later),
        RIGGED(a_reader_that_never_ends_cannot_make_the_files_grow),
        RIGGED(a_stuck_disk_holds_up_no_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

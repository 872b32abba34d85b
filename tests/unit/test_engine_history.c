/* An engine's runs and samples, through the files of a real data directory. */
#include <ftw.h>
#include <sqlite3.h>
#include <stdio.h>

#include "history/engine_history.h"
#include "unit.h"

static struct rig {
    char path[32], file[64];
    struct data_dir_config config;
    struct data_dir *dir;
    struct engine_history *history;
} rig;

static int set_up(void **state UNUSED)
{
    rig = (struct rig){.path = "/tmp/tracecar-test-XXXXXX"};
    rig.config = (struct data_dir_config){.path = mkdtemp(rig.path), .max_bytes = GIB};
    snprintf(rig.file, sizeof(rig.file), "%s/engine.db", rig.path);
    rig.dir = data_dir_open(&rig.config);
    rig.history = engine_history_start(rig.dir);
    return 0;
}

static int remove_file(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                       struct FTW *place UNUSED)
{
    return remove(path);
}

static int tear_down(void **state UNUSED)
{
    data_dir_close(rig.dir);
    return nftw(rig.path, remove_file, 4, FTW_DEPTH);
}

static int64_t ask(const char *sql)
{
    sqlite3 *db;
    sqlite3_stmt *statement;
    assert_int_equal(sqlite3_open_v2(rig.file, &db, SQLITE_OPEN_READONLY, NULL), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &statement, NULL), SQLITE_OK);
    assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
    int64_t value = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    sqlite3_close(db);
    return value;
}

TEST(what_is_queued_is_written_by_the_stop)
{
    struct engine_run run = {.id = {{1}}, .limits = engine_limits_unknown};
    struct engine_sample sample = {.load = engine_load_unknown, .usage = process_usage_unknown};
    engine_history_put_run(rig.history, &run);
    for (sample.load.preemptions = 10; sample.load.preemptions < 300; sample.load.preemptions++)
        engine_history_add_sample(rig.history, run.id, &sample);
    engine_history_add_models(rig.history, run.id, 1, &(struct loaded_models){.is_known = true});
    run.limits.slots = 4;
    engine_history_put_run(rig.history, &run);
    assert_true(engine_history_stop(rig.history, INT64_MAX));

    assert_int_equal(ask("SELECT sum(slots) FROM runs WHERE models = '[]'"), 4);
    assert_int_equal(ask("SELECT sum(new_preemptions) FROM samples JOIN runs ON run = number"),
                     289);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(what_is_queued_is_written_by_the_stop, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

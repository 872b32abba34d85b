#include "proxy/engine/keep_alive.h"
#include "unit.h"

static const int64_t ms = MILLISECOND_NS;

TEST(shortest_idle_close_keeps_reuse_to_half_of_it)
{
    struct habits habits = {0};
    assert_true(habits_allow(&habits, 3000 * ms));
    habits_note_close(&habits, false, 100 * ms);
    habits_note_close(&habits, false, 400 * ms);
    assert_true(habits_allow(&habits, 49 * ms));
    assert_false(habits_allow(&habits, 51 * ms));
}

TEST(connection_that_outlives_the_timeout_disproves_it)
{
    struct habits habits = {0};
    habits_note_close(&habits, false, 0);
    habits_note_open(&habits, 50 * ms);
    assert_false(habits_allow(&habits, 0));
    habits_note_open(&habits, 150 * ms);
    assert_true(habits_allow(&habits, 3000 * ms));
}

TEST(streams_rest_until_the_engine_has_kept_several_and_closed_none)
{
    struct habits habits = {0};
    for (int i = 0; i < 8; i++) {
        assert_true(habits_need_rest(&habits));
        habits_note_rested(&habits);
    }
    assert_false(habits_need_rest(&habits));

    habits_note_close(&habits, true, ms);
    for (int i = 0; i < 100; i++)
        habits_note_rested(&habits);
    assert_true(habits_need_rest(&habits));
    assert_true(habits_allow(&habits, 3000 * ms));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shortest_idle_close_keeps_reuse_to_half_of_it),
        cmocka_unit_test(connection_that_outlives_the_timeout_disproves_it),
        cmocka_unit_test(streams_rest_until_the_engine_has_kept_several_and_closed_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

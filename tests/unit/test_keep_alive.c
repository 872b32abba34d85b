#include "proxy/engine/keep_alive.h"
#include "unit.h"

static const int64_t ms = MILLISECOND_NS;

TEST(shortest_idle_close_keeps_reuse_to_half_of_it)
{
    struct keep_alive keep_alive = {0};
    assert_true(keep_alive_allows_reuse(&keep_alive, 3000 * ms));
    keep_alive_note_close(&keep_alive, false, 100 * ms);
    keep_alive_note_close(&keep_alive, false, 400 * ms);
    assert_true(keep_alive_allows_reuse(&keep_alive, 49 * ms));
    assert_false(keep_alive_allows_reuse(&keep_alive, 51 * ms));
}

TEST(connection_that_outlives_the_timeout_disproves_it)
{
    struct keep_alive keep_alive = {0};
    keep_alive_note_close(&keep_alive, false, 0);
    keep_alive_note_open(&keep_alive, 50 * ms);
    assert_false(keep_alive_allows_reuse(&keep_alive, 0));
    keep_alive_note_open(&keep_alive, 150 * ms);
    assert_true(keep_alive_allows_reuse(&keep_alive, 3000 * ms));
}

TEST(streams_cool_down_until_the_engine_has_kept_several_and_closed_none)
{
    struct keep_alive keep_alive = {0};
    for (int i = 0; i < 8; i++) {
        assert_true(keep_alive_needs_cooldown(&keep_alive));
        keep_alive_note_survived_cooldown(&keep_alive);
    }
    assert_false(keep_alive_needs_cooldown(&keep_alive));

    keep_alive_note_close(&keep_alive, true, ms);
    for (int i = 0; i < 100; i++)
        keep_alive_note_survived_cooldown(&keep_alive);
    assert_true(keep_alive_needs_cooldown(&keep_alive));
    assert_true(keep_alive_allows_reuse(&keep_alive, 3000 * ms));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shortest_idle_close_keeps_reuse_to_half_of_it),
        cmocka_unit_test(connection_that_outlives_the_timeout_disproves_it),
        cmocka_unit_test(streams_cool_down_until_the_engine_has_kept_several_and_closed_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

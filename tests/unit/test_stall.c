#include "record/stall.h"
#include "unit.h"

static void add(struct gaps *gaps, size_t count, int64_t length_ms)
{
    while (count--)
        stall_add_gap(gaps, (struct stall){gaps->total_ns + 1, length_ms * MILLISECOND_NS});
}

static size_t stalls_among(size_t usual, int64_t usual_ms, size_t longer, int64_t longer_ms)
{
    struct gaps gaps = {0};
    add(&gaps, usual, usual_ms);
    add(&gaps, longer, longer_ms);
    return stall_count_in_gaps(&gaps, 1);
}

TEST(a_stall_stands_out_from_the_streams_own_pace)
{
    assert_int_equal(stalls_among(100, 20, 1, 80), 1);
    assert_int_equal(stalls_among(100, 20, 1, 79), 0);
    assert_int_equal(stalls_among(100, 1, 1, 49), 0);
    assert_int_equal(stalls_among(100, 300, 0, 0), 0);
    assert_int_equal(stalls_among(3, 2000, 0, 0), 0);
    assert_int_equal(stalls_among(0, 0, 1, 300), 0);
    assert_int_equal(stalls_among(0, 0, 1, 3000), 1);
}

TEST(stalls_do_not_hide_each_other)
{
    assert_int_equal(stalls_among(3, 10, 5, 500), 5);
    assert_int_equal(stalls_among(500, 20, 50, 300), MAX_STALLS);
}

TEST(steady_bursts_are_no_stalls)
{
    assert_int_equal(stalls_among(900, 0, 100, 100), 0);
    assert_int_equal(stalls_among(1, 0, 2, 120), 0);

    struct gaps of_eight_choices = {0};
    add(&of_eight_choices, 42, 0);
    add(&of_eight_choices, 5, 300);
    assert_int_equal(stall_count_in_gaps(&of_eight_choices, 8), 0);
}

TEST(the_longest_are_kept_in_order)
{
    struct gaps gaps = {0};
    for (int64_t i = 0; i < 101; i++)
        add(&gaps, 1, 100 + i * 37 % 101);
    assert_int_equal(gaps.kept, MAX_STALLS);
    for (int64_t i = 0; i < MAX_STALLS; i++)
        assert_int_equal(gaps.longest[i].length_ns, (200 - i) * MILLISECOND_NS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stall_stands_out_from_the_streams_own_pace),
        cmocka_unit_test(stalls_do_not_hide_each_other),
        cmocka_unit_test(steady_bursts_are_no_stalls),
        cmocka_unit_test(the_longest_are_kept_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

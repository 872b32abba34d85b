#include "present/notice_board.h"
#include "unit.h"

struct heard {
    int starts, ends;
};

/* Checks once a second from `*second` on, with the trouble holding throughout or not at all. */
static struct heard pass(struct notice_board *board, int64_t *second, int seconds, enum cause cause)
{
    struct heard heard = {0};
    for (int i = 0; i < seconds; i++) {
        int64_t now_ns = ++*second * SECOND_NS;
        if (cause)
            heard.starts += notice_board_note(board, cause, 0, now_ns);
        while (notice_board_take_ended(board, now_ns))
            heard.ends++;
    }
    return heard;
}

#define assert_heard(seconds, cause, wanted_starts, wanted_ends)    \
    do {                                                            \
        struct heard heard = pass(&board, &second, seconds, cause); \
        assert_int_equal(heard.starts, wanted_starts);              \
        assert_int_equal(heard.ends, wanted_ends);                  \
    } while (0)

TEST(a_long_trouble_has_one_start_and_one_end_despite_short_gaps)
{
    struct notice_board board = {0};
    int64_t second = 0;
    assert_heard(3600, CAUSE_SLOTS_FULL, 1, 0);
    assert_heard(10, CAUSE_NONE, 0, 0);
    assert_heard(10, CAUSE_SLOTS_FULL, 0, 0);
    assert_true(notice_board_is_waiting(&board));
    assert_heard(11, CAUSE_NONE, 0, 1);
    assert_false(notice_board_is_waiting(&board));
}

TEST(a_repeat_is_quiet_for_ten_minutes_and_is_said_if_it_holds_then)
{
    struct notice_board board = {0};
    int64_t second = 0;
    assert_heard(60, CAUSE_CONTEXT_TRUNCATED, 1, 0);
    assert_heard(60, CAUSE_NONE, 0, 1);
    assert_heard(60, CAUSE_CONTEXT_TRUNCATED, 0, 0);
    assert_heard(60, CAUSE_NONE, 0, 0);
    assert_heard(400, CAUSE_CONTEXT_TRUNCATED, 0, 0);
    assert_heard(60, CAUSE_CONTEXT_TRUNCATED, 1, 0);
}

TEST(an_outage_ends_at_once_and_one_that_lasts_is_said_again)
{
    struct notice_board board = {0};
    int64_t second = 0;
    assert_heard(5, CAUSE_ENGINE_HUNG, 1, 0);
    assert_heard(1, CAUSE_NONE, 0, 1);
    assert_heard(20, CAUSE_ENGINE_HUNG, 0, 0);
    assert_heard(1, CAUSE_NONE, 0, 0);
    assert_heard(40, CAUSE_ENGINE_HUNG, 1, 0);
}

TEST(many_types_of_error_leave_room_for_other_causes)
{
    struct notice_board board = {0};
    int said = 0;
    for (uint64_t kind = 0; kind < 1000; kind++)
        said += notice_board_note(&board, CAUSE_ERRORS, kind, SECOND_NS);
    assert_int_equal(said, MAX_KINDS_OF_A_CAUSE);
    assert_true(notice_board_note(&board, CAUSE_KV_FULL, 0, SECOND_NS));
}

TEST(a_cause_ends_once_with_the_last_of_its_kinds)
{
    struct notice_board board = {0};
    int64_t second = 1;
    for (uint64_t kind = 1; kind <= 2; kind++)
        assert_true(notice_board_note(&board, CAUSE_ERRORS, kind, SECOND_NS));
    assert_heard(60, CAUSE_ERRORS, 1, 0);
    assert_heard(60, CAUSE_NONE, 0, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_trouble_has_one_start_and_one_end_despite_short_gaps),
        cmocka_unit_test(a_repeat_is_quiet_for_ten_minutes_and_is_said_if_it_holds_then),
        cmocka_unit_test(an_outage_ends_at_once_and_one_that_lasts_is_said_again),
        cmocka_unit_test(many_types_of_error_leave_room_for_other_causes),
        cmocka_unit_test(a_cause_ends_once_with_the_last_of_its_kinds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

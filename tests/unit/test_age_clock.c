/* What expires, and when, under wall clocks that are right and wrong. The test knows the true time.
 */
#include "history/disk/age_clock.h"
#include "unit.h"

#define MINUTE (60 * SECOND_NS)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define RETENTION (7 * DAY)
#define FIRST_UNIX_NS (1900000000 * SECOND_NS)

static struct age_clock ages;
static int64_t true_ns;

static int set_up(void **state UNUSED)
{
    ages = (struct age_clock){0};
    true_ns = FIRST_UNIX_NS;
    return 0;
}

/* The clock goes through its file, as it does between real runs. */
static void restart(int64_t stopped_ns, int64_t error_ns)
{
    struct buf bytes = BUF(AGE_CLOCK_MAX_BYTES);
    age_clock_write(&bytes, &ages);
    assert_true(!bytes.error && age_clock_read(&ages, buf_text(&bytes)));
    buf_fini(&bytes);
    true_ns += stopped_ns;
    age_clock_start_run(&ages, true_ns + error_ns);
}

/* Returns the stamp of something that is stored at the end. */
static int64_t run(int64_t duration_ns, int64_t error_ns)
{
    age_clock_advance(&ages, 0, true_ns + error_ns);
    true_ns += duration_ns;
    age_clock_advance(&ages, duration_ns, true_ns + error_ns);
    return ages.now_ns;
}

static bool has_expired(int64_t stamp_ns)
{
    return stamp_ns <= age_clock_expiry(&ages, RETENTION).written_by_ns;
}

static void assert_expires_after(int64_t stamp_ns, int64_t duration_ns)
{
    run(duration_ns - SECOND_NS, 0);
    assert_false(has_expired(stamp_ns));
    run(SECOND_NS, 0);
    assert_true(has_expired(stamp_ns));
}

TEST(steps_during_a_run_change_no_age)
{
    const int64_t errors_ns[] = {30 * DAY, -30 * DAY, 365 * DAY, -FIRST_UNIX_NS};
    restart(0, 0);
    int64_t stamp_ns = run(SECOND_NS, 0);
    for (size_t i = 0; i < ARRAY_COUNT(errors_ns); i++) {
        run(DAY, errors_ns[i]);
        assert_false(has_expired(stamp_ns));
    }
    assert_expires_after(stamp_ns, RETENTION - 4 * DAY);
}

TEST(a_month_off_counts_after_an_hour_of_running)
{
    restart(0, 0);
    int64_t old_ns = run(MINUTE, 0);
    restart(30 * DAY, 0);
    int64_t new_ns = run(MINUTE, 0);
    assert_expires_after(old_ns, HOUR - MINUTE);
    assert_expires_after(new_ns, RETENTION - HOUR + MINUTE);
}

TEST(short_runs_add_up_to_the_hour)
{
    restart(0, 0);
    int64_t stamp_ns = run(MINUTE, 0);
    restart(30 * DAY, 0);
    for (int i = 0; i < 11; i++) {
        run(5 * MINUTE, 0);
        restart(HOUR, 0);
    }
    assert_expires_after(stamp_ns, 5 * MINUTE);
}

TEST(a_wrong_clock_before_a_stop_keeps_nothing_longer)
{
    restart(0, 0);
    run(2 * HOUR, 0);
    int64_t misdated_ns = run(2 * SECOND_NS, 365 * DAY);
    restart(3 * DAY, 0);
    assert_expires_after(misdated_ns, 4 * DAY);
}

TEST(a_short_run_that_was_ahead_keeps_no_later_run_longer)
{
    restart(0, 3 * DAY);
    run(MINUTE, 3 * DAY);
    restart(0, 0);
    int64_t stamp_ns = run(DAY, 0);
    restart(5 * DAY, 0);
    assert_expires_after(stamp_ns, 2 * DAY);
}

TEST(a_first_run_in_1970_is_not_decades_old)
{
    restart(0, -FIRST_UNIX_NS);
    int64_t stamp_ns = run(2 * HOUR, -FIRST_UNIX_NS);
    restart(0, 0);
    assert_expires_after(stamp_ns, RETENTION);
}

TEST(a_clock_that_is_set_soon_after_the_start_dates_the_whole_run)
{
    restart(0, -FIRST_UNIX_NS);
    int64_t stamp_ns = run(MINUTE, -FIRST_UNIX_NS);
    run(MINUTE, 0);
    restart(3 * DAY, 0);
    assert_expires_after(stamp_ns, 4 * DAY - MINUTE);
}

TEST(a_file_that_is_far_behind_the_history_dates_none_of_it)
{
    restart(0, 0);
    run(2 * HOUR, 0);
    restart(30 * DAY, 0);
    int64_t stamp_ns = ages.now_ns + DAY;
    age_clock_catch_up(&ages, stamp_ns);
    assert_int_equal(age_clock_expiry(&ages, RETENTION).unknown_until_ns, stamp_ns);
    assert_expires_after(stamp_ns, RETENTION);
}

TEST(any_damage_to_the_file_is_noticed)
{
    struct buf bytes = BUF(AGE_CLOCK_MAX_BYTES);
    for (int i = 0; i < 2 * AGE_CLOCK_MAX_RUNS; i++) {
        restart(0, -true_ns); /* negative offsets take the most bytes */
        run(100 * DAY, -true_ns - 100 * DAY);
    }
    age_clock_write(&bytes, &ages);
    for (size_t at = 0; at < bytes.len; at++) {
        assert_false(age_clock_read(&ages, (struct text){bytes.data, at}));
        bytes.data[at] ^= 4;
        assert_false(age_clock_read(&ages, buf_text(&bytes)));
        assert_int_equal(ages.now_ns, 0);
        bytes.data[at] ^= 4;
    }
    buf_fini(&bytes);
}

struct stored {
    int64_t stamp_ns, true_ns;
};

/* An error either way that is larger than all the time in a test, or a clock that is not set. */
static int64_t any_error(struct dice *dice)
{
    const int64_t errors_ns[] = {1000 * DAY, -1000 * DAY, -true_ns};
    return DICE_PICK(dice, errors_ns);
}

TEST(nothing_expires_early_and_what_a_right_clock_dated_expires_on_time)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct dice dice = {seed};
        struct stored stored[60];
        size_t count = 0;
        set_up(NULL);
        restart(0, 0);
        run(SECOND_NS, 0);
        while (count + 2 <= ARRAY_COUNT(stored)) {
            int64_t error_ns = any_error(&dice);
            bool restarts_before = dice_below(&dice, 2), restarts_after = dice_below(&dice, 2);
            if (restarts_before)
                restart((int64_t)dice_below(&dice, 10 * DAY), error_ns);
            stored[count].stamp_ns = run(1 + (int64_t)dice_below(&dice, 50 * MINUTE), error_ns);
            stored[count++].true_ns = true_ns;
            for (size_t i = 0; i < count; i++)
                assert_true(!has_expired(stored[i].stamp_ns) ||
                            true_ns - stored[i].true_ns >= RETENTION);

            if (restarts_after)
                restart((int64_t)dice_below(&dice, 10 * DAY), 0);
            stored[count].stamp_ns = run(HOUR + (int64_t)dice_below(&dice, DAY), 0);
            stored[count++].true_ns = true_ns;
            for (size_t i = 0; i < count; i++) {
                bool is_old = true_ns - stored[i].true_ns >= RETENTION;
                if (i % 2 || !is_old)
                    assert_int_equal(has_expired(stored[i].stamp_ns), is_old);
            }
        }
    }
}

#define WITH_NEW_CLOCK(test) cmocka_unit_test_setup(test, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_NEW_CLOCK(steps_during_a_run_change_no_age),
        WITH_NEW_CLOCK(a_month_off_counts_after_an_hour_of_running),
        WITH_NEW_CLOCK(short_runs_add_up_to_the_hour),
        WITH_NEW_CLOCK(a_wrong_clock_before_a_stop_keeps_nothing_longer),
        WITH_NEW_CLOCK(a_short_run_that_was_ahead_keeps_no_later_run_longer),
        WITH_NEW_CLOCK(a_first_run_in_1970_is_not_decades_old),
        WITH_NEW_CLOCK(a_clock_that_is_set_soon_after_the_start_dates_the_whole_run),
        WITH_NEW_CLOCK(a_file_that_is_far_behind_the_history_dates_none_of_it),
        WITH_NEW_CLOCK(any_damage_to_the_file_is_noticed),
        WITH_NEW_CLOCK(nothing_expires_early_and_what_a_right_clock_dated_expires_on_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

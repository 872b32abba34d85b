#include "attempts.h"
#include "unit.h"

enum {
    TTL_NS = 100,
    MAX_FINISHED = 2
};

static struct stash *stash;
static struct attempt attempts[3];
static struct buf registered_id = {.max_bytes = KIB};

static int set_up(void **state UNUSED)
{
    stash = stash_new(&(struct stash_config){TTL_NS, MAX_FINISHED});
    return 0;
}

static int tear_down(void **state UNUSED)
{
    stash_free(stash);
    buf_fini(&registered_id);
    return 0;
}

/* Attempt N's span id starts with N + 1. */
static void begin(uint8_t number, uint8_t trace, bool sampled, const char *id)
{
    buf_clear(&registered_id);
    buf_puts(&registered_id, id);
    attempt_begin(&attempts[number], stash, trace, number + 1, sampled, &registered_id);
}

/* The attempt's number, or -1. */
static int owner_of(const char *key, int64_t now_ns)
{
    struct stash_correlation found;
    return stash_find_key(stash, text_of(key), now_ns, &found) ? found.parent_id.bytes[0] - 1 : -1;
}

TEST(entry_lasts_while_in_flight_and_for_the_ttl_after)
{
    begin(0, 7, true, "a");
    assert_int_equal(owner_of("a", 1), -1);
    assert_int_equal(owner_of("cmpl-a", 5000), 0);
    attempt_end(&attempts[0], stash, 5000);
    assert_int_equal(owner_of("cmpl-a", 5000 + TTL_NS - 1), 0);
    assert_int_equal(owner_of("cmpl-a", 5000 + TTL_NS), -1);
    assert_int_equal(stash_stats(stash).entries + stash_stats(stash).evicted, 0);
}

TEST(attempts_with_one_id_get_keys_of_their_own)
{
    begin(0, 7, true, "a");
    assert_text(buf_text(&registered_id), "a");
    begin(1, 8, true, "a");
    assert_text(buf_text(&registered_id), "a-0200000000000000");
    attempt_end(&attempts[0], stash, 1);
    assert_int_equal(owner_of("cmpl-a", 1), 0);
    assert_int_equal(owner_of("cmpl-a-0200000000000000", 1), 1);
    attempt_end(&attempts[1], stash, 1);
}

TEST(entry_that_ended_first_is_evicted_first)
{
    begin(0, 7, true, "a");
    begin(1, 7, true, "b");
    begin(2, 7, true, "c");
    attempt_end(&attempts[1], stash, 1);
    attempt_end(&attempts[0], stash, 2);
    attempt_end(&attempts[2], stash, 3);
    assert_int_equal(owner_of("cmpl-b", 3), -1);
    assert_int_equal(owner_of("cmpl-a", 3), 0);
    assert_int_equal(stash_stats(stash).evicted, 1);
    assert_int_equal(stash_stats(stash).entries, MAX_FINISHED);
}

TEST(trace_is_known_until_its_last_entry_expires)
{
    const struct trace_id id = {{7}};
    bool sampled;
    begin(0, 7, false, "a");
    assert_true(stash_find_trace(stash, &id, &sampled) && !sampled);
    begin(1, 7, true, "b");
    attempt_end(&attempts[0], stash, 10);
    attempt_end(&attempts[1], stash, 20);
    stash_expire(stash, 10 + TTL_NS);
    assert_true(stash_find_trace(stash, &id, &sampled) && sampled);
    stash_expire(stash, 20 + TTL_NS);
    assert_false(stash_find_trace(stash, &id, &sampled));
}

TEST(list_and_serials_follow_what_is_in_flight)
{
    begin(0, 7, true, "a");
    begin(1, 7, true, "b");
    begin(2, 7, true, "c");
    attempts[2].phase = PHASE_DECODE;
    attempt_end(&attempts[1], stash, 1);
    assert_int_equal(stash_next_serial(stash), 3);
    assert_int_equal(stash_oldest_live_serial(stash), 0);

    size_t count;
    struct attempt_view *views = stash_list(stash, &count);
    attempt_end(&attempts[0], stash, 1);
    assert_int_equal(stash_oldest_live_serial(stash), 2);
    attempt_end(&attempts[2], stash, 1);
    assert_int_equal(stash_oldest_live_serial(stash), 3);

    assert_int_equal(count, 2);
    assert_int_equal(views[0].record->engine_span_id.bytes[0], 1);
    assert_int_equal(views[1].phase, PHASE_DECODE);
    record_release(views[0].record);
    record_release(views[1].record);
    free(views);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(entry_lasts_while_in_flight_and_for_the_ttl_after, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(attempts_with_one_id_get_keys_of_their_own, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(entry_that_ended_first_is_evicted_first, set_up, tear_down),
        cmocka_unit_test_setup_teardown(trace_is_known_until_its_last_entry_expires, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(list_and_serials_follow_what_is_in_flight, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

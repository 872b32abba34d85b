#include <sys/param.h>

#include "export/probes.h"
#include "export/retry.h"
#include "unit.h"

enum {
    BATCH_SPANS = 512
};

/* Fails a full batch each time that it is sent, until a probe is asked for. */
static unsigned attempts_until_probe(struct retry *retry, enum delivery_result result)
{
    for (unsigned attempts = 1; attempts < 1000; attempts++) {
        enum retry_step step = retry_after_failure(retry, result, retry->max_spans);
        if (step == RETRY_PROBE)
            return attempts;
        assert_int_equal(step, result == DELIVERY_UNAVAILABLE ? RETRY_LATER : RETRY_SPLIT);
    }
    fail();
    return 0;
}

TEST(nothing_is_dropped_while_nothing_is_accepted)
{
    const enum delivery_result results[] = {DELIVERY_UNAVAILABLE, DELIVERY_TOO_LARGE,
                                            DELIVERY_REFUSED};
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct dice dice = {seed};
        struct retry retry = retry_begin(BATCH_SPANS);
        for (int run = 0; run < 20; run++) {
            enum delivery_result result = DICE_PICK(&dice, results);
            for (size_t left = dice_below(&dice, 60); left; left--)
                assert_int_not_equal(retry_after_failure(&retry, result, retry.max_spans),
                                     RETRY_DROP);
        }
    }
}

TEST(span_that_always_finds_the_collector_unavailable_is_dropped_in_the_end)
{
    struct retry retry = retry_begin(BATCH_SPANS);
    assert_int_equal(attempts_until_probe(&retry, DELIVERY_UNAVAILABLE), 30);
    assert_int_equal(retry.max_spans, 1);
    retry_note_others_accepted(&retry);
    assert_int_equal(retry_after_failure(&retry, DELIVERY_UNAVAILABLE, 1), RETRY_LATER);
    assert_int_equal(retry_after_failure(&retry, DELIVERY_UNAVAILABLE, 1), RETRY_LATER);
    assert_int_equal(retry_after_failure(&retry, DELIVERY_UNAVAILABLE, 1), RETRY_DROP);
    assert_int_equal(attempts_until_probe(&retry, DELIVERY_UNAVAILABLE), 30);
}

TEST(outage_voids_the_evidence_against_a_span)
{
    struct retry retry = retry_begin(BATCH_SPANS);
    assert_int_equal(attempts_until_probe(&retry, DELIVERY_REFUSED), 10);
    retry_note_others_accepted(&retry);
    assert_int_equal(retry_after_failure(&retry, DELIVERY_REFUSED, 1), RETRY_AGAIN);
    assert_int_equal(retry_after_failure(&retry, DELIVERY_UNAVAILABLE, 1), RETRY_LATER);
    assert_int_equal(retry_after_failure(&retry, DELIVERY_REFUSED, 1), RETRY_PROBE);
}

TEST(batches_stay_near_a_limit_on_size_and_grow_back_without_one)
{
    const size_t limit = 100, attempts = 1000;
    struct retry retry = retry_begin(BATCH_SPANS);
    size_t refused = 0, sent = 0;
    for (size_t i = 0; i < attempts; i++) {
        if (retry.max_spans > limit) {
            retry_after_failure(&retry, DELIVERY_TOO_LARGE, retry.max_spans);
            refused++;
        } else {
            sent += retry.max_spans;
            retry_note_accepted(&retry);
        }
    }
    assert_in_range(refused, 1, attempts / 10);
    assert_true(sent > attempts * limit / 2);
    for (int i = 0; i < 40; i++)
        retry_note_accepted(&retry);
    assert_int_equal(retry.max_spans, BATCH_SPANS);
}

/* Requests of four spans come one at a time, which gives the most batches of one span. */
static size_t dropped_by_random_failures(size_t spans, size_t failing_percent)
{
    struct dice dice = {1};
    struct retry retry = retry_begin(BATCH_SPANS);
    size_t dropped = 0, waiting = 0;
    while (spans || waiting) {
        if (!waiting) {
            waiting = 4;
            spans -= 4;
        }
        size_t count = MIN(waiting, retry.max_spans);
        if (dice_below(&dice, 100) >= failing_percent) {
            retry_note_accepted(&retry);
            waiting -= count;
            continue;
        }
        enum retry_step step = retry_after_failure(&retry, DELIVERY_REFUSED, count);
        if (step == RETRY_PROBE && dice_below(&dice, 100) >= failing_percent)
            retry_note_others_accepted(&retry);
        if (step == RETRY_DROP) {
            dropped += count;
            waiting -= count;
        }
    }
    return dropped;
}

TEST(collector_that_fails_at_random_costs_few_spans)
{
    assert_in_range(dropped_by_random_failures(100000, 10), 0, 2);
    assert_in_range(dropped_by_random_failures(100000, 50), 0, 1500);
}

TEST(each_waiting_span_is_a_probe_once_and_is_skipped_in_order)
{
    enum {
        START = 10,
        END = 60
    };
    for (uint64_t seed = 0; seed < 20; seed++) {
        static struct probes probes;
        struct dice dice = {seed};
        assert_int_equal(probes_choose(&probes, START, START, 0), UNKNOWN);
        assert_int_equal(probes_choose(&probes, START, END, 0), END - 1);
        while (probes.count < END - START) {
            int64_t position = probes_choose(&probes, START, END, dice_bits(&dice));
            if (position != UNKNOWN && dice_below(&dice, 2))
                probes_add_accepted(&probes, position);
        }
        for (int64_t position = START; position < END; position++) {
            assert_int_equal(probes_first(&probes), position);
            probes_remove_first(&probes);
        }
        assert_int_equal(probes_first(&probes), INT64_MAX);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_dropped_while_nothing_is_accepted),
        cmocka_unit_test(span_that_always_finds_the_collector_unavailable_is_dropped_in_the_end),
        cmocka_unit_test(outage_voids_the_evidence_against_a_span),
        cmocka_unit_test(batches_stay_near_a_limit_on_size_and_grow_back_without_one),
        cmocka_unit_test(collector_that_fails_at_random_costs_few_spans),
        cmocka_unit_test(each_waiting_span_is_a_probe_once_and_is_skipped_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "record/sampler.h"
#include "unit.h"

static const struct trace_context sampled = {.flags = TRACE_FLAG_SAMPLED};
static const struct trace_context unsampled = {.flags = TRACE_FLAG_RANDOM};

static bool keeps(struct sampler sampler, const struct trace_id *id,
                  const struct trace_context *parent)
{
    return sampler_decide(&sampler, id, parent, NO_TEXT).sampled;
}

TEST(only_parent_based_samplers_follow_the_parent)
{
    struct trace_id id = {{1}};
    assert_true(keeps((struct sampler){true, 0}, &id, &sampled));
    assert_false(keeps((struct sampler){true, 1}, &id, &unsampled));
    assert_true(keeps((struct sampler){true, 1}, &id, NULL));
    assert_false(keeps((struct sampler){false, 0}, &id, &sampled));
    assert_true(keeps((struct sampler){false, 1}, &id, &unsampled));
}

TEST(ratio_is_a_threshold_on_the_last_56_bits)
{
    struct trace_id id;
    memset(&id, 0xff, sizeof(id));
    assert_false(keeps((struct sampler){.ratio = 0}, &id, NULL));
    id.bytes[9] = 0xbf;
    assert_false(keeps((struct sampler){.ratio = 0.25}, &id, NULL));
    id = (struct trace_id){.bytes[9] = 0xc0};
    assert_true(keeps((struct sampler){.ratio = 0.25}, &id, NULL));
}

TEST(higher_ratio_keeps_all_that_a_lower_one_does)
{
    struct dice dice = {1};
    int kept = 0;
    for (int round = 0; round < 20000; round++) {
        struct trace_id id;
        for (size_t i = 0; i < sizeof(id.bytes); i++)
            id.bytes[i] = (uint8_t)dice_bits(&dice);
        if (keeps((struct sampler){.ratio = 0.1}, &id, NULL)) {
            kept++;
            assert_true(keeps((struct sampler){.ratio = 0.11}, &id, NULL));
        }
    }
    assert_in_range(kept, 1850, 2150);
}

/* The trace id's randomness is d0000000000000. */
static void check(struct sampler sampler, const struct trace_context *parent, const char *sent,
                  bool is_sampled, const char *passed_on)
{
    struct buf out = BUF(MIB);
    struct sampling_decision sampling =
        sampler_decide(&sampler, &(struct trace_id){.bytes[9] = 0xd0}, parent, text_of(sent));
    tracestate_set_threshold(&out, text_of(sent), sampling.threshold);
    assert_text(buf_text(&out), passed_on);
    assert_int_equal(sampling.sampled, is_sampled);
    buf_fini(&out);
}

TEST(own_decision_states_its_threshold_first_and_keeps_the_rest)
{
    const struct sampler quarter = {false, 0.25};
    check(quarter, NULL, NULL, true, "ot=th:c");
    check((struct sampler){true, 0.99609375}, NULL, NULL, true, "ot=th:01");
    check(quarter, &sampled, "a=1,ot=th:8;k:v,b=2", true, "ot=k:v;th:c,a=1,b=2");
    check(quarter, &sampled, "ot= th:1", true, "ot= th:1;th:c");
    check(quarter, &sampled, "a=1,ot=th:c", true, "a=1,ot=th:c");
    check(quarter, &sampled, "not=th:8,t@ot=th:8", true, "ot=th:c,not=th:8,t@ot=th:8");
    check((struct sampler){false, 0.125}, &sampled, "a=1,ot=th:8", false, "a=1");
}

TEST(keeping_everything_only_corrects_a_threshold)
{
    check((struct sampler){true, 1}, NULL, NULL, true, "");
    check((struct sampler){false, 1}, &sampled, "a=1", true, "a=1");
    check((struct sampler){false, 1}, &sampled, "ot=th:8", true, "ot=th:0");
}

TEST(only_well_formed_randomness_replaces_the_ids)
{
    const struct sampler quarter = {false, 0.25};
    check(quarter, &sampled, "ot=rv:bfffffffffffff", false, "ot=rv:bfffffffffffff");
    check((struct sampler){false, 0.125}, &sampled, "ot=rv:e0000000000000", true,
          "ot=rv:e0000000000000;th:e");
    check(quarter, &sampled, "ot=rv:0", true, "ot=rv:0;th:c");
    check(quarter, &sampled, "ot=rv:BFFFFFFFFFFFFF", true, "ot=rv:BFFFFFFFFFFFFF;th:c");
}

TEST(parents_threshold_goes_on_only_if_it_explains_the_decision)
{
    const struct sampler follower = {true, 0.25};
    check(follower, &sampled, "a=1", true, "a=1");
    check(follower, &sampled, "a=1,ot=th:d0", true, "a=1,ot=th:d0");
    check(follower, &sampled, "a=1,ot=th:d0000000000001", true, "a=1");
    check(follower, &sampled, "ot=th:8;rv:10000000000000", true, "ot=rv:10000000000000");
    check(follower, &sampled, "ot=th:800000000000000", true, "");
    check(follower, &sampled, "ot=th:", true, "");
    check(follower, &unsampled, "ot=k:v ;th:8", false, "ot=k:v");
    check(follower, &unsampled, "ot=th:8;k:v", false, "ot=k:v");
}

TEST(threshold_never_takes_tracestate_past_its_limits)
{
    const struct sampler quarter = {false, 0.25};
    struct buf sent = BUF(MIB), expected = BUF(MIB);
    buf_puts(&sent, "a=1");
    add_repeated(&sent, ",a=1", 30);
    buf_printf(&expected, "ot=th:c,%s", buf_string(&sent));
    buf_puts(&sent, ",last=1");
    check(quarter, &sampled, buf_string(&sent), true, buf_string(&expected));

    buf_clear(&sent);
    buf_clear(&expected);
    buf_puts(&sent, "ot=k:");
    add_repeated(&sent, "v", 249);
    buf_printf(&expected, "%s;th:c", buf_string(&sent));
    check(quarter, &sampled, buf_string(&sent), true, buf_string(&expected));
    buf_putc(&sent, 'v');
    check(quarter, &sampled, buf_string(&sent), true, buf_string(&sent));
    buf_fini(&sent);
    buf_fini(&expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_parent_based_samplers_follow_the_parent),
        cmocka_unit_test(ratio_is_a_threshold_on_the_last_56_bits),
        cmocka_unit_test(higher_ratio_keeps_all_that_a_lower_one_does),
        cmocka_unit_test(own_decision_states_its_threshold_first_and_keeps_the_rest),
        cmocka_unit_test(keeping_everything_only_corrects_a_threshold),
        cmocka_unit_test(only_well_formed_randomness_replaces_the_ids),
        cmocka_unit_test(parents_threshold_goes_on_only_if_it_explains_the_decision),
        cmocka_unit_test(threshold_never_takes_tracestate_past_its_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

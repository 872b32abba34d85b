#include "history/memory/store.h"
#include "unit.h"

/* So large that the store's own overhead never decides a test. */
#define SPAN_BYTES (10 * KIB)

static struct store *store_for(size_t spans, size_t max_trace_spans)
{
    return store_new(&(struct store_config){spans * SPAN_BYTES + SPAN_BYTES / 2, max_trace_spans});
}

static void add(struct store *store, uint8_t trace, const char *name)
{
    struct span_group *group =
        span_group_of_engine_span(&(struct engine_span){{{trace}}, .body = text_of(name)});
    group->bytes = SPAN_BYTES;
    store_add(store, group);
    span_group_release(group);
}

static void assert_trace(struct store *store, uint8_t trace, const char *expected)
{
    struct queue groups = {0};
    struct buf names = BUF(GIB);
    assert_true(store_get(store, &(struct trace_id){{trace}}, &groups));
    for (size_t i = 0; i < groups.count; i++)
        buf_add(&names, ((struct span_group *)queue_at(&groups, i))->engine_span->body);
    assert_text(buf_text(&names), expected);
    buf_fini(&names);
    span_groups_release(&groups);
}

TEST(traces_are_read_and_deleted_alone)
{
    struct store *store = store_for(10, 10);
    add(store, 1, "a");
    add(store, 2, "b");
    add(store, 1, "c");
    assert_trace(store, 1, "ac");
    store_delete(store, &(struct trace_id){{1}});
    store_delete(store, &(struct trace_id){{9}});
    assert_trace(store, 1, "");
    assert_trace(store, 2, "b");
    store_free(store);
}

TEST(trace_longest_without_a_new_span_is_evicted)
{
    struct store *store = store_for(3, 10);
    add(store, 1, "a");
    add(store, 2, "b");
    add(store, 1, "c");
    add(store, 3, "d");
    assert_trace(store, 2, "");
    assert_trace(store, 1, "ac");
    assert_int_equal(store_stats(store).evicted_traces, 1);
    store_free(store);
}

TEST(trace_at_a_limit_drops_new_spans)
{
    struct store *stores[] = {store_for(2, 10), store_for(10, 2)};
    for (size_t i = 0; i < ARRAY_COUNT(stores); i++) {
        add(stores[i], 1, "a");
        add(stores[i], 1, "b");
        add(stores[i], 1, "c");
        assert_trace(stores[i], 1, "ab");
        assert_int_equal(store_stats(stores[i]).dropped_spans, 1);
        store_free(stores[i]);
    }
}

TEST(span_larger_than_the_store_leaves_no_empty_trace)
{
    struct store *store = store_for(0, 10);
    add(store, 1, "a");
    assert_int_equal(store_stats(store).traces + store_stats(store).bytes, 0);
    store_free(store);
}

TEST(reader_keeps_its_spans_after_the_store_lets_go)
{
    struct store *store = store_for(1, 1);
    struct queue groups = {0};
    add(store, 1, "a");
    assert_true(store_get(store, &(struct trace_id){{1}}, &groups));
    store_free(store);
    assert_text(((struct span_group *)queue_at(&groups, 0))->engine_span->body, "a");
    span_groups_release(&groups);
}

TEST(size_stays_bounded_and_returns_to_zero)
{
    const uint8_t trace_count = 30;
    struct store *store = store_for(20, 5);
    struct dice dice = {1};
    for (int step = 0; step < 20000; step++) {
        uint8_t trace = (uint8_t)dice_below(&dice, trace_count);
        if (dice_below(&dice, 8))
            add(store, trace, "a");
        else
            store_delete(store, &(struct trace_id){{trace}});
        assert_in_range(store_stats(store).bytes, 0, 20 * SPAN_BYTES + SPAN_BYTES / 2);
    }
    for (uint8_t trace = 0; trace < trace_count; trace++)
        store_delete(store, &(struct trace_id){{trace}});
    assert_int_equal(store_stats(store).traces + store_stats(store).bytes, 0);
    store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(traces_are_read_and_deleted_alone),
        cmocka_unit_test(trace_longest_without_a_new_span_is_evicted),
        cmocka_unit_test(trace_at_a_limit_drops_new_spans),
        cmocka_unit_test(span_larger_than_the_store_leaves_no_empty_trace),
        cmocka_unit_test(reader_keeps_its_spans_after_the_store_lets_go),
        cmocka_unit_test(size_stays_bounded_and_returns_to_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

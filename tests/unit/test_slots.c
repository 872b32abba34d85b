#include <sys/eventfd.h>

#include "proxy/slots.h"
#include "unit.h"

enum {
    TICKET_COUNT = 48,
    WORKER_COUNT = 2
};

static struct slots *slots;
static struct wakeup wakeups[WORKER_COUNT];
static struct slot_mailbox mailboxes[WORKER_COUNT];
static struct ticket tickets[TICKET_COUNT];

/* Ticket N belongs to worker N % 2, and its span id starts with N. */
static void renew_ticket(size_t number)
{
    record_release(tickets[number].record);
    tickets[number] =
        (struct ticket){.record = record_new(), .mailbox = &mailboxes[number % WORKER_COUNT]};
    tickets[number].record->trace_flags = TRACE_FLAG_SAMPLED;
    tickets[number].record->engine_span_id.bytes[0] = (uint8_t)number;
}

static int set_up(void **state UNUSED)
{
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        TAILQ_INIT(&mailboxes[i].granted);
        wakeups[i].watch.fd = eventfd(0, EFD_NONBLOCK);
        mailboxes[i].wakeup = &wakeups[i];
    }
    for (size_t i = 0; i < TICKET_COUNT; i++)
        renew_ticket(i);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    slots_free(slots);
    for (size_t i = 0; i < WORKER_COUNT; i++)
        wakeup_fini(&wakeups[i]);
    return 0;
}

static bool was_woken(const struct slot_mailbox *mailbox)
{
    eventfd_t count;
    return eventfd_read(mailbox->wakeup->watch.fd, &count) == 0;
}

TEST(freed_slot_wakes_the_worker_of_the_oldest_waiter)
{
    slots = slots_new(1, 2);
    assert_int_equal(slots_enter(slots, &tickets[0]), SLOTS_ADMITTED);
    assert_int_equal(slots_enter(slots, &tickets[1]), SLOTS_QUEUED);
    assert_int_equal(slots_enter(slots, &tickets[2]), SLOTS_QUEUED);
    assert_int_equal(slots_enter(slots, &tickets[3]), SLOTS_QUEUE_FULL);
    slots_leave(slots, &tickets[3]);
    assert_false(was_woken(&mailboxes[1]));

    slots_leave(slots, &tickets[0]);
    assert_true(was_woken(&mailboxes[1]) && !was_woken(&mailboxes[0]));
    assert_null(slots_collect(slots, &mailboxes[0]));
    assert_ptr_equal(slots_collect(slots, &mailboxes[1]), &tickets[1]);
    assert_int_equal(slots_queued(slots), 1);
}

TEST(grant_that_is_never_collected_passes_on)
{
    slots = slots_new(1, 2);
    for (size_t i = 0; i < 3; i++)
        slots_enter(slots, &tickets[i]);
    slots_leave(slots, &tickets[0]);
    slots_leave(slots, &tickets[1]);
    assert_null(slots_collect(slots, &mailboxes[1]));
    assert_ptr_equal(slots_collect(slots, &mailboxes[0]), &tickets[2]);
}

TEST(waiter_links_to_the_sampled_holders_it_waited_behind)
{
    slots = slots_new(1, 8);
    tickets[1].record->trace_flags = false ? TRACE_FLAG_SAMPLED : 0;
    for (size_t i = 0; i < 5; i++)
        slots_enter(slots, &tickets[i]);
    slots_leave(slots, &tickets[2]); /* never held the slot */
    slots_leave(slots, &tickets[0]);
    slots_leave(slots, &tickets[1]);
    slots_leave(slots, &tickets[3]);

    const struct record *last = tickets[4].record;
    assert_int_equal(last->queued_behind, 4);
    assert_int_equal(last->slot_holder_count, 2);
    assert_int_equal(last->slot_holders[0].span_id.bytes[0], 0);
    assert_int_equal(last->slot_holders[1].span_id.bytes[0], 3);
}

TEST(abandoned_request_counts_until_its_time_is_up)
{
    slots = slots_new(2, 0);
    slots_note_abandoned(slots, 100);
    slots_enter(slots, &tickets[0]);
    assert_int_equal(slots_occupancy(slots, 1), SLOTS_SHARED);
    assert_int_equal(slots_occupancy(slots, 100), SLOTS_SOLE_USER);
    slots_enter(slots, &tickets[1]);
    slots_note_served(slots); /* it may have run beside the abandoned one */
    assert_int_equal(slots_occupancy(slots, 99), SLOTS_OVERSUBSCRIBED);
    assert_int_equal(slots_occupancy(slots, 100), SLOTS_SHARED);
}

TEST(links_are_capped)
{
    slots = slots_new(1, TICKET_COUNT);
    for (size_t i = 0; i < TICKET_COUNT; i++)
        slots_enter(slots, &tickets[i]);
    for (size_t i = 0; i < TICKET_COUNT; i++)
        slots_leave(slots, &tickets[i]);
    assert_int_equal(tickets[TICKET_COUNT - 1].record->slot_holder_count, MAX_QUEUE_LINKS);
}

TEST(slots_always_belong_to_the_earliest_arrivals)
{
    const size_t slot_count = 3, max_queued = 20;
    size_t arrivals[TICKET_COUNT], count = 0;
    struct dice dice = {1};
    slots = slots_new(slot_count, max_queued);
    for (int step = 0; step < 20000; step++) {
        size_t number = dice_below(&dice, TICKET_COUNT), place = 0;
        while (place < count && arrivals[place] != number)
            place++;
        if (place < count) {
            slots_leave(slots, &tickets[number]);
            renew_ticket(number);
            memmove(&arrivals[place], &arrivals[place + 1], (--count - place) * sizeof(*arrivals));
        } else if (slots_enter(slots, &tickets[number]) != SLOTS_QUEUE_FULL) {
            arrivals[count++] = number;
        } else {
            assert_int_equal(count, slot_count + max_queued);
        }
        slots_collect(slots, &mailboxes[dice_below(&dice, WORKER_COUNT)]);

        assert_in_range(count, 0, slot_count + max_queued);
        assert_int_equal(slots_queued(slots), count > slot_count ? count - slot_count : 0);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(tickets[arrivals[i]].state == TICKET_WAITING, i >= slot_count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(freed_slot_wakes_the_worker_of_the_oldest_waiter, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(grant_that_is_never_collected_passes_on, set_up, tear_down),
        cmocka_unit_test_setup_teardown(waiter_links_to_the_sampled_holders_it_waited_behind,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(abandoned_request_counts_until_its_time_is_up, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(links_are_capped, set_up, tear_down),
        cmocka_unit_test_setup_teardown(slots_always_belong_to_the_earliest_arrivals, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

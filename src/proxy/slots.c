#include "slots.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MAX_ABANDONED = 64 /* while this many may be running, the engine counts as oversubscribed */
};

struct grant {
    struct span_link link;
    bool sampled;
};

struct slots {
    pthread_mutex_t lock;
    size_t slot_count;
    size_t max_queued;
    struct ticket_list holders;
    size_t holder_count;
    struct ticket_list waiting;
    size_t waiting_count;
    struct grant recent[MAX_QUEUE_LINKS]; /* a ring of the latest grants to waiting tickets */
    uint64_t grant_count;
    int64_t unslotted_load;
    int64_t abandoned_until_ns[MAX_ABANDONED];
};

struct slots *slots_new(size_t slot_count, size_t max_queued)
{
    struct slots *slots = calloc(1, sizeof(*slots));
    if (!slots)
        return NULL;
    pthread_mutex_init(&slots->lock, NULL);
    slots->slot_count = slot_count;
    slots->max_queued = max_queued;
    TAILQ_INIT(&slots->holders);
    TAILQ_INIT(&slots->waiting);
    return slots;
}

void slots_free(struct slots *slots)
{
    if (slots)
        pthread_mutex_destroy(&slots->lock);
    free(slots);
}

static struct grant grant_of(const struct ticket *ticket)
{
    const struct record *record = ticket->record;
    return (struct grant){{record->trace_id, record->engine_span_id}, record_is_sampled(record)};
}

static size_t link_capacity(const struct record *record)
{
    return record->queued_behind < MAX_QUEUE_LINKS ? (size_t)record->queued_behind
                                                   : MAX_QUEUE_LINKS;
}

/* A span that was never sampled cannot be linked to. */
static void add_link(struct record *record, struct grant grant)
{
    if (grant.sampled && record->slot_holders && record->slot_holder_count < link_capacity(record))
        record->slot_holders[record->slot_holder_count++] = grant.link;
}

static void start_waiting(struct slots *slots, struct ticket *ticket)
{
    struct record *record = ticket->record;
    record->queued_behind = (int64_t)(slots->holder_count + slots->waiting_count);
    record->slot_holders = record_alloc(record, link_capacity(record) * sizeof(struct span_link));
    struct ticket *holder = TAILQ_FIRST(&slots->holders);
    for (int i = 0; holder && i < MAX_QUEUE_LINKS; i++, holder = TAILQ_NEXT(holder, place))
        add_link(record, grant_of(holder));

    ticket->state = TICKET_WAITING;
    ticket->grants_before = slots->grant_count;
    TAILQ_INSERT_TAIL(&slots->waiting, ticket, place);
    slots->waiting_count++;
}

/* Adds span links to the requests that were given a slot while this ticket waited. */
static void stop_waiting(struct slots *slots, struct ticket *ticket)
{
    uint64_t first = ticket->grants_before;
    if (slots->grant_count - first > MAX_QUEUE_LINKS)
        first = slots->grant_count - MAX_QUEUE_LINKS;
    for (uint64_t i = first; i < slots->grant_count; i++)
        add_link(ticket->record, slots->recent[i % MAX_QUEUE_LINKS]);
    TAILQ_REMOVE(&slots->waiting, ticket, place);
    slots->waiting_count--;
}

static void hold(struct slots *slots, struct ticket *ticket, enum ticket_state state)
{
    ticket->state = state;
    TAILQ_INSERT_TAIL(&slots->holders, ticket, place);
    slots->holder_count++;
}

enum slots_admission slots_enter(struct slots *slots, struct ticket *ticket)
{
    enum slots_admission admission = SLOTS_QUEUE_FULL;
    pthread_mutex_lock(&slots->lock);
    if (slots->holder_count < slots->slot_count) {
        ticket->record->queued_behind = 0;
        hold(slots, ticket, TICKET_HOLDING);
        admission = SLOTS_ADMITTED;
    } else if (slots->waiting_count < slots->max_queued) {
        start_waiting(slots, ticket);
        admission = SLOTS_QUEUED;
    }
    pthread_mutex_unlock(&slots->lock);
    return admission;
}

static void grant_next(struct slots *slots)
{
    struct ticket *next = TAILQ_FIRST(&slots->waiting);
    if (!next)
        return;
    stop_waiting(slots, next);
    hold(slots, next, TICKET_GRANTED);
    slots->recent[slots->grant_count++ % MAX_QUEUE_LINKS] = grant_of(next);
    TAILQ_INSERT_TAIL(&next->mailbox->granted, next, mail);
    wakeup_send(next->mailbox->wakeup);
}

struct ticket *slots_collect(struct slots *slots, struct slot_mailbox *mailbox)
{
    pthread_mutex_lock(&slots->lock);
    struct ticket *ticket = TAILQ_FIRST(&mailbox->granted);
    if (ticket) {
        TAILQ_REMOVE(&mailbox->granted, ticket, mail);
        ticket->state = TICKET_HOLDING;
    }
    pthread_mutex_unlock(&slots->lock);
    return ticket;
}

void slots_leave(struct slots *slots, struct ticket *ticket)
{
    pthread_mutex_lock(&slots->lock);
    if (ticket->state == TICKET_WAITING) {
        stop_waiting(slots, ticket);
    } else if (ticket->state != TICKET_IDLE) {
        if (ticket->state == TICKET_GRANTED)
            TAILQ_REMOVE(&ticket->mailbox->granted, ticket, mail);
        TAILQ_REMOVE(&slots->holders, ticket, place);
        slots->holder_count--;
        grant_next(slots);
    }
    ticket->state = TICKET_IDLE;
    pthread_mutex_unlock(&slots->lock);
}

size_t slots_queued(struct slots *slots)
{
    pthread_mutex_lock(&slots->lock);
    size_t count = slots->waiting_count;
    pthread_mutex_unlock(&slots->lock);
    return count;
}

enum slots_occupancy slots_occupancy(struct slots *slots, int64_t now_ns)
{
    size_t abandoned = 0;
    pthread_mutex_lock(&slots->lock);
    for (size_t i = 0; i < MAX_ABANDONED; i++)
        abandoned += slots->abandoned_until_ns[i] > now_ns;
    size_t load = slots->holder_count + (size_t)slots->unslotted_load + abandoned;
    pthread_mutex_unlock(&slots->lock);
    if (load > slots->slot_count || abandoned == MAX_ABANDONED)
        return SLOTS_OVERSUBSCRIBED;
    return load > 1 ? SLOTS_SHARED : SLOTS_SOLE_USER;
}

void slots_add_load(struct slots *slots, int64_t change)
{
    if (!slots || !change)
        return;
    pthread_mutex_lock(&slots->lock);
    slots->unslotted_load += change;
    pthread_mutex_unlock(&slots->lock);
}

void slots_note_abandoned(struct slots *slots, int64_t until_ns)
{
    pthread_mutex_lock(&slots->lock);
    int64_t *earliest = slots->abandoned_until_ns;
    for (size_t i = 1; i < MAX_ABANDONED; i++) {
        if (slots->abandoned_until_ns[i] < *earliest)
            earliest = &slots->abandoned_until_ns[i];
    }
    if (until_ns > *earliest)
        *earliest = until_ns;
    pthread_mutex_unlock(&slots->lock);
}

void slots_note_served(struct slots *slots)
{
    /* An engine that runs one request at a time is then done with all earlier ones. */
    if (slots->slot_count > 1)
        return;
    pthread_mutex_lock(&slots->lock);
    memset(slots->abandoned_until_ns, 0, sizeof(slots->abandoned_until_ns));
    pthread_mutex_unlock(&slots->lock);
}

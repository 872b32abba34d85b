/* --engine-slots: one queue in arrival order, shared by all workers. */
#pragma once

#include "io/loop.h"
#include "record/record.h"

enum ticket_state {
    TICKET_IDLE,
    TICKET_WAITING,
    TICKET_GRANTED, /* it has a slot, and its worker has yet to notice */
    TICKET_HOLDING,
};

TAILQ_HEAD(ticket_list, ticket);

/* Where one worker collects its grants. */
struct slot_mailbox {
    struct ticket_list granted;
    const struct wakeup *wakeup;
};

/* The owner sets the first two members; the rest belong to the slots' lock. */
struct ticket {
    struct record *record;
    struct slot_mailbox *mailbox;
    enum ticket_state state;
    uint64_t grants_before;
    TAILQ_ENTRY(ticket) place; /* among the waiting or the holders */
    TAILQ_ENTRY(ticket) mail;
};

enum slots_admission {
    SLOTS_ADMITTED,
    SLOTS_QUEUED,
    SLOTS_QUEUE_FULL,
};

struct slots *slots_new(size_t slot_count, size_t max_queued);
void slots_free(struct slots *slots);

/* slots_enter and slots_leave note in a waiting ticket's record which requests it waited behind. */
enum slots_admission slots_enter(struct slots *slots, struct ticket *ticket);
/* The next ticket that has been given a slot, or NULL. */
struct ticket *slots_collect(struct slots *slots, struct slot_mailbox *mailbox);
/* Releases the ticket's slot or its place in the queue, if it has either. */
void slots_leave(struct slots *slots, struct ticket *ticket);

size_t slots_queued(struct slots *slots);

enum slots_occupancy {
    SLOTS_SOLE_USER,
    SLOTS_SHARED,
    SLOTS_OVERSUBSCRIBED, /* it may have more requests than slots, so one may wait there unseen */
};

/* How busy the engine is, for a request that holds a slot. */
enum slots_occupancy slots_occupancy(struct slots *slots, int64_t now_ns);
/* Changes the count of requests at the engine that hold no slot. Accepts NULL. */
void slots_add_load(struct slots *slots, int64_t change);
/* A request's call was closed, but the engine may go on working on it until `until_ns`. */
void slots_note_abandoned(struct slots *slots, int64_t until_ns);
/* The engine has finished a holder's request. */
void slots_note_served(struct slots *slots);

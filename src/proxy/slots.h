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

enum admission {
    ADMITTED,
    QUEUED,
    QUEUE_FULL,
};

struct slots *slots_new(size_t slot_count, size_t max_queued);
void slots_free(struct slots *slots);

/* These three note in the ticket's record whom it waited behind. */
enum admission slots_enter(struct slots *slots, struct ticket *ticket);
/* The next ticket that has been given a slot, or NULL. */
struct ticket *slots_collect(struct slots *slots, struct slot_mailbox *mailbox);
/* In any state. */
void slots_leave(struct slots *slots, struct ticket *ticket);

size_t slots_queued(struct slots *slots);

enum crowding {
    ENGINE_TO_ITSELF,
    ENGINE_SHARED,
    ENGINE_OVERRUN, /* it may have more requests than slots, so one may wait there unseen */
};

/* As a holder finds it. */
enum crowding slots_crowding(struct slots *slots, int64_t now_ns);
/* Work at the engine that holds no slot, counted in requests. Accepts NULL. */
void slots_add_load(struct slots *slots, int64_t change);
/* A request has lost its call, and the engine may go on with it until then. */
void slots_note_abandoned(struct slots *slots, int64_t until_ns);
/* The engine has finished a holder's request. */
void slots_note_served(struct slots *slots);

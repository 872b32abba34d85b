/* The two threads that answer questions about history. Only one large question runs at a time,
 * which bounds their memory and always leaves a thread for the small ones.
 *
 * Every question starts as a small one, and becomes large by how much it has read. If another large
 * one is running then, it is stopped, and starts again when its turn comes. All calls are for the
 * loop's thread. */
#pragma once

#include <stdatomic.h>

#include "admin/admin.h"
#include "io/jobs.h"

enum {
    READER_COUNT = 2
};

struct reader_question {
    /* On a reader, with that reader's own history. It may be called again, to start afresh. */
    void (*run)(struct reader_question *question, const struct services *services);
    /* On the loop. Unless it is answered, its client has left or the readers are ending. */
    void (*on_done)(struct reader_question *question, bool is_answered);

    struct readers *readers;
    struct watch client;
    atomic_bool client_has_left;
    bool waits_as_large;
    TAILQ_ENTRY(reader_question) order;
};

enum reader_stop {
    READER_NOT_STOPPED,
    READER_DEFERRED, /* it is large, and has to wait for another */
    READER_ABANDONED,
};

struct history_reader {
    struct readers *readers;
    struct jobs jobs;
    struct job job;
    struct services services; /* with a clone of the history, which reports to `meter` */
    struct work_meter meter;

    struct reader_question *question; /* NULL while it is idle; the rest are of this question */
    size_t read_bytes;
    bool is_large;
    enum reader_stop stop;
};

TAILQ_HEAD(reader_queue, reader_question);

/* Zeroed, it has not been started. */
struct readers {
    struct loop *loop;
    struct history_reader each[READER_COUNT];
    size_t started_count;
    struct reader_queue untried, large;
    atomic_bool has_large; /* one is running */
    atomic_bool is_ending;
};

/* Borrows the loop, and all that the services point to. False with errno set; readers_fini is due
 * either way. */
MUST_CHECK bool readers_init(struct readers *readers, struct loop *loop,
                             const struct services *services);
/* Stops the questions, each of which gets its `on_done`. */
void readers_fini(struct readers *readers);

/* The caller has set its two functions. `client_fd` is watched for a hang-up until it is done. */
void readers_submit(struct readers *readers, struct reader_question *question, int client_fd);

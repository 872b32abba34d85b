/* One worker's buffers for large bodies. Fresh pages cost more than the copy that fills them, so a
 * buffer is kept for the next body, and given back to the system once the burst is over. */
#pragma once

#include "base/buf.h"
#include "io/jobs.h"

struct spares {
    struct loop *loop;
    struct jobs *jobs;
    TAILQ_HEAD(spare_list, spare) all; /* the latest first */
    size_t bytes;
    struct timer expiry;
};

void spares_init(struct spares *spares, struct loop *loop, struct jobs *jobs);
void spares_fini(struct spares *spares);

/* As buf_reserve, for a buffer that has no memory yet. */
MUST_CHECK bool spares_lend(struct spares *spares, struct buf *buf, size_t bytes);
/* As buf_fini, for any buffer. */
void spares_take_back(struct spares *spares, struct buf *buf);

/* A body that another thread reads too. Its memory goes back to the spares when both are done. */
struct shared_body;

/* Takes the buffer's memory, which stays where it is, and holds one reference. NULL, leaving the
 * buffer alone, if memory ran out. */
struct shared_body *shared_body_new(struct spares *spares, struct buf *buf);
struct shared_body *shared_body_retain(struct shared_body *body);
struct text shared_body_text(const struct shared_body *body);
/* The first is for the worker, and accepts NULL. The second is for the other thread. */
void shared_body_release(struct shared_body *body);
void shared_body_release_elsewhere(struct shared_body *body);

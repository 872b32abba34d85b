/* One worker's pool of buffers for large request bodies. Faulting in new pages costs more than the
 * copy that fills them, so a buffer is kept for the next body. It is freed after a short time
 * without use. */
#pragma once

#include "base/buf.h"
#include "io/jobs.h"

struct body_pool {
    struct loop *loop;
    struct jobs *jobs;
    TAILQ_HEAD(pooled_buffer_list, pooled_buffer) all; /* the latest first */
    size_t bytes;
    struct timer expiry;
};

void body_pool_init(struct body_pool *pool, struct loop *loop, struct jobs *jobs);
void body_pool_fini(struct body_pool *pool);

/* As buf_reserve, for a buffer that has no memory yet. */
MUST_CHECK bool body_pool_lend(struct body_pool *pool, struct buf *buf, size_t bytes);
/* As buf_fini, for any buffer. */
void body_pool_take_back(struct body_pool *pool, struct buf *buf);

/* A body that another thread reads too. Its memory goes back to the pool when both are done. */
struct shared_body;

/* Takes the buffer's memory, which stays where it is, and holds one reference. NULL, leaving the
 * buffer alone, if memory ran out. */
struct shared_body *shared_body_new(struct body_pool *pool, struct buf *buf);
struct shared_body *shared_body_retain(struct shared_body *body);
struct text shared_body_text(const struct shared_body *body);
/* Only on the worker's thread. Accepts NULL. */
void shared_body_release(struct shared_body *body);
/* On any other thread. */
void shared_body_release_elsewhere(struct shared_body *body);

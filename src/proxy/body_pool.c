#include "body_pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "io/tuning.h"

enum {
    MIN_POOLED_BYTES = 32 * KIB,
    MAX_KEPT_BYTES = 64 * MIB,
};

static const int64_t keep_ns = 2 * SECOND_NS;

/* The header of an unused buffer, written over the start of that buffer. */
struct pooled_buffer {
    struct job job;
    TAILQ_ENTRY(pooled_buffer) order;
    size_t capacity;
    int64_t since_ns;
};

static void free_buffer(struct job *job)
{
    free(OWNER_OF(job, struct pooled_buffer, job));
}

static void remove_buffer(struct body_pool *pool, struct pooled_buffer *buffer)
{
    TAILQ_REMOVE(&pool->all, buffer, order);
    pool->bytes -= buffer->capacity;
}

/* The job thread frees them, because unmapping takes about a millisecond for every 10 MB. */
static void drop_oldest(struct body_pool *pool, int64_t used_before_ns)
{
    struct pooled_buffer *buffer;
    while ((buffer = TAILQ_LAST(&pool->all, pooled_buffer_list)) &&
           (buffer->since_ns <= used_before_ns || pool->bytes > MAX_KEPT_BYTES)) {
        remove_buffer(pool, buffer);
        jobs_submit(pool->jobs, &buffer->job);
    }
}

static void on_expiry(struct timer *timer)
{
    struct body_pool *pool = OWNER_OF(timer, struct body_pool, expiry);
    drop_oldest(pool, pool->loop->now_ns - keep_ns);
    if (pool->bytes)
        timers_arm(&pool->loop->timers, timer, pool->loop->now_ns + keep_ns);
}

void body_pool_init(struct body_pool *pool, struct loop *loop, struct jobs *jobs)
{
    *pool = (struct body_pool){.loop = loop, .jobs = jobs, .expiry.on_due = on_expiry};
    TAILQ_INIT(&pool->all);
}

void body_pool_fini(struct body_pool *pool)
{
    jobs_collect(pool->jobs); /* takes back the shared bodies that another thread released */
    drop_oldest(pool, INT64_MAX);
    timers_disarm(&pool->loop->timers, &pool->expiry);
}

bool body_pool_lend(struct body_pool *pool, struct buf *buf, size_t bytes)
{
    if (bytes < MIN_POOLED_BYTES)
        return buf_reserve(buf, bytes);
    size_t capacity = TUNING_MMAP_THRESHOLD_BYTES;
    while (capacity <= bytes)
        capacity *= 2;
    struct pooled_buffer *buffer;
    TAILQ_FOREACH(buffer, &pool->all, order) {
        if (buffer->capacity > bytes && buffer->capacity <= capacity) {
            remove_buffer(pool, buffer);
            buf->data = (char *)buffer;
            buf->capacity = buffer->capacity;
            return true;
        }
    }
    return buf_reserve(buf, capacity <= buf->max_bytes ? capacity - 1 : bytes);
}

void body_pool_take_back(struct body_pool *pool, struct buf *buf)
{
    if (buf->capacity < TUNING_MMAP_THRESHOLD_BYTES) {
        buf_fini(buf);
        return;
    }
    struct pooled_buffer *buffer = (struct pooled_buffer *)(void *)buf->data;
    *buffer = (struct pooled_buffer){
        .job.run = free_buffer, .capacity = buf->capacity, .since_ns = pool->loop->now_ns};
    *buf = BUF(buf->max_bytes);
    if (buffer->capacity > MAX_KEPT_BYTES / 2) {
        jobs_submit(pool->jobs, &buffer->job);
        return;
    }
    TAILQ_INSERT_HEAD(&pool->all, buffer, order);
    pool->bytes += buffer->capacity;
    drop_oldest(pool, INT64_MIN);
    if (!pool->expiry.due_ns)
        on_expiry(&pool->expiry);
}

struct shared_body {
    atomic_uint references;
    struct body_pool *pool;
    struct buf buf;
    struct job return_job;
};

static void free_shared_body(struct job *job)
{
    struct shared_body *body = OWNER_OF(job, struct shared_body, return_job);
    body_pool_take_back(body->pool, &body->buf);
    free(body);
}

struct shared_body *shared_body_new(struct body_pool *pool, struct buf *buf)
{
    struct shared_body *body = malloc(sizeof(*body));
    if (body) {
        *body = (struct shared_body){1, pool, *buf, {.on_done = free_shared_body}};
        *buf = BUF(buf->max_bytes);
    }
    return body;
}

struct shared_body *shared_body_retain(struct shared_body *body)
{
    body->references++;
    return body;
}

struct text shared_body_text(const struct shared_body *body)
{
    return buf_text(&body->buf);
}

void shared_body_release(struct shared_body *body)
{
    if (body && --body->references == 0)
        free_shared_body(&body->return_job);
}

void shared_body_release_elsewhere(struct shared_body *body)
{
    if (--body->references)
        return;
    if (body->buf.capacity < TUNING_MMAP_THRESHOLD_BYTES) /* too small for the worker's pool */
        free_shared_body(&body->return_job);
    else
        jobs_report_done(body->pool->jobs, &body->return_job);
}

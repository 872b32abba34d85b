#include "body_pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "io/tuning.h"

enum {
    MIN_LENT_BYTES = 32 * KIB,
    MAX_KEPT_BYTES = 64 * MIB,
};

static const int64_t keep_ns = 2 * SECOND_NS;

/* Written over the start of the buffer. */
struct spare {
    struct job job;
    TAILQ_ENTRY(spare) order;
    size_t capacity;
    int64_t since_ns;
};

static void free_spare(struct job *job)
{
    free(OWNER_OF(job, struct spare, job));
}

static void unlist(struct spares *spares, struct spare *spare)
{
    TAILQ_REMOVE(&spares->all, spare, order);
    spares->bytes -= spare->capacity;
}

/* Unmapping takes about a millisecond for every 10 MB. */
static void drop_oldest(struct spares *spares, int64_t used_before_ns)
{
    struct spare *spare;
    while ((spare = TAILQ_LAST(&spares->all, spare_list)) &&
           (spare->since_ns <= used_before_ns || spares->bytes > MAX_KEPT_BYTES)) {
        unlist(spares, spare);
        jobs_submit(spares->jobs, &spare->job);
    }
}

static void on_expiry(struct timer *timer)
{
    struct spares *spares = OWNER_OF(timer, struct spares, expiry);
    drop_oldest(spares, spares->loop->now_ns - keep_ns);
    if (spares->bytes)
        timers_arm(&spares->loop->timers, timer, spares->loop->now_ns + keep_ns);
}

void spares_init(struct spares *spares, struct loop *loop, struct jobs *jobs)
{
    *spares = (struct spares){.loop = loop, .jobs = jobs, .expiry.on_due = on_expiry};
    TAILQ_INIT(&spares->all);
}

void spares_fini(struct spares *spares)
{
    jobs_collect(spares->jobs); /* for shared bodies that are on their way back */
    drop_oldest(spares, INT64_MAX);
    timers_disarm(&spares->loop->timers, &spares->expiry);
}

bool spares_lend(struct spares *spares, struct buf *buf, size_t bytes)
{
    if (bytes < MIN_LENT_BYTES)
        return buf_reserve(buf, bytes);
    size_t capacity = OWN_PAGES_BYTES;
    while (capacity <= bytes)
        capacity *= 2;
    struct spare *spare;
    TAILQ_FOREACH(spare, &spares->all, order) {
        if (spare->capacity > bytes && spare->capacity <= capacity) {
            unlist(spares, spare);
            buf->data = (char *)spare;
            buf->capacity = spare->capacity;
            return true;
        }
    }
    return buf_reserve(buf, capacity <= buf->max_bytes ? capacity - 1 : bytes);
}

void spares_take_back(struct spares *spares, struct buf *buf)
{
    if (buf->capacity < OWN_PAGES_BYTES) {
        buf_fini(buf);
        return;
    }
    struct spare *spare = (struct spare *)(void *)buf->data;
    *spare = (struct spare){
        .job.run = free_spare, .capacity = buf->capacity, .since_ns = spares->loop->now_ns};
    *buf = BUF(buf->max_bytes);
    if (spare->capacity > MAX_KEPT_BYTES / 2) {
        jobs_submit(spares->jobs, &spare->job);
        return;
    }
    TAILQ_INSERT_HEAD(&spares->all, spare, order);
    spares->bytes += spare->capacity;
    drop_oldest(spares, INT64_MIN);
    if (!spares->expiry.due_ns)
        on_expiry(&spares->expiry);
}

struct shared_body {
    atomic_uint references;
    struct spares *spares;
    struct buf buf;
    struct job coming_back;
};

static void free_shared_body(struct job *job)
{
    struct shared_body *body = OWNER_OF(job, struct shared_body, coming_back);
    spares_take_back(body->spares, &body->buf);
    free(body);
}

struct shared_body *shared_body_new(struct spares *spares, struct buf *buf)
{
    struct shared_body *body = malloc(sizeof(*body));
    if (body) {
        *body = (struct shared_body){1, spares, *buf, {.on_done = free_shared_body}};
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
        free_shared_body(&body->coming_back);
}

void shared_body_release_elsewhere(struct shared_body *body)
{
    if (--body->references)
        return;
    if (body->buf.capacity < OWN_PAGES_BYTES) /* which touches nothing of the worker's */
        free_shared_body(&body->coming_back);
    else
        jobs_report_done(body->spares->jobs, &body->coming_back);
}

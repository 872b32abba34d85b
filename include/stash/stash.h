/* The registry of requests. Any thread may call it.
 *
 * Every inference request in flight is listed. For joining the engine's spans, a request is also
 * registered under the id that the engine will use, and stays registered for a while after it ends.
 * An attempt is one request: retries may share a request id, but each is its own attempt. */
#pragma once

#include <sys/queue.h>

#include "record/attempt_view.h"

struct stash_config {
    int64_t ttl_ns;
    size_t max_finished;
};

/* Embedded in the exchange, which keeps the atomic members current. */
struct attempt {
    struct record *record;
    _Atomic enum phase phase;
    _Atomic int64_t entered_ns[PHASE_COUNT];
    _Atomic int64_t last_output_ns;
    _Atomic int64_t output_chunks;
    _Atomic int64_t blocked_since_ns;
    struct stash_entry *entry;
    TAILQ_ENTRY(attempt) in_flight;
};

struct stash_correlation {
    struct trace_id trace_id;
    struct span_id parent_id; /* the engine request span */
    bool sampled;
};

struct stash_stats {
    size_t in_flight;
    size_t entries;
    size_t evicted;
};

struct stash *stash_new(const struct stash_config *config);
void stash_free(struct stash *stash);

/* Lists the attempt as in flight, and sets its record's concurrency. */
void stash_enter(struct stash *stash, struct attempt *attempt);
/* Registers the attempt under the key `prefix` + `engine_id`; `prefix` may be NULL. If that key
 * could be mistaken for another request's, `engine_id` first gets a suffix that makes it unique.
 * The client may see the suffix in the reply, so it is not added for an engine that is known to
 * keep traceparent. */
void stash_register(struct stash *stash, struct attempt *attempt, const char *prefix,
                    struct buf *engine_id, int64_t now_ns);
/* The same for an id that cannot be changed. A name that could be either request's then finds
 * neither. */
void stash_register_fixed(struct stash *stash, struct attempt *attempt, const char *prefix,
                          struct text engine_id, int64_t now_ns);
/* What the engine did with a request's traceparent, or is known to do. */
void stash_note_traceparent(struct stash *stash, bool was_kept);
void stash_leave(struct stash *stash, struct attempt *attempt, int64_t now_ns);

/* Oldest first. The caller releases each record and frees the array; NULL if memory ran out. */
struct attempt_view *stash_list(struct stash *stash, size_t *count);
struct stash_stats stash_stats(struct stash *stash);

/* `name` is a key, to which an engine may have added the index of a prompt (-0, _0) and then eight
 * random hex digits (-2b7dfbb4). */
bool stash_find_key(struct stash *stash, struct text name, int64_t now_ns,
                    struct stash_correlation *found);
/* Whether a registered attempt belongs to this trace, and if so whether any such is sampled. */
bool stash_find_trace(struct stash *stash, const struct trace_id *id, bool *sampled);
/* Of the trace's registered attempts; 0 if it has none. */
int64_t stash_latest_arrival_ns(struct stash *stash, const struct trace_id *id);

/* Attempts get serial numbers as they are registered. This is the number that the next will get. */
uint64_t stash_next_serial(struct stash *stash);
/* Every attempt numbered below this has ended. */
uint64_t stash_oldest_live_serial(struct stash *stash);
void stash_expire(struct stash *stash, int64_t now_ns);

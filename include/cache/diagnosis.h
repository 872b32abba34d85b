/* Takes requests through the prefix-cache diagnosis, on a thread of its own.
 *
 * A prompt that has been seen before is read far faster than a new one. A caller who could time
 * that would learn what others have sent, so neither a request nor its reply ever waits for it. The
 * record does: this thread publishes it, once it has its verdict. */
#pragma once

#include "cache/prompts.h"
#include "record/sink.h"

/* A request's body, which stays valid until the diagnosis thread calls `release(owner)`. */
struct lent_body {
    struct text bytes;
    void (*release)(void *owner);
    void *owner;
};

struct diagnoser_stats {
    struct prompts_stats prompts;
    size_t skipped;
};

/* NULL if memory or threads ran out. */
struct diagnoser *diagnoser_start(size_t max_fingerprint_bytes, struct record_sink sink);
/* Accepts NULL. Every diagnosis must have been ended; it waits until they are published. */
void diagnoser_stop(struct diagnoser *diagnoser);
/* Any thread. Returns once every record that has been handed over so far is published. */
void diagnoser_catch_up(struct diagnoser *diagnoser);
struct diagnoser_stats diagnoser_stats(struct diagnoser *diagnoser);

/* The next three are for a worker, and never wait.
 *
 * `encoding` is the body's Content-Encoding, and may be absent. Returns NULL, without releasing the
 * body, if it is absent, the thread is too far behind, or memory ran out. */
struct diagnosis *diagnosis_begin(struct diagnoser *diagnoser, struct record *record,
                                  struct lent_body body, struct text encoding);
/* The engine has made output, so it has computed the prompt. Later calls do nothing. */
void diagnosis_note_output(struct diagnosis *diagnosis, int64_t at_ns);
/* Once the record has its outcome. Takes the content, and the diagnosis. */
void diagnosis_end(struct diagnosis *diagnosis, struct reply_digest reply, struct content *content);

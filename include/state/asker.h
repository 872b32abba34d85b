/* Asks the engine one question at a time, with libcurl, and never blocks on it. Each question has a
 * connection of its own, since an idle one would tie up one of llama.cpp's threads. */
#pragma once

#include "base/buf.h"
#include "proxy/engine/config.h"

struct asker_answer {
    bool is_refused;  /* nothing is listening */
    long status;      /* 0 if none came in time */
    struct text body; /* absent after any failure; valid until the next question */
};

/* Borrows `upstream`. NULL if memory ran out. */
struct asker *asker_new(const struct upstream_config *upstream, int64_t timeout_ns);
/* Accepts NULL. */
void asker_free(struct asker *asker);

/* `key` may be NULL. With a NULL `path` it only connects, and sends nothing. False if memory ran
 * out. */
bool asker_begin(struct asker *asker, const char *path, const char *key);
/* Returns when the answer has come, after `ns`, or on asker_wake. True if there is an answer. */
bool asker_wait(struct asker *asker, int64_t ns, struct asker_answer *answer);
/* Any thread. */
void asker_wake(struct asker *asker);

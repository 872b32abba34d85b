/* Knows the engine: which one it is, what its limits are, how loaded it is and whether it is alive.
 *
 * Every record passes through it, and gets what is known about the engine. Its thread asks the
 * engine and reads its processes while there are requests, and otherwise sleeps. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "engines/engine.h"
#include "history/engine_history.h"
#include "metrics/exposition.h"
#include "proxy/engine/config.h"
#include "record/sink.h"
#include "stash/stash.h"

struct monitor_config {
    bool asks; /* false sends the engine nothing of tracecar's own */
    struct engine_identity identity;
    const char *address; /* its URL, or "unix:" and the socket's path */
    struct text instance;
    const struct upstream_config *upstream;
    bool starts_engine;
    const struct engine *engine; /* if its command shows which it is */
    atomic_bool *measures_prompts;
};

/* An engine that tracecar has started. The texts are borrowed until monitor_stop. */
struct engine_start {
    pid_t keeper;
    struct engine_limits limits; /* as its command gives them */
    struct text settings;
    const char *key; /* or NULL */
    bool is_quiet;   /* it does not log tracecar's questions */
};

/* Borrows its arguments. NULL if memory or threads ran out. */
struct monitor *monitor_start(const struct monitor_config *config, struct stash *stash,
                              struct engine_history *history, struct record_sink sink);
/* Accepts NULL. Passes on any records that it holds, ends the run, and frees the monitor. */
void monitor_stop(struct monitor *monitor);

/* The rest are for any thread. These three follow the engine that tracecar starts. */
void monitor_note_start(struct monitor *monitor, const struct engine_start *start);
void monitor_note_ready(struct monitor *monitor);
void monitor_note_end(struct monitor *monitor, enum run_ending ending, int64_t exit_status);

/* A request has arrived, and is the only one in flight. */
void monitor_note_arrival(struct monitor *monitor);
/* As a record_sink's `publish`. A record that needs an answer from the engine, such as the context
 * size of a model that has just been loaded, is held until that comes, for 1.5 s at most. */
void monitor_publish(struct monitor *monitor, struct record *record, struct content *content);
/* Returns once the records that are held now have been passed on. */
void monitor_await_records(struct monitor *monitor);

/* Shows `visit` each request that has been in flight for a few seconds, as a record of what is
 * known so far, which lasts only for the call. `peak_concurrency` is the highest of any request in
 * flight, however young. False if memory ran out. */
typedef void ongoing_visitor(void *context, const struct record *record);
MUST_CHECK bool monitor_visit_ongoing(struct monitor *monitor, ongoing_visitor *visit,
                                      void *context, int64_t *peak_concurrency);

/* Nothing else shows that an idle engine which tracecar did not start has gone. So this connects to
 * it, and waits a moment for the result. */
void monitor_check_connection(struct monitor *monitor);
/* Writes the `engine` object of /api/status, and returns the state that it shows. */
enum engine_state monitor_write_status(struct monitor *monitor, struct buf *out);
/* The texts of `run` are those of the configuration and of the engine's start. */
enum engine_state monitor_present_run(struct monitor *monitor, struct engine_run *run,
                                      int64_t *state_since_unix_ns);
/* Whether the engine is known to load its models on demand. */
bool monitor_engine_loads_models(struct monitor *monitor);
void monitor_expose(struct monitor *monitor, struct exposition *exposition);

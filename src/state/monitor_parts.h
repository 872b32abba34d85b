/* What the monitor's files share. monitor.c has its thread, monitor_records.c what it does with
 * each record, and monitor_status.c what it shows. */
#pragma once

#include <pthread.h>

#include "base/queue.h"
#include "known_engine.h"
#include "liveness.h"
#include "model_contexts.h"
#include "processes.h"
#include "sample_ring.h"
#include "truncation.h"

struct monitor {
    const struct monitor_config *config;
    struct stash *stash;
    struct record_sink sink;
    struct asker *asker;
    pthread_t thread;
    atomic_bool is_asleep;
    pthread_mutex_t reading_lock; /* held while the processes are read; no worker takes it */

    /* The lock guards the rest. Workers take it, so it is never held across I/O. */
    pthread_mutex_t lock;
    bool is_stopping;
    struct engine_start start; /* zeroed unless tracecar has started the engine */
    struct known_engine known;
    struct liveness liveness;
    enum engine_state state;
    int64_t state_since_ns;
    int64_t active_ns; /* when it last had something to do */

    struct processes *processes; /* or NULL */
    struct process_reading reading;
    int64_t read_ns;
    struct liveness_evidence evidence;
    double progress;
    int64_t progress_ns;
    int64_t probed_ns;

    struct queue held; /* of struct held_record, oldest first */
    size_t ever_held;
    size_t ever_released;
    pthread_cond_t released;

    struct model_contexts contexts;
    struct conversation_sizes conversations;
    struct sample_ring ring;
};

/* All of these are called with the lock. */

/* monitor.c */
void monitor_update_state(struct monitor *monitor, int64_t now_ns);

/* monitor_records.c */
bool monitor_wants_models(const struct monitor *monitor);
void monitor_learn_contexts(struct monitor *monitor, const struct attempt_view *views, size_t count,
                            int64_t asked_ns);
/* Passes on the held records that have their answers or have waited long enough, and gives up the
 * lock meanwhile. */
void monitor_release_records(struct monitor *monitor, int64_t now_ns);

/* What the monitor's files share. */
#pragma once

#include <pthread.h>

#include "base/queue.h"
#include "cache/miss_detail.h"
#include "known_engine.h"
#include "liveness.h"
#include "model_contexts.h"
#include "model_loads.h"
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
    struct span_id state_run; /* in which the state began */
    int64_t busy_until_ns;    /* with the requests that have ended, as far as can be told */
    int64_t idle_wait_end_ns; /* when the engine began the latest request that it had to itself */
    int64_t active_ns;        /* when it last had something to do */
    int64_t last_end_ns;      /* of a request */

    bool wants_connection; /* someone waits on `connected` for a connection to be tried */
    pthread_cond_t connected;

    struct processes *processes; /* or NULL */
    struct process_reading reading;
    int64_t read_ns;
    int64_t read_after_ns; /* a reading is wanted from then on, even if the engine is idle */
    struct liveness_evidence evidence;

    struct queue held; /* of struct held_record, oldest first */
    size_t ever_held;
    size_t ever_released;
    pthread_cond_t released;

    struct model_contexts contexts;
    struct model_uses uses;
    struct conversation_sizes conversations;
    struct cache_uses cache_uses;
    struct sample_ring ring;
};

/* The thread's own, so it needs no lock. */
struct monitor_watch {
    struct attempt_view *views;
    size_t view_count;
    bool is_busy; /* some request is with the engine */

    struct engine_question question; /* the one that is under way, if any */
    struct span_id asked_run;
    int64_t asked_ns;
    int64_t probed_ns;
    double progress; /* from the latest answer that had it */
    int64_t progress_ns;
};

struct asker_answer;

/* These three are called without the lock, and all the others with it. */
void *monitor_run(void *context);
struct process_reading monitor_read_processes(struct monitor *monitor);
struct engine_facts monitor_read_answer(struct engine_question question,
                                        const struct asker_answer *answer);

/* monitor_state.c */
void monitor_add_sample(struct monitor *monitor, struct engine_load load,
                        struct process_usage usage, int64_t now_ns);
/* A silence is dated from its start, and not from when it had lasted long enough to be called one.
 */
int64_t monitor_state_since_ns(const struct monitor *monitor);
/* Notes in history that a spell of trouble, if there is one, has lasted until now. */
void monitor_close_spell(struct monitor *monitor);
void monitor_update_state(struct monitor *monitor, int64_t now_ns);

/* monitor_questions.c */
/* True if it has put a new question in `watch`, which the caller then asks. */
bool monitor_choose_question(struct monitor *monitor, struct monitor_watch *watch, int64_t now_ns);
/* Whether a question may become due though no request arrives. */
bool monitor_has_more_to_ask(const struct monitor *monitor, int64_t now_ns);
void monitor_note_answer(struct monitor *monitor, struct monitor_watch *watch,
                         const struct asker_answer *answer, const struct engine_facts *facts,
                         int64_t now_ns);

/* monitor_records.c */
/* Gives the record its part of a silence. It needs no lock. */
void monitor_describe_spell(const struct spell *spell, struct record *record,
                            struct engine_conditions *conditions);
bool monitor_wants_models(const struct monitor *monitor);
void monitor_learn_contexts(struct monitor *monitor, const struct attempt_view *views, size_t count,
                            int64_t asked_ns);
/* Passes on the held records that have their answers or have waited long enough, and gives up the
 * lock meanwhile. */
void monitor_release_records(struct monitor *monitor, int64_t now_ns);

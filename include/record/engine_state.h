/* What is known about the engine itself: its limits, its load, its processes and its runs. A number
 * that is not known is UNKNOWN, or NAN for a fraction. */
#pragma once

#include "base/buf.h"
#include "base/units.h"
#include "record/trace_context.h"

enum {
    MAX_VERSION_BYTES = 64,
    MAX_MODEL_NAME_BYTES = 256,
    MAX_LOADED_MODELS = 16,
};

enum tristate {
    TRISTATE_UNKNOWN,
    TRISTATE_FALSE,
    TRISTATE_TRUE,
};

enum engine_state {
    ENGINE_STARTING,
    ENGINE_SERVING, /* or idle */
    ENGINE_SILENT,  /* requests have had nothing for far longer than usual, and nothing shows why */
    ENGINE_HUNG,
    ENGINE_DOWN,
    ENGINE_STATE_COUNT,
};

struct engine_limits {
    int64_t slots;          /* requests that can run at once */
    int64_t context_tokens; /* of one request */
    int64_t kv_tokens;
    int64_t block_tokens;
    enum tristate prefix_caching;
};

/* The engine's own account of its work at one moment. */
struct engine_load {
    int64_t running;
    int64_t waiting;
    double kv_usage;     /* from 0 to 1; of the fullest cache, where each rank has its own */
    int64_t preemptions; /* since the engine started */
};

/* The engine's processes at one moment. The counters begin when the engine starts, and include
 * processes that have since ended. */
struct process_usage {
    int64_t processes;
    int64_t stopped; /* by a signal, a debugger or the cgroup's freezer */
    int64_t exits;   /* of the processes that were seen */
    int64_t cpu_ns;
    int64_t cpu_wait_ns; /* spent runnable without a CPU, summed over the threads */
    int64_t periods;     /* of the cgroup's CPU quota */
    int64_t throttled_periods;
    int64_t oom_kills; /* in the cgroup */
};

/* A model in the memory of an engine that loads them on demand. */
struct loaded_model {
    char name[MAX_MODEL_NAME_BYTES];
    int64_t context_tokens;
    int64_t bytes;
    int64_t gpu_bytes;
    int64_t expires_unix_ns; /* unless it is used again; 0 if unknown */
};

struct loaded_models {
    bool is_known;
    size_t count;
    struct loaded_model items[MAX_LOADED_MODELS];
};

/* The load and the processes are read at different times, so a sample may have only one of them. */
struct engine_sample {
    int64_t at_ns; /* monotonic */
    int64_t unix_ns;
    enum engine_state state;
    struct engine_load load;
    struct process_usage usage;
};

enum run_ending {
    RUN_UNENDED,     /* it is still running, or tracecar was killed */
    RUN_EXITED,      /* by itself, with `exit_status` */
    RUN_STOPPED,     /* by tracecar, which was told to stop */
    RUN_UNREACHABLE, /* it refused a connection */
    RUN_REPLACED,    /* another start of an engine answered in its place */
    RUN_UNWATCHED,   /* tracecar stopped, and left it running */
    RUN_ENDING_COUNT,
};

/* One start of an engine. */
struct engine_run {
    struct span_id id;    /* random */
    const char *kind;     /* the name in its description, or NULL */
    struct text instance; /* the tracecar that watched it */
    struct text address;  /* its URL, or "unix:" and the socket's path */
    char version[MAX_VERSION_BYTES];
    struct engine_limits limits;
    struct text settings;  /* a JSON object; absent unless tracecar started it */
    int64_t start_unix_ns; /* when tracecar started it, or first saw it */
    int64_t end_unix_ns;   /* 0 while it is unended */
    enum run_ending ending;
    int64_t exit_status; /* as a shell gives it */
    int64_t oom_kills;
};

extern const struct engine_limits engine_limits_unknown;
extern const struct engine_load engine_load_unknown;
extern const struct process_usage process_usage_unknown;
extern const char *const engine_state_names[ENGINE_STATE_COUNT];
extern const char *const run_ending_names[RUN_ENDING_COUNT]; /* NULL for RUN_UNENDED */

static inline enum tristate tristate_of(bool value)
{
    return value ? TRISTATE_TRUE : TRISTATE_FALSE;
}

/* These write JSON values: true, false or null; an object; and an array, or null. */
void tristate_write(struct buf *out, enum tristate value);
void engine_limits_write(struct buf *out, const struct engine_limits *limits);
void loaded_models_write(struct buf *out, const struct loaded_models *models);

/* Why an answer was wrong, missing or slow. The names are public. */
#pragma once

/* Data directories hold these numbers, so a cause is only ever added at the end. */
enum cause {
    CAUSE_NONE,
    CAUSE_ENGINE_DOWN,
    CAUSE_ENGINE_EXITED,
    CAUSE_ENGINE_HUNG,
    CAUSE_CONTEXT_TRUNCATED,
    CAUSE_CONTEXT_OVERFLOW,
    CAUSE_CONTEXT_FULL,
    CAUSE_ERRORS,
    CAUSE_SLOTS_FULL,
    CAUSE_KV_FULL,
    CAUSE_LONG_PREFILL,
    CAUSE_RUNAWAY,
    CAUSE_MODEL_LOAD,
    CAUSE_CPU_OFFLOAD,
    CAUSE_CPU_STARVED,
    CAUSE_CACHE_MISS,
    CAUSE_SLOW_CLIENT,
    CAUSE_UNEXPLAINED,
    CAUSE_COUNT,
};

/* Why a model had to be loaded again. */
enum reload_reason {
    RELOAD_IDLE,
    RELOAD_OTHER_MODEL,
    RELOAD_OTHER_OPTION,
};

extern const char *const cause_names[CAUSE_COUNT]; /* NULL for CAUSE_NONE */

#include "record/cause.h"

const char *const cause_names[CAUSE_COUNT] = {
    [CAUSE_ENGINE_DOWN] = "engine_down",
    [CAUSE_ENGINE_EXITED] = "engine_exited",
    [CAUSE_ENGINE_HUNG] = "engine_hung",
    [CAUSE_CONTEXT_TRUNCATED] = "context_truncated",
    [CAUSE_CONTEXT_OVERFLOW] = "context_overflow",
    [CAUSE_CONTEXT_FULL] = "context_full",
    [CAUSE_ERRORS] = "errors",
    [CAUSE_SLOTS_FULL] = "slots_full",
    [CAUSE_KV_FULL] = "kv_full",
    [CAUSE_LONG_PREFILL] = "long_prefill",
    [CAUSE_RUNAWAY] = "runaway",
    [CAUSE_MODEL_LOAD] = "model_load",
    [CAUSE_CPU_OFFLOAD] = "cpu_offload",
    [CAUSE_CPU_STARVED] = "cpu_starved",
    [CAUSE_CACHE_MISS] = "cache_miss",
    [CAUSE_SLOW_CLIENT] = "slow_client",
    [CAUSE_UNEXPLAINED] = "unexplained",
};

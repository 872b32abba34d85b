/* What one request's own record shows about its troubles. It is part of the summary row, so that a
 * report need not read records. Numbers are NAN where unknown, and times are seconds. */
#pragma once

#include "base/buf.h"
#include "record/cause.h"
#include "record/record.h"

/* Data directories hold these. */
enum symptom_flag {
    SYMPTOM_KNOWN = 1 << 0, /* without it, nothing else here is set */
    SYMPTOM_STREAM = 1 << 1,
    SYMPTOM_UNFINISHED = 1 << 2,     /* a limit or the client ended the answer, and not the model */
    SYMPTOM_SLOT_WAIT = 1 << 3,      /* it queued for one of --engine-slots */
    SYMPTOM_KV_FULL = 1 << 4,        /* the engine's samples show that its KV cache was the limit */
    SYMPTOM_OWN_CONTEXT = 1 << 5,    /* the request chose its context size */
    SYMPTOM_CACHING_OFF = 1 << 6,    /* the engine's prefix cache */
    SYMPTOM_LOADS_MODELS = 1 << 7,   /* the engine does so on demand */
    SYMPTOM_DISCONNECTED = 1 << 8,   /* the engine closed the connection before the end */
    SYMPTOM_OOM_KILL = 1 << 9,       /* there was one in the engine's cgroup meanwhile */
    SYMPTOM_QUEUE_DERIVED = 1 << 10, /* its queue is only what the other phases leave over */
    SYMPTOM_WATCHED = 1 << 11,       /* the engine's processes were read meanwhile */
    SYMPTOM_MODEL_PRESENT = 1 << 12, /* in memory, when the request reached the engine */
    SYMPTOM_MODEL_ABSENT = 1 << 13,
    SYMPTOM_SLOTS_FULL = 1 << 14, /* the engine's samples show that its slots were the limit */
    SYMPTOM_THROTTLED = 1 << 15,  /* the engine's cgroup used up its CPU quota in most periods */
};

/* The same, so a figure is only ever added at the end. Starts are from the request's arrival. */
enum symptom_figure {
    SYMPTOM_CONTEXT_TOKENS,
    SYMPTOM_SLOTS,
    SYMPTOM_MAX_TOKENS,
    SYMPTOM_PRODUCED,      /* its output tokens, or failing that its outputs */
    SYMPTOM_NEEDED_TOKENS, /* the context that it would have needed, by estimate */
    SYMPTOM_KV_TOKENS,
    SYMPTOM_KV_USAGE, /* this and the next only with SYMPTOM_KV_FULL */
    SYMPTOM_PREEMPTIONS,
    SYMPTOM_LOAD_S,
    SYMPTOM_PREFILL_START_S,
    SYMPTOM_STALLED_S,
    SYMPTOM_LONGEST_STALL_START_S,
    SYMPTOM_LONGEST_STALL_S,
    SYMPTOM_CLIENT_S,
    SYMPTOM_HUNG_S,
    SYMPTOM_SILENT_S,
    SYMPTOM_STARVED_SHARE,     /* only if it is large */
    SYMPTOM_GPU_SHARE,         /* only if the model is partly on a GPU */
    SYMPTOM_KEEPING_KV_TOKENS, /* these two would have kept a prompt that was evicted */
    SYMPTOM_KEEPING_SLOTS,
    SYMPTOM_FIGURE_COUNT,
};

/* Zeroed, nothing is known. */
struct symptoms {
    unsigned flags;
    enum cause harm; /* why its answer was wrong or missing */
    struct span_id span_id, run_id;
    struct text engine;     /* its kind; borrowed */
    struct text version;    /* the engine's; borrowed */
    struct text error_type; /* borrowed */
    double of[SYMPTOM_FIGURE_COUNT];
};

void symptoms_of_record(struct symptoms *symptoms, const struct record *record);
static inline void symptoms_forget(struct symptoms *symptoms)
{
    memset(symptoms, 0, offsetof(struct symptoms, of));
}

/* Whether the engine ended the answer at some limit on its length. */
bool symptoms_ended_at_length(const struct record *record);

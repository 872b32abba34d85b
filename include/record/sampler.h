/* The sampling decision, by OpenTelemetry's consistent probability sampling: a trace is kept if its
 * 56 bits of randomness reach a threshold. Both can travel in the tracestate member `ot`. */
#pragma once

#include "record/trace_context.h"

enum {
    NO_THRESHOLD = -1
};

struct sampler {
    bool follows_parent;
    double ratio;
};

struct sampling_decision {
    bool sampled;
    int64_t threshold; /* goes in the tracestate, so that a backend can weight the trace */
};

#define NOT_SAMPLED ((struct sampling_decision){false, NO_THRESHOLD})

/* `parent` is NULL for a new trace. Here and below, `tracestate` is from tracestate_clean. */
struct sampling_decision sampler_decide(const struct sampler *sampler, const struct trace_id *id,
                                        const struct trace_context *parent, struct text tracestate);

/* Appends `tracestate`, changed only if it states another threshold than this. */
void tracestate_set_threshold(struct buf *out, struct text tracestate, int64_t threshold);

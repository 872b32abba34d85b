/* How long a request may have to wait for output, judged by recent ones for the same model. Every
 * estimate errs on the long side, since people restart an engine that is called silent. No I/O. */
#pragma once

#include "record/record.h"

enum {
    MAX_WAIT_SAMPLES = 128,
    STEP_SECONDS = 256, /* for which the longest step is remembered */
};

/* What a request's wait depends on. */
struct wait_shape {
    uint64_t
        model; /* a hash of its name, of the request's type and of the context size asked for */
    int64_t body_bytes;
    int64_t max_tokens;
    bool wants_stream;
};

struct wait_sample {
    struct wait_shape shape; /* with only the bytes that were not in the cache */
    int64_t output_tokens;
    int64_t first_ns; /* until the first output, which for a whole reply is its end */
    int64_t step_ns;  /* the longest that its prefill can have held up the engine at once */
    int64_t total_ns;
    int64_t stall_ns;
    bool was_called_silent;
};

/* A zeroed one has no samples. */
struct usual_waits {
    struct wait_sample samples[MAX_WAIT_SAMPLES];
    size_t added;
    bool trusts_silent_samples;
    struct longest_step {
        int64_t second;
        int64_t ns;
    } steps[STEP_SECONDS];
};

struct wait_estimate {
    bool is_known;
    int64_t step_ns;    /* for which its prefill may keep the engine from answering a probe */
    int64_t output_ns;  /* until its first output, if its answer is as long as the others' */
    int64_t longest_ns; /* the same, if its answer runs to its limit */
    int64_t stall_ns;   /* between two outputs */
};

/* The record may be in flight, once its body has been read. */
struct wait_shape wait_shape_of(const struct record *record);
/* By `at_ns` the engine had shown no progress, with any request, for at most `step_ns`. */
void usual_waits_note_step(struct usual_waits *waits, int64_t at_ns, int64_t step_ns);
/* For a request that succeeded. */
void usual_waits_add(struct usual_waits *waits, const struct record *record,
                     bool was_called_silent);
struct wait_estimate usual_waits_estimate(const struct usual_waits *waits,
                                          const struct wait_shape *shape);

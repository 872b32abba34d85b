/* What the engine's spans say about a request's phases. No I/O, and no clock. */
#pragma once

#include "record/span_group.h"

enum mark {
    MARK_QUEUE,
    MARK_PREFILL,
    MARK_DECODE,
    MARK_DECODE_WAIT, /* from the first token until decoding was scheduled */
    MARK_COMPUTE,
    MARK_MODEL, /* from joining the queue until the model let go of the request */
    MARK_COUNT,
};

/* By the engine's clock, which is never compared with ours. */
struct interval {
    int64_t start_ns;
    int64_t end_ns;
};

/* Of one span, or of a subtree. A zeroed one says nothing. */
struct findings {
    struct interval marks[MARK_COUNT];
    unsigned present;      /* a bit for each mark */
    unsigned stages_shown; /* a bit for each stage that is a span with our name for it */
    bool has_tokens;
    bool may_repeat;          /* a mark that comes again is the same one */
    bool is_of_several;       /* prompts, choices or models, so that no figure is the request's */
    bool is_whole;            /* the engine says no more than this */
    bool is_of_finished_only; /* the engine says nothing true of a request that was cut short */
    int64_t input_tokens;
    int64_t cached_tokens;
    int64_t output_tokens;
};

struct findings findings_of(const struct engine_span *span);
void findings_merge(struct findings *findings, const struct findings *more);

static inline bool findings_are_empty(const struct findings *findings)
{
    return !findings->present && !findings->has_tokens;
}

/* Whether spans could give the request a figure that it lacks. */
bool findings_could_add(const struct record *record);
/* Whether no more spans are needed for this request. */
bool findings_are_complete(const struct findings *findings, const struct record *record);
/* Amends an unpublished copy of the request's record, timeline and all. */
void findings_apply(const struct findings *findings, struct record *record);

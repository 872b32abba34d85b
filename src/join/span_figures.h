/* What the engine's spans say about a request's phases. No I/O, and no clock. */
#pragma once

#include "engines/engine.h"
#include "record/span_group.h"

/* By the engine's clock, which is never compared with ours. */
struct part_interval {
    int64_t start_ns;
    int64_t end_ns;
};

/* What one span or a subtree says about a request. A zeroed one says nothing. */
struct span_figures {
    struct part_interval parts[PART_COUNT];
    unsigned present;      /* a bit for each part */
    unsigned stages_shown; /* a bit for each stage that is a span with our name for it */
    bool has_tokens;
    bool may_repeat;          /* a part that is seen again is not another prompt's */
    bool is_of_several;       /* prompts, choices or models, so no figure is the whole request's */
    bool is_whole;            /* no further part is to be expected */
    bool is_of_finished_only; /* the engine says nothing true of a request that was cut short */
    bool was_aborted;
    int64_t input_tokens;
    int64_t cached_tokens;
    int64_t output_tokens;
};

struct span_figures span_figures_of(const struct engine_span *span);
void span_figures_merge(struct span_figures *figures, const struct span_figures *more);

static inline bool span_figures_are_empty(const struct span_figures *figures)
{
    return !figures->present && !figures->has_tokens;
}

/* Whether spans could give the request a figure that it lacks. */
bool span_figures_could_add(const struct record *record);
/* Whether no more spans are needed for this request. */
bool span_figures_are_complete(const struct span_figures *figures, const struct record *record);
/* Amends an unpublished copy of the request's record, timeline and all. */
void span_figures_apply(const struct span_figures *figures, struct record *record);

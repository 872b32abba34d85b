#include "usual_wait.h"

#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    /* A smaller request's time is mostly overhead, which would give far too slow a rate. */
    MIN_RATE_BYTES = 256,
    MIN_RATE_TOKENS = 16,
    LONG_ANSWER_TOKENS = 2048, /* for a request that sets no limit */
    /* From this many samples on, the slowest is taken for an exception, such as the first load. */
    SAMPLES_TO_DROP_ONE = 16,
};

/* Attention makes a prefill grow faster than its prompt. */
static const double step_exponent = 1.25;

struct wait_shape wait_shape_of(const struct record *record)
{
    uint64_t seed =
        (uint64_t)record->demand.context_tokens * 2 + (record->type == REQUEST_EMBEDDINGS);
    return (struct wait_shape){
        .model = XXH3_64bits_withSeed(record->model.data, record->model.len, seed),
        .body_bytes = record->demand.body_bytes,
        .max_tokens = record->max_tokens,
        .wants_stream = record->demand.wants_stream,
    };
}

void usual_waits_note_step(struct usual_waits *waits, int64_t at_ns, int64_t step_ns)
{
    int64_t second = at_ns / SECOND_NS;
    struct longest_step *longest = &waits->steps[second % STEP_SECONDS];
    if (longest->second != second || longest->ns < step_ns)
        *longest = (struct longest_step){second, step_ns};
}

/* A wait in the engine's queue, or for a whole reply, is many steps and not one long one. */
static int64_t longest_step_ns(const struct usual_waits *waits, int64_t from_ns, int64_t to_ns,
                               int64_t end_ns)
{
    int64_t wait_ns = to_ns - from_ns, longest_ns = 0;
    if (end_ns - from_ns >= (STEP_SECONDS - 2) * SECOND_NS)
        return wait_ns;
    /* A step is noted at the tick after its end, which may be in the next second. */
    for (int64_t second = from_ns / SECOND_NS; second <= to_ns / SECOND_NS + 1; second++) {
        const struct longest_step *step = &waits->steps[second % STEP_SECONDS];
        if (step->second == second && step->ns > longest_ns)
            longest_ns = step->ns;
    }
    return longest_ns < wait_ns ? longest_ns : wait_ns;
}

void usual_waits_add(struct usual_waits *waits, const struct record *record, bool was_called_silent)
{
    const struct token_counts *tokens = &record->tokens;
    struct wait_shape shape = wait_shape_of(record);
    if (tokens->cached > 0 && tokens->input >= tokens->cached)
        shape.body_bytes = llround((double)shape.body_bytes *
                                   (1 - (double)tokens->cached / (double)tokens->input));
    int64_t first_output_ns = record->first_output_ns ? record->first_output_ns : record->end_ns;
    waits->samples[waits->added++ % MAX_WAIT_SAMPLES] = (struct wait_sample){
        .shape = shape,
        .output_tokens = tokens->output != UNKNOWN ? tokens->output : record->output_chunks,
        .first_ns = first_output_ns - record->dispatch_ns,
        .step_ns = longest_step_ns(waits, record->dispatch_ns, first_output_ns, record->end_ns),
        .total_ns = record->end_ns - record->dispatch_ns,
        .stall_ns = record->max_stall_ns,
        .was_called_silent = was_called_silent,
    };
}

static double growth(int64_t wanted, int64_t seen, int64_t least_seen)
{
    return fmax(1, (double)wanted / fmax((double)seen, (double)least_seen));
}

static int64_t scaled(int64_t ns, double factor)
{
    return llround(fmin((double)ns * factor, (double)(24 * 3600 * SECOND_NS)));
}

static struct wait_estimate estimate_from(const struct wait_sample *sample,
                                          const struct wait_shape *shape)
{
    double prompt_growth = growth(shape->body_bytes, sample->shape.body_bytes, MIN_RATE_BYTES);
    int64_t prefill_ns = scaled(sample->first_ns, prompt_growth);
    int64_t step_ns = scaled(sample->step_ns, pow(prompt_growth, step_exponent));
    struct wait_estimate estimate = {true, step_ns, prefill_ns, prefill_ns, sample->stall_ns};
    if (shape->wants_stream)
        return estimate;

    int64_t limit = shape->max_tokens > 0 ? shape->max_tokens : LONG_ANSWER_TOKENS;
    bool asks_the_same = shape->max_tokens == sample->shape.max_tokens;
    int64_t added_prefill_ns = prefill_ns - sample->first_ns;
    double answer_growth = asks_the_same ? 1 : growth(limit, sample->output_tokens, 1);
    estimate.output_ns = added_prefill_ns + scaled(sample->total_ns, answer_growth);
    estimate.longest_ns =
        added_prefill_ns +
        scaled(sample->total_ns, growth(limit, sample->output_tokens, MIN_RATE_TOKENS));
    return estimate;
}

/* Keeps the largest value in `first`, and the next in `second`. */
static void rank(int64_t *first, int64_t *second, int64_t value)
{
    if (value > *first) {
        *second = *first;
        *first = value;
    } else if (value > *second) {
        *second = value;
    }
}

struct wait_estimate usual_waits_estimate(const struct usual_waits *waits,
                                          const struct wait_shape *shape)
{
    struct wait_estimate slowest = {0}, next = {0};
    size_t count = 0;
    for (size_t i = 0; i < waits->added && i < MAX_WAIT_SAMPLES; i++) {
        const struct wait_sample *sample = &waits->samples[i];
        if (sample->shape.model != shape->model ||
            (sample->was_called_silent && !waits->trusts_silent_samples))
            continue;
        struct wait_estimate one = estimate_from(sample, shape);
        rank(&slowest.step_ns, &next.step_ns, one.step_ns);
        rank(&slowest.output_ns, &next.output_ns, one.output_ns);
        rank(&slowest.longest_ns, &next.longest_ns, one.longest_ns);
        rank(&slowest.stall_ns, &next.stall_ns, one.stall_ns);
        count++;
    }
    slowest.is_known = next.is_known = count > 0;
    return count >= SAMPLES_TO_DROP_ONE ? next : slowest;
}

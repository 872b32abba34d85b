#include "retry.h"

#include <sys/param.h>

enum {
    /* A collector that seems unavailable may be so for this batch alone: the batch may take longer
     * than the timeout, or crash a gateway. With the back-off, the first of these takes about six
     * seconds, and the second three minutes. */
    UNAVAILABLE_BEFORE_SPLIT = 6,
    UNAVAILABLE_BEFORE_PROBE = 30,
    /* More than one, since a collector can fail at random, or on one replica of several. */
    REFUSALS_BEFORE_DROP = 3,
    /* A batch that was split for its size grows back by this fraction with each acceptance. */
    SLOW_GROWTH_DIVISOR = 16,
    /* Each drop needs another span to be accepted. So that a long run of bad spans does not need as
     * many good ones, a drop takes this fraction of what has been dropped in a row. */
    RUN_DIVISOR = 8,
};

struct retry retry_begin(size_t max_batch_spans)
{
    return (struct retry){.max_spans = max_batch_spans, .configured_max_spans = max_batch_spans};
}

/* A batch of this many spans is not split further. */
static size_t smallest_batch(const struct retry *retry)
{
    return MIN(MAX(retry->dropped_in_a_row / RUN_DIVISOR, 1U), retry->configured_max_spans);
}

static void clear_suspicion(struct retry *retry)
{
    retry->is_suspect = false;
    retry->took_others = false;
    retry->refusals_since = 0;
}

void retry_forget_batch(struct retry *retry)
{
    clear_suspicion(retry);
    retry->unavailable = 0;
}

static void split(struct retry *retry, enum delivery_result result, size_t span_count)
{
    clear_suspicion(retry);
    retry->max_spans = MAX(span_count / 2, smallest_batch(retry));
    retry->grows_slowly = result != DELIVERY_REFUSED;
}

static enum retry_step weigh_evidence(struct retry *retry, enum delivery_result result,
                                      size_t span_count)
{
    retry->is_suspect = true;
    retry->max_spans = span_count;
    if (!retry->took_others)
        return RETRY_PROBE;
    retry->refusals_since++;
    /* A limit on size does not come and go, and such a span is costly to send. */
    if (result != DELIVERY_TOO_LARGE && retry->refusals_since < REFUSALS_BEFORE_DROP)
        return result == DELIVERY_UNAVAILABLE ? RETRY_LATER : RETRY_AGAIN;
    retry_forget_batch(retry);
    retry->dropped_in_a_row += span_count;
    retry->max_spans = smallest_batch(retry);
    return RETRY_DROP;
}

enum retry_step retry_after_failure(struct retry *retry, enum delivery_result result,
                                    size_t span_count)
{
    bool can_split = span_count > smallest_batch(retry);
    if (result != DELIVERY_UNAVAILABLE) {
        retry->unavailable = 0;
        if (!can_split)
            return weigh_evidence(retry, result, span_count);
        split(retry, result, span_count);
        return RETRY_SPLIT;
    }
    retry->unavailable++;
    if (!can_split && retry->unavailable >= UNAVAILABLE_BEFORE_PROBE)
        return weigh_evidence(retry, result, span_count);
    clear_suspicion(retry);
    if (can_split && retry->unavailable >= UNAVAILABLE_BEFORE_SPLIT)
        split(retry, result, span_count);
    return RETRY_LATER;
}

void retry_note_accepted(struct retry *retry)
{
    retry_forget_batch(retry);
    retry->dropped_in_a_row = 0;
    size_t growth = retry->max_spans;
    if (retry->grows_slowly)
        growth = retry->max_spans / SLOW_GROWTH_DIVISOR + 1;
    retry->max_spans += MIN(growth, retry->configured_max_spans - retry->max_spans);
}

void retry_note_others_accepted(struct retry *retry)
{
    if (retry->is_suspect)
        retry->took_others = true;
}

#include "pacing.h"

#include <sys/param.h>

enum {
    TYPICAL_TOKEN_BYTES = 4,
    LONG_TOKEN_BYTES = 32,
    LONG_TOKEN_FACTOR = 4, /* how many average tokens one long word can look like */
};

/* Events this close were written together. */
static const int64_t same_write_ns = MILLISECOND_NS;
/* No engine generates one request's tokens this fast, so events at this pace come from a buffer. */
static const int64_t flush_pace_ns = MILLISECOND_NS / 4;
/* Some servers send an opening event as soon as they have the request. One that comes this early
 * does not show that generation has begun. */
static const int64_t acknowledgement_ns = 20 * MILLISECOND_NS;

void pacing_note_opening(struct pacing *pacing, const struct record *record, int64_t now_ns)
{
    if (!pacing->opened_ns && !record->first_output_ns &&
        now_ns - record->dispatch_ns > acknowledgement_ns)
        pacing->opened_ns = now_ns;
}

void pacing_note_output(struct pacing *pacing, const struct record *record, int64_t now_ns,
                        int64_t bytes, int64_t tokens)
{
    pacing->events++;
    pacing->bytes += bytes;
    int64_t burst_ns = same_write_ns + pacing->burst_events * flush_pace_ns;
    if (now_ns - record->first_output_ns >= burst_ns && !pacing->has_backlog)
        return;
    pacing->burst_events = pacing->events;
    pacing->burst_bytes = pacing->bytes;
    pacing->burst_tokens = MAX(tokens, 0);
}

/* Estimates how long the burst's `early` tokens took to generate, from the pace of the `later`
 * ones. Returns INT64_MAX if there are too few of those: they may only be the tail of the burst. */
static int64_t burst_lag_ns(const struct record *record, int64_t early, int64_t later)
{
    if (early <= 1)
        return 0;
    if (later < early - 1)
        return INT64_MAX;
    return (record->last_output_ns - record->first_output_ns) / later * (early - 1);
}

static int64_t lag_without_count_ns(const struct pacing *pacing, const struct record *record)
{
    /* Triton sends the whole reply of a model that is not decoupled as one event. */
    if (pacing->events == 1 && record->outcome == OUTCOME_OK && !record_finish_reason(record).data)
        return INT64_MAX;
    int64_t early = pacing->burst_events;
    int64_t later = pacing->events - early;
    if (pacing->burst_bytes > LONG_TOKEN_BYTES) {
        early = MAX(early, pacing->burst_bytes / TYPICAL_TOKEN_BYTES);
        later = MAX(later, (pacing->bytes - pacing->burst_bytes) / TYPICAL_TOKEN_BYTES);
    }
    /* Two events with nothing after them show no pace to measure a delay by. */
    return early <= 2 && !later ? 0 : burst_lag_ns(record, early, later);
}

/* For a stream with `surplus` more tokens than events: they may be spread evenly, which is
 * harmless, or lie before the first output. */
static int64_t lag_with_surplus_ns(const struct pacing *pacing, const struct record *record,
                                   int64_t tokens, int64_t surplus, bool is_held_by_parser)
{
    int64_t early = pacing->burst_events + surplus;
    bool has_hidden_tokens = is_held_by_parser || pacing->bytes < 2 * tokens ||
                             (record->tokens.reasoning > 0 && !pacing->has_reasoning);
    if (!has_hidden_tokens) {
        int64_t by_size =
            (int64_t)((double)tokens * (double)pacing->burst_bytes / (double)pacing->bytes + 0.5);
        bool is_one_long_word = by_size <= LONG_TOKEN_FACTOR && surplus < pacing->events / 4;
        early = MAX(pacing->burst_events, is_one_long_word ? 1 : MIN(by_size, early));
    }
    return burst_lag_ns(record, early, tokens - early);
}

static int64_t lag_ns(const struct pacing *pacing, const struct record *record, int64_t tokens,
                      int64_t surplus)
{
    if (pacing->burst_tokens)
        return burst_lag_ns(record, pacing->burst_tokens, tokens - pacing->burst_tokens);
    /* Every token had an event. Any more events are an echo of the prompt. */
    if (tokens != UNKNOWN && surplus <= 0) {
        int64_t early = pacing->burst_events + MIN(tokens - pacing->events, 0);
        return burst_lag_ns(record, early, tokens - early);
    }
    int64_t seen_ns = pacing->opened_ns ? record->first_output_ns - pacing->opened_ns : 0;
    /* A parser takes several tokens to recognise a call, and nothing showed the first of them. */
    bool is_held_by_parser = pacing->began_with_tool_call && seen_ns < acknowledgement_ns;
    if (tokens != UNKNOWN)
        return MAX(seen_ns,
                   lag_with_surplus_ns(pacing, record, tokens, surplus, is_held_by_parser));
    return is_held_by_parser ? INT64_MAX : MAX(seen_ns, lag_without_count_ns(pacing, record));
}

void pacing_settle(const struct pacing *pacing, struct record *record, int64_t tokens)
{
    if (!record->first_output_ns) {
        if (record->stream && (pacing->opened_ns || tokens > 1))
            record->first_output_lag_ns = record->end_ns - record->dispatch_ns;
        return;
    }
    int64_t surplus = tokens - pacing->events;
    if ((tokens == UNKNOWN || surplus > 0) &&
        pacing->finished_ns - record->last_output_ns >= same_write_ns) {
        record->last_output_ns = pacing->finished_ns;
        surplus--;
    }
    record->first_output_lag_ns =
        MIN(lag_ns(pacing, record, tokens, surplus), record->first_output_ns - record->dispatch_ns);
}

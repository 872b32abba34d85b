/* Estimates how far the first output lagged behind the first token.
 *
 * The wire shows when output was sent, not when it was generated. A parser or a stop string holds
 * tokens back, reasoning may be counted but not sent, a buffer releases many tokens at once, and
 * the token that ends the text has no text. This collects the signs of those in a stream, for the
 * choice that gave the first output. */
#pragma once

#include "record/record.h"

struct pacing {
    int64_t opened_ns; /* an event with no output suggested that generation had begun */
    int64_t finished_ns;
    int64_t events;
    int64_t bytes; /* of output, as JSON spells it */
    /* The burst is whatever arrived together with the first output. */
    int64_t burst_events;
    int64_t burst_bytes;
    int64_t burst_tokens; /* by the engine's running count, or 0 */
    bool has_backlog;     /* see observer_note_backlog */
    bool began_with_tool_call;
    bool has_reasoning;
};

/* Notes an event that engines send once they have a token, even if they hold its text back. */
void pacing_note_opening(struct pacing *pacing, const struct record *record, int64_t now_ns);
/* `tokens` is the engine's count so far, or UNKNOWN. */
void pacing_note_output(struct pacing *pacing, const struct record *record, int64_t now_ns,
                        int64_t bytes, int64_t tokens);

/* Sets the record's `first_output_lag_ns`, and moves `last_output_ns` to the finish if a token with
 * no text may have come then. `tokens` is the first choice's count, or UNKNOWN. */
void pacing_settle(const struct pacing *pacing, struct record *record, int64_t tokens);
